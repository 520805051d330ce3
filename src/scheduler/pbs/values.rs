//! PBS's ways of writing ids, sizes, times and lists of resources.

use compact_str::format_compact;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::model::{MAX_DEVICES, Name};

/// The project of a job that names none.
pub const NO_PROJECT: &str = "_pbs_project_default";

/// `12.pbs01`, the subjob `12[7].pbs01`, or the array `12[].pbs01`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct JobId {
    pub number: u64,
    pub task: Option<u64>,
    pub is_array: bool,
}

impl JobId {
    pub fn parse(text: &str) -> Option<Self> {
        let local = without_server(text);
        let (number, index) = match local.split_once('[') {
            Some((number, index)) => (number, Some(index.strip_suffix(']')?)),
            None => (local, None),
        };
        let task = index.filter(|index| !index.is_empty()).map(str::parse).transpose().ok()?;
        Some(Self { number: number.parse().ok()?, task, is_array: index == Some("") })
    }

    pub fn name(self) -> Name {
        format_compact!("{}", self.number)
    }
}

/// The `R17` of `R17.pbs01`.
pub fn without_server(id: &str) -> &str {
    id.split(['.', '@']).next().unwrap_or(id)
}

/// Whether this is the name of a reservation, and so of its queue: `R17`, the standing `S19`, or the maintenance `M49`.
pub fn is_reservation(name: &str) -> bool {
    name.strip_prefix(['R', 'S', 'M']).is_some_and(|number| number.parse::<u64>().is_ok())
}

pub fn account(project: &str) -> Name {
    if project == NO_PROJECT { Name::default() } else { project.into() }
}

pub fn number(text: &str) -> Option<u64> {
    text.parse().ok()
}

/// Reads `16gb`, `0b` or `2048kw`, in KiB. A word has eight bytes.
pub fn kibibytes(text: &str) -> Option<u64> {
    let (digits, unit) =
        text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let unit = Name::from(unit).to_ascii_lowercase();
    let (prefix, bytes) =
        unit.strip_suffix('w').map_or((unit.trim_end_matches('b'), 1), |prefix| (prefix, 8));
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == prefix)?;
    (u128::from(number(digits)?).checked_mul(bytes << (10 * power))?.div_ceil(1024)).try_into().ok()
}

/// Reads `72:00:00`, `05:00` or `300`.
pub fn seconds(text: &str) -> Option<u64> {
    let whole = text.split('.').next()?;
    whole.split(':').try_fold(0_u64, |sum, part| sum.checked_mul(60)?.checked_add(number(part)?))
}

/// Reads `Tue Dec 29 15:09:07 2026` in UTC, or seconds since 1970.
pub fn time(text: &str) -> Option<Timestamp> {
    match text.parse() {
        Ok(second) => Timestamp::from_second(second).ok(),
        Err(_) => {
            Offset::UTC.to_timestamp(DateTime::strptime("%b %e %H:%M:%S %Y", text.get(4..)?).ok()?).ok()
        }
    }
}

pub fn flag(text: &str) -> Option<bool> {
    [("true", true), ("false", false)]
        .into_iter()
        .find_map(|(word, set)| text.eq_ignore_ascii_case(word).then_some(set))
}

/// Whether a resource's value is a number or a size, and so no name that a node must have.
pub fn is_amount(value: &str) -> bool {
    value.parse::<f64>().is_ok_and(f64::is_finite) || kibibytes(value).is_some()
}

/// A node's feature, such as `Qlist=gpu` or `bigmem=true`.
pub fn feature(resource: &str, value: &str) -> Name {
    flag(value)
        .map_or_else(|| format_compact!("{resource}={value}"), |set| format_compact!("{resource}={set}"))
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Amounts {
    pub gpus: u64,
    pub cpus: u64,
    pub memory_kib: u64,
}

impl Amounts {
    /// Takes the amounts from a list of resources, in which `gpus` counts the GPUs. A later value replaces an earlier.
    pub fn of<'a>(resources: impl Iterator<Item = (&'a str, &'a str)>, gpus: &str) -> Option<Self> {
        let mut amounts = Self::default();
        // `@node[0]` points to the vnode that has the resource, where it is counted.
        for (name, value) in resources.filter(|(_, value)| !value.starts_with('@')) {
            match name {
                _ if name == gpus => amounts.gpus = number(value).filter(|&count| count <= MAX_DEVICES)?,
                "ncpus" => amounts.cpus = number(value)?,
                "mem" => amounts.memory_kib = kibibytes(value)?,
                _ => {}
            }
        }
        Some(amounts)
    }

    fn combine(self, other: Self, each: fn(u64, u64) -> u64) -> Self {
        Self {
            gpus: each(self.gpus, other.gpus),
            cpus: each(self.cpus, other.cpus),
            memory_kib: each(self.memory_kib, other.memory_kib),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    pub fn minus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }

    pub fn min(self, other: Self) -> Self {
        self.combine(other, u64::min)
    }

    pub fn times(self, count: u64) -> Self {
        self.combine(Self { gpus: count, cpus: count, memory_kib: count }, u64::saturating_mul)
    }
}

impl std::iter::Sum for Amounts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Self::plus)
    }
}

/// The parts of `2:ngpus=2+1:ncpus=4` or `(n[0]:ngpus=2+n[1]:ngpus=1)+(m:ncpus=1)`, each with its count or its vnode.
pub fn chunks(
    list: &str,
) -> impl Iterator<Item = (Option<&str>, impl Iterator<Item = (&str, &str)> + Clone)> {
    list.split('+').map(|chunk| {
        let items = chunk.trim_matches(['(', ')']).split(':');
        (
            items.clone().next().filter(|first| !first.contains('=')),
            items.filter_map(|item| item.split_once('=')),
        )
    })
}

/// What a job or a reservation has of each vnode.
pub fn on_vnodes(list: &str, gpus: &str) -> Option<Vec<(Name, Amounts)>> {
    let on_vnode = |(vnode, resources): (Option<&str>, _)| {
        Some((vnode.filter(|name| !name.is_empty())?.into(), Amounts::of(resources, gpus)?))
    };
    chunks(list).map(on_vnode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_times_are_read_in_each_spelling() {
        let sizes = ["16gb", "16GB", "1025b", "0b", "2048", "1kw", "2t", "1.5gb", "4xb"].map(kibibytes);
        let expected = [16 << 20, 16 << 20, 2, 0, 2, 8, 2 << 30].map(Some);
        assert_eq!(sizes[..], [&expected[..], &[None, None]].concat());
        assert_eq!(
            ["72:00:00", "05:00", "300.5", "x"].map(seconds),
            [Some(259_200), Some(300), Some(300), None]
        );
        for text in ["Fri Jan  1 00:00:07 2027", "Fri Jan 01 00:00:07 2027", "1798761607"] {
            assert_eq!(time(text).map(Timestamp::as_second), Some(1_798_761_607), "{text}");
        }
    }
}
