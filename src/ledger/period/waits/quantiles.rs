//! The quantiles of any number of waits, in bounded memory.

use std::collections::BTreeMap;

/// Up to this many different values are kept exactly. Beyond it, 11 binary digits always fit, for waits of years.
const MOST_VALUES: usize = 20_000;

#[derive(Debug, Default)]
pub struct Quantiles {
    counts: BTreeMap<u64, u64>,
    /// How many leading binary digits of a value are kept, once there are too many.
    digits: Option<u32>,
    pub count: u64,
    pub max: Option<u64>,
}

impl Quantiles {
    pub fn add(&mut self, value: u64) {
        self.count += 1;
        self.max = self.max.max(Some(value));
        *self.counts.entry(self.rounded(value)).or_default() += 1;
        while self.counts.len() > MOST_VALUES {
            self.digits = Some(self.digits.map_or(14, |digits| digits - 1));
            for (value, count) in std::mem::take(&mut self.counts) {
                *self.counts.entry(self.rounded(value)).or_default() += count;
            }
        }
    }

    fn rounded(&self, value: u64) -> u64 {
        let dropped = (u64::BITS - value.leading_zeros()).saturating_sub(self.digits.unwrap_or(u64::BITS));
        value >> dropped << dropped
    }

    pub fn is_exact(&self) -> bool {
        self.digits.is_none()
    }

    /// The least value that at least so many percent do not exceed.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let (rank, mut seen) = ((self.count * percent).div_ceil(100), 0);
        let found = self.counts.iter().find(|&(_, count)| {
            seen += count;
            seen >= rank
        });
        found.map(|(&value, _)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_different_waits_take_bounded_memory_and_stay_within_a_thousandth() {
        let mut dice = fastrand::Rng::with_seed(1);
        let mut values: Vec<_> = (0..200_000).map(|_| dice.u64(..1 << 27) >> dice.u32(..20)).collect();
        let mut quantiles = Quantiles::default();
        values.iter().for_each(|&value| quantiles.add(value));
        values.sort_unstable();
        assert!(quantiles.counts.len() <= MOST_VALUES && !quantiles.is_exact());
        assert_eq!(quantiles.max, values.last().copied());
        for (percent, exact) in [(50, values[99_999]), (90, values[179_999])] {
            assert!(quantiles.percentile(percent).unwrap().abs_diff(exact) <= exact / 1000, "{percent}");
        }
    }
}
