//! The tasks of a job array. They are kept as ranges, since an array can have millions.

use std::fmt;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct TaskIds(Vec<Range>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Range {
    first: u64,
    step: u64,
    count: u64,
}

impl Range {
    fn nth(self, n: u64) -> u64 {
        self.first + n * self.step
    }
}

impl TaskIds {
    /// Reads `1,4-6` or `0-18:3`.
    pub fn parse(list: &str) -> Option<Self> {
        let range = |item: &str| {
            let (ends, step) = item.split_once(':').unwrap_or((item, "1"));
            let (first, last) = ends.split_once('-').unwrap_or((ends, ends));
            let (first, last, step) = (first.parse().ok()?, last.parse::<u64>().ok()?, step.parse().ok()?);
            Some(Range { first, step, count: last.checked_sub(first)?.checked_div(step)?.checked_add(1)? })
        };
        list.split(',').map(range).collect::<Option<_>>().map(Self)
    }

    /// The first task of a list as schedulers print it, such as `7`, `7-9:2]` or `7-9%2]`.
    pub fn first_of(list: &str) -> Option<u64> {
        list.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|range| range.count).fold(0, u64::saturating_add)
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|range| (0..range.count).map(|n| range.nth(n)))
    }

    pub fn contains(&self, task: u64) -> bool {
        self.0.iter().any(|range| {
            let offset = task.checked_sub(range.first);
            offset.is_some_and(|offset| offset % range.step == 0 && offset / range.step < range.count)
        })
    }

    /// The `take` tasks that follow the first `skip`.
    pub fn slice(&self, mut skip: u64, mut take: u64) -> Self {
        let part = |range: &Range| {
            let skipped = skip.min(range.count);
            let count = take.min(range.count - skipped);
            (skip, take) = (skip - skipped, take - count);
            (count > 0).then(|| Range { first: range.nth(skipped), count, ..*range })
        };
        Self(self.0.iter().filter_map(part).collect())
    }
}

impl FromIterator<u64> for TaskIds {
    /// Joins consecutive tasks into ranges.
    fn from_iter<I: IntoIterator<Item = u64>>(tasks: I) -> Self {
        let mut ranges = Vec::<Range>::new();
        for task in tasks {
            match ranges.last_mut() {
                Some(last) if task.checked_sub(last.first) == Some(last.count) => last.count += 1,
                _ => ranges.push(Range { first: task, step: 1, count: 1 }),
            }
        }
        Self(ranges)
    }
}

impl fmt::Display for TaskIds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges = self.0.iter().map(|range| match (range.first, range.nth(range.count - 1), range.step) {
            (first, last, _) if first == last => first.to_string(),
            (first, last, 1) => format!("{first}-{last}"),
            (first, last, step) => format!("{first}-{last}:{step}"),
        });
        f.write_str(&ranges.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slice_keeps_the_steps_and_crosses_ranges() {
        let tasks = TaskIds::parse("1,4-6,10-20:3").unwrap();
        assert_eq!(tasks.count(), 8);
        assert_eq!(
            [tasks.slice(0, 2), tasks.slice(2, 99)].map(|part| part.to_string()),
            ["1,4", "5-6,10-19:3"]
        );
        assert_eq!(
            Vec::from_iter((0..30).filter(|&task| tasks.contains(task))),
            [1, 4, 5, 6, 10, 13, 16, 19]
        );
        assert_eq!(Vec::from_iter(tasks.iter()), [1, 4, 5, 6, 10, 13, 16, 19]);
        assert_eq!(TaskIds::from_iter(tasks.iter()).to_string(), "1,4-6,10,13,16,19");
    }
}
