//! Lists of numbers, for array tasks, cores and devices. Only those of devices are expanded.

/// How many numbers `1,4-6` or `0-18:3` holds.
pub fn count(list: &str) -> Option<u64> {
    list.split(',').try_fold(0_u64, |total, item| {
        let (range, step) = item.split_once(':').unwrap_or((item, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let span = last.parse::<u64>().ok()?.checked_sub(first.parse().ok()?)?;
        total.checked_add(span.checked_div(step.parse().ok()?)?)?.checked_add(1)
    })
}

/// No node has this many devices.
const MOST_INDICES: u64 = 4096;

/// Expands `0,2-3`.
pub fn indices(list: &str) -> Option<Vec<u32>> {
    count(list).filter(|&count| count <= MOST_INDICES)?;
    let mut indices = Vec::new();
    for item in list.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        indices.extend(first.parse::<u32>().ok()?..=last.parse().ok()?);
    }
    Some(indices)
}

/// The tasks of an array that one record stands for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tasks {
    pub count: u64,
    /// How many of the whole array may run at once.
    pub throttle: Option<u64>,
}

impl Tasks {
    /// Slurm's own limit on `MaxArraySize`.
    const MOST: u64 = 4_000_001;

    /// Reads `0-18:3%4`.
    pub fn parse(text: &str) -> Option<Self> {
        let (list, throttle) = match text.split_once('%') {
            Some((list, throttle)) => (list, Some(throttle.parse().ok()?)),
            None => (text, None),
        };
        let count = count(list).filter(|&count| count <= Self::MOST)?;
        Some(Self { count, throttle: throttle.filter(|&throttle| throttle > 0) })
    }
}
