//! How many GPUs a resource requirement asks for, and of which kind.

use crate::model::{MAX_DEVICES, MigProfile, Name};
use crate::scheduler::BadRecord;

/// Real compound requirements have three levels: alternatives, their terms, and a simple one.
const MAX_NESTING: u8 = 8;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct GpuRequirement {
    /// The number of GPUs for the whole job.
    pub count: u64,
    pub model: Option<Name>,
    pub mig: Option<MigProfile>,
}

/// What the number in a request is multiplied by.
#[derive(Debug, Clone, Copy)]
pub struct Spread {
    pub slots: u64,
    /// The number of hosts, known once the job has started.
    pub hosts: Option<u64>,
    /// The site takes a number without `/task`, `/host` or `/job` to be for each task.
    pub per_task: bool,
}

/// The fewest GPUs that satisfy `select[ngpus>0] rusage[mem=6000.00,ngpus_physical=2.00/host] span[ptile=8]`.
pub fn in_requirement(text: &str, spread: Spread) -> Result<Option<GpuRequirement>, BadRecord> {
    if !text.contains("ngpus_physical") {
        return Ok(None);
    }
    limited(least(text, spread, 0), text)
}

/// On how many hosts a waiting job's slots will be, if its requirement settles that.
pub fn fixed_hosts(text: &str, slots: u64) -> Option<u64> {
    let span = |key| {
        sections(text, "span[").find_map(|span| setting(span, key)?.parse().ok()).filter(|&n: &u64| n > 0)
    };
    let hosts = span("ptile").map(|tile| slots.div_ceil(tile)).or(span("hosts").filter(|&hosts| hosts == 1));
    hosts.or((slots == 1).then_some(1)).filter(|&hosts| hosts > 0 && !text.contains('{'))
}

/// Reads what `bsub -gpu` takes, such as `num=2/task:mode=shared:mig=3/2`.
pub fn in_gpu_option(text: &str, spread: Spread) -> Result<Option<GpuRequirement>, BadRecord> {
    limited(amount(text, "num", spread, spread.hosts.unwrap_or(1)), text)
}

fn limited(request: Option<GpuRequirement>, text: &str) -> Result<Option<GpuRequirement>, BadRecord> {
    match request {
        Some(request) if request.count > MAX_DEVICES => {
            Err(BadRecord::new(format!("it asks for more than the limit of {MAX_DEVICES} GPUs")))
        }
        Some(request) => Ok((request.count > 0).then_some(request)),
        None => Err(BadRecord::field("the GPU request", text)),
    }
}

/// The fewest GPUs for any requirement, even alternatives, `{...} || {...}`, or a compound, `1*{...} + 8*{...}`.
fn least(text: &str, spread: Spread, depth: u8) -> Option<GpuRequirement> {
    if depth > MAX_NESTING {
        return None;
    }
    if !text.contains('{') {
        return simple(text, spread);
    }
    let mut best: Option<GpuRequirement> = None;
    for alternative in outside_brackets(text, '|').filter(|part| !part.trim().is_empty()) {
        let mut sum = GpuRequirement::default();
        let mut slots_left = spread.slots;
        for term in outside_brackets(alternative, '+') {
            let (factor, rest) = term.split_once('{')?;
            let (slots, hosts) = match factor.trim().trim_end_matches('*').trim() {
                "" if slots_left == spread.slots => (slots_left, spread.hosts),
                "" => (slots_left, None),
                slots => (slots.parse().ok()?, None),
            };
            slots_left = slots_left.saturating_sub(slots);
            let part = least(rest.rsplit_once('}')?.0, Spread { slots, hosts, ..spread }, depth + 1)?;
            sum.count = sum.count.saturating_add(part.count);
            (sum.model, sum.mig) = (sum.model.or(part.model), sum.mig.or(part.mig));
        }
        best = best.filter(|best| best.count <= sum.count).or(Some(sum));
    }
    best
}

fn outside_brackets(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0i64;
    text.split(move |c| {
        depth += i64::from(matches!(c, '{' | '[')) - i64::from(matches!(c, '}' | ']'));
        depth == 0 && c == separator
    })
}

fn simple(text: &str, spread: Spread) -> Option<GpuRequirement> {
    let tile = sections(text, "span[").find_map(|span| setting(span, "ptile")?.parse().ok());
    let least_hosts = tile.filter(|tile| *tile > 0).map_or(1, |tile| spread.slots.div_ceil(tile));
    let Some(usage) = sections(text, "rusage[").find(|usage| usage.contains("ngpus_physical")) else {
        return Some(GpuRequirement::default());
    };
    let hosts = spread.hosts.unwrap_or(least_hosts);
    let alternatives = usage.split("||").map(|usage| amount(usage, "ngpus_physical", spread, hosts));
    alternatives.min_by_key(|request| request.as_ref().map(|request| request.count))?
}

fn sections<'a>(text: &'a str, opening: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(opening).skip(1).filter_map(|rest| rest.split(']').next())
}

fn amount(settings: &str, key: &str, spread: Spread, hosts: u64) -> Option<GpuRequirement> {
    let Some(value) = setting(settings, key) else { return Some(GpuRequirement::default()) };
    // A request in phases, `(4 2)`, starts with its first number.
    let value = value.trim_start_matches('(');
    let (number, unit) = value.split_once('/').unwrap_or((value, ""));
    let number: f64 = number.parse().ok().filter(|number: &f64| *number >= 0.0)?;
    let times = match unit {
        "job" => 1,
        "task" | "slot" => spread.slots,
        "" if spread.per_task => spread.slots,
        "" | "host" => hosts,
        _ => return None,
    };
    Some(GpuRequirement {
        count: (number.ceil() as u64).saturating_mul(times.max(1)),
        model: setting(settings, "gmodel").and_then(|model| model.split(['-', '#']).next()).map(Name::from),
        mig: mig_in(settings),
    })
}

pub fn setting<'a>(settings: &'a str, key: &str) -> Option<&'a str> {
    settings.split([':', ',', ' ']).find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
}

/// Finds `mig=3/2` among other settings.
pub fn mig_in(settings: &str) -> Option<MigProfile> {
    mig_sizes(setting(settings, "mig")?)
}

/// Reads `3/2` or `3`: the slices of the GPU instance, and of the compute instance within it.
pub fn mig_sizes(text: &str) -> Option<MigProfile> {
    let (gpu_instance, compute_instance) = text.split_once('/').unwrap_or((text, "0"));
    mig_profile(gpu_instance.parse().ok()?, compute_instance.parse().ok()?)
}

pub fn mig_profile(gpu_instance: u8, compute_instance: u8) -> Option<MigProfile> {
    // No card has instances of 5 or 6 slices, and such a profile could not be read back once saved.
    if matches!(gpu_instance, 5 | 6) {
        return None;
    }
    if (1..gpu_instance).contains(&compute_instance) {
        return MigProfile::within(&format!("{compute_instance}c.{gpu_instance}g"));
    }
    MigProfile::of_size(gpu_instance)
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAITING: Spread = Spread { slots: 9, hosts: None, per_task: false };

    fn count(text: &str, spread: Spread) -> u64 {
        in_requirement(text, spread).unwrap().map_or(0, |request| request.count)
    }

    #[test]
    fn request_counts_at_the_least_that_it_can_start_with() {
        for (text, gpus) in [
            ("select[ngpus_physical>0] rusage[mem=1.00]", 0),
            ("rusage[ngpus_physical=2.00]", 2),
            ("rusage[ngpus_physical=2.00/host] span[hosts=1]", 2),
            ("rusage[ngpus_physical=2.00/host] span[ptile=4]", 6),
            ("rusage[ngpus_physical=2.00] span[ptile='!']", 2),
            ("rusage[ngpus_physical=2.00] span[ptile=0]", 2),
            ("select[a || b] rusage[mem=9.00:duration=1m,ngpus_physical=2.00/task]", 18),
            ("rusage[ngpus_physical=2.00/job] span[ptile=1]", 2),
            ("rusage[ngpus_physical=4.00 || ngpus_physical=3.00]", 3),
            ("{select[a || b] rusage[ngpus_physical=4]} || {rusage[ngpus_physical=1/task]}@10", 4),
            ("1*{rusage[ngpus_physical=1]} + {rusage[ngpus_physical=2] span[ptile=2]}", 9),
            ("{1*{select[a]} + 8*{rusage[ngpus_physical=1/task]}} || {rusage[ngpus_physical=16]}", 8),
        ] {
            assert_eq!(count(text, WAITING), gpus, "{text}");
        }
    }

    #[test]
    fn bare_number_follows_the_site_and_the_hosts_that_the_job_got() {
        assert_eq!(count("rusage[ngpus_physical=2.00]", Spread { per_task: true, ..WAITING }), 18);
        assert_eq!(count("rusage[ngpus_physical=2.00]", Spread { hosts: Some(3), ..WAITING }), 6);
    }

    #[test]
    fn model_and_mig_size_are_read_where_they_show() {
        let request =
            in_gpu_option("num=1:mps=yes,shared:gmodel=TeslaT4-16G:mig=4/2", WAITING).unwrap().unwrap();
        assert_eq!((request.model.unwrap().as_str(), request.mig.unwrap().name()), ("TeslaT4", "2c.4g"));
    }

    #[test]
    fn absurd_request_is_refused() {
        let nested = format!("{}rusage[ngpus_physical=1]{}", "{".repeat(100_000), "}".repeat(100_000));
        for text in ["rusage[ngpus_physical=1e30/task]", "rusage[ngpus_physical=NaN]", &nested] {
            assert!(in_requirement(text, WAITING).is_err());
        }
    }
}
