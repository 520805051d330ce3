//! How many GPUs a resource requirement asks for, and of which kind.

use super::units::Units;
use crate::model::{MAX_DEVICES, MigProfile, Name};
use crate::scheduler::BadRecord;

/// Real compound requirements have three levels: alternatives, their terms, and a simple one.
const MAX_NESTING: u8 = 8;

const PHYSICAL: &str = "ngpus_physical";
const SHARED: &str = "ngpus_shared";

/// The resources of `rusage[]` that count GPUs: LSF's own, and then an elim's. The first group that a job names counts.
pub const GPU_RESOURCES: [&[&str]; 3] = [&[PHYSICAL], &["ngpus_excl_p", "ngpus_excl_t", SHARED], &["ngpus"]];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct GpuRequirement {
    /// The number of GPUs for the whole job.
    pub count: u64,
    pub model: Option<Name>,
    pub mig: Option<MigProfile>,
    /// Why a job that has started may hold more than `count`.
    pub unknown: Option<Unknown>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unknown {
    /// Whether the number is for each task or each host.
    Method,
    /// How much of `ngpus_shared` one GPU is.
    SharedUnits,
    /// Which alternative the job got, or how many hosts a term of a compound requirement got.
    Placement,
}

impl GpuRequirement {
    fn plus(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            model: self.model.or(other.model),
            mig: self.mig.or(other.mig),
            unknown: self.unknown.or(other.unknown),
        }
    }

    fn or_smaller(self, other: Self) -> Self {
        let differs = self.count != other.count || self.mig != other.mig;
        let unknown = differs.then_some(Unknown::Placement).or(self.unknown).or(other.unknown);
        Self { unknown, ..if self.count <= other.count { self } else { other } }
    }
}

/// What the number in a request is multiplied by.
#[derive(Clone, Copy)]
pub struct Spread<'a> {
    pub slots: u64,
    /// The number of hosts, known once the job has started.
    pub hosts: Option<u64>,
    pub units: &'a Units,
}

pub fn may_want_gpus(text: &str) -> bool {
    text.contains("ngpus")
}

/// Drops the blanks that users may type in `rusage [ngpus_shared = 1]`.
pub fn without_blanks(text: &str) -> String {
    text.replace(" [", "[").replace(" =", "=").replace("= ", "=")
}

/// The fewest GPUs that satisfy `select[ngpus>0] rusage[mem=6000.00,ngpus_physical=2.00/host] span[ptile=8]`.
pub fn in_requirement(text: &str, spread: Spread<'_>) -> Result<Option<GpuRequirement>, BadRecord> {
    if !may_want_gpus(text) {
        return Ok(None);
    }
    limited(least(&without_blanks(text), spread, 0), text)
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
pub fn in_gpu_option(text: &str, spread: Spread<'_>) -> Result<Option<GpuRequirement>, BadRecord> {
    limited(amount(text, "num", spread, 1), text)
}

fn limited(request: Option<GpuRequirement>, text: &str) -> Result<Option<GpuRequirement>, BadRecord> {
    match request {
        Some(request) if request.count > MAX_DEVICES => {
            Err(BadRecord::new(format!("it asks for more than the limit of {MAX_DEVICES} GPUs")))
        }
        Some(request) => Ok((request.count > 0 || request.unknown.is_some()).then_some(request)),
        None => Err(BadRecord::field("the GPU request", text)),
    }
}

/// The fewest GPUs for any requirement, even alternatives, `{...} || {...}`, or a compound, `1*{...} + 8*{...}`.
fn least(text: &str, spread: Spread<'_>, depth: u8) -> Option<GpuRequirement> {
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
            sum = sum.plus(part);
        }
        best = best.into_iter().chain([sum]).reduce(GpuRequirement::or_smaller);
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

fn simple(text: &str, spread: Spread<'_>) -> Option<GpuRequirement> {
    let tile = sections(text, "span[").find_map(|span| setting(span, "ptile")?.parse().ok());
    let least_hosts = tile.filter(|tile| *tile > 0).map_or(1, |tile| spread.slots.div_ceil(tile));
    let spread = Spread { hosts: spread.hosts.or_else(|| fixed_hosts(text, spread.slots)), ..spread };
    let of_alternative = |usage: &str| {
        let named = GPU_RESOURCES.iter().find(|keys| keys.iter().any(|key| setting(usage, key).is_some()));
        let add = |sum: GpuRequirement, key: &&str| Some(sum.plus(amount(usage, key, spread, least_hosts)?));
        named.copied().unwrap_or_default().iter().try_fold(GpuRequirement::default(), add)
    };
    let usages = sections(text, "rusage[").filter(|usage| may_want_gpus(usage));
    let alternatives: Option<Vec<_>> =
        usages.flat_map(|usage| usage.split("||")).map(of_alternative).collect();
    Some(alternatives?.into_iter().reduce(GpuRequirement::or_smaller).unwrap_or_default())
}

fn sections<'a>(text: &'a str, opening: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(opening).skip(1).filter_map(|rest| rest.split(']').next())
}

fn amount(settings: &str, key: &str, spread: Spread<'_>, least_hosts: u64) -> Option<GpuRequirement> {
    let Some(value) = setting(settings, key) else { return Some(GpuRequirement::default()) };
    // A request in phases, `(4 2)`, starts with its first number.
    let value = value.trim_start_matches('(');
    let (number, unit) = value.split_once('/').unwrap_or((value, ""));
    let number: f64 = number.parse().ok().filter(|number: &f64| *number >= 0.0)?;
    let (each, of_units) = match spread.units.shared_per_gpu {
        _ if key != SHARED => (number, None),
        Some(units) => (number / units.get() as f64, None),
        // Sites define it as they like: a job may ask for 24 on a host with two GPUs.
        None => (number.min(1.0), (number > 1.0).then_some(Unknown::SharedUnits)),
    };
    let hosts = spread.hosts.unwrap_or(least_hosts);
    let on_hosts = (hosts, spread.hosts.is_none().then_some(Unknown::Placement));
    let (times, of_times) = match unit {
        "job" => (1, None),
        "task" | "slot" => (spread.slots, None),
        "host" => on_hosts,
        "" if hosts == spread.slots || number == 0.0 => (hosts, None),
        "" => match spread.units.is_per_task(![PHYSICAL, "num"].contains(&key)) {
            Some(true) => (spread.slots, None),
            Some(false) => on_hosts,
            None => (hosts, Some(Unknown::Method)),
        },
        _ => return None,
    };
    Some(GpuRequirement {
        count: (each.ceil() as u64).saturating_mul(times.max(1)),
        unknown: of_units.or(of_times).filter(|_| number > 0.0),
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

    fn units(per_task: Option<bool>, reserves_per_task: Option<bool>) -> Units {
        let reserves_per_task = std::cell::LazyCell::new(Box::new(move || reserves_per_task) as _);
        Units { per_task, reserves_per_task, shared_per_gpu: None }
    }

    fn waiting(units: &Units) -> Spread<'_> {
        Spread { slots: 9, hosts: None, units }
    }

    fn count(text: &str, spread: Spread<'_>) -> (u64, Option<Unknown>) {
        in_requirement(text, spread).unwrap().map_or((0, None), |request| (request.count, request.unknown))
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
            assert_eq!(count(text, waiting(&units(None, None))).0, gpus, "{text}");
        }
    }

    #[test]
    fn bare_number_follows_the_site_and_the_hosts_that_the_job_got() {
        let open = (6, Some(Unknown::Method));
        for (flag, parameter, physical, of_elim) in [
            (None, None, open, open),
            (None, Some(false), (6, None), (6, None)),
            (None, Some(true), (18, None), open),
            (Some(true), Some(false), (18, None), (18, None)),
            (Some(false), Some(true), (6, None), (6, None)),
        ] {
            let units = units(flag, parameter);
            let spread = Spread { hosts: Some(3), ..waiting(&units) };
            assert_eq!(count("rusage[ngpus_physical=2.00]", spread), physical);
            assert_eq!(count("rusage[ngpus_excl_p=2.00]", spread), of_elim);
        }
    }

    #[test]
    fn request_of_a_started_job_says_if_it_has_several_readings() {
        let units = units(Some(false), None);
        for (text, expected) in [
            ("select[ngpus>0] rusage [mem=1, ngpus_excl_t = 2]", (6, None)),
            ("rusage[ngpus_excl_p=1/job:ngpus_shared=0.5/job]", (2, None)),
            ("rusage[ngpus_physical=1/task,ngpus_excl_p=1/task]", (9, None)),
            ("rusage[ngpus_shared=24]", (3, Some(Unknown::SharedUnits))),
            ("rusage[ngpus_excl_p=2 || ngpus_excl_t=2]", (6, None)),
            ("rusage[ngpus_excl_p=2 || ngpus_excl_t=1]", (3, Some(Unknown::Placement))),
            ("{rusage[ngpus_excl_p=2]} || {select[a]}", (0, Some(Unknown::Placement))),
            ("1*{select[a]} + 8*{rusage[ngpus_excl_p=1] span[ptile=4]}", (2, None)),
            ("1*{select[a]} + 8*{rusage[ngpus_excl_p=1]}", (1, Some(Unknown::Placement))),
        ] {
            assert_eq!(count(text, Spread { hosts: Some(3), ..waiting(&units) }), expected, "{text}");
        }
    }

    #[test]
    fn model_and_mig_size_are_read_where_they_show() {
        let request =
            in_gpu_option("num=1:mps=yes,shared:gmodel=TeslaT4-16G:mig=4/2", waiting(&units(None, None)))
                .unwrap()
                .unwrap();
        assert_eq!((request.model.unwrap().as_str(), request.mig.unwrap().name()), ("TeslaT4", "2c.4g"));
    }

    #[test]
    fn absurd_request_is_refused() {
        let nested = format!("{}rusage[ngpus_physical=1]{}", "{".repeat(100_000), "}".repeat(100_000));
        for text in ["rusage[ngpus_physical=1e30/task]", "rusage[ngpus_physical=NaN]", &nested] {
            assert!(in_requirement(text, waiting(&units(None, None))).is_err());
        }
    }
}
