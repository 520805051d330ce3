//! Lists of numbers, for array tasks, cores and devices. Only those of devices are expanded.

use crate::model::TaskIds;

/// How many numbers `1,4-6` holds.
pub fn count(list: &str) -> Option<u64> {
    TaskIds::parse(list).map(|numbers| numbers.count())
}

/// No node has this many devices.
const MOST_INDICES: u64 = 4096;

/// Expands `0,2-3`.
pub fn indices(list: &str) -> Option<Vec<u32>> {
    let numbers = TaskIds::parse(list).filter(|numbers| numbers.count() <= MOST_INDICES)?;
    numbers.iter().map(|index| index.try_into().ok()).collect()
}

/// The tasks of an array that one record stands for.
#[derive(Debug, Clone, PartialEq)]
pub struct Tasks {
    pub ids: TaskIds,
    /// How many tasks of the whole array may run at once.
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
        let ids = TaskIds::parse(list).filter(|ids| ids.count() <= Self::MOST)?;
        Some(Self { ids, throttle: throttle.filter(|&throttle| throttle > 0) })
    }
}
