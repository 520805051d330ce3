//! Walks through a period, and puts every device in one state for each stretch in which nothing changes.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::capacity::Capacity;
use super::device_classes::DeviceClasses;
use super::utilization::{Times, Utilization};
use crate::ledger::arithmetic::take;
use crate::ledger::period::grouping::Grouping;
use crate::ledger::period::interval::{ALWAYS, Period};
use crate::ledger::period::steps::{Series, Walk};
use crate::model::GpuKind;

/// The series of allocated devices, by the row that shows them and the classes that they may be in.
pub(super) type Claims = BTreeMap<(GpuKind, Vec<usize>), Series>;
/// The series of devices that jobs waited for, by the classes that would satisfy them.
pub(super) type Wants = BTreeMap<Vec<usize>, Series>;

/// Devices by state: a class's count at one moment, or a row's sum over time.
#[derive(Clone, Copy, Default)]
struct Counts {
    allocated: u64,
    /// The part of `allocated` that no class had.
    excess: u64,
    unavailable: u64,
    powered_down: u64,
    idle_wanted: u64,
    idle: u64,
    unknown: u64,
}

impl Counts {
    fn add(&mut self, more: &Self, times: u64) {
        let grow = |sum: &mut u64, count: u64| *sum = sum.saturating_add(count.saturating_mul(times));
        grow(&mut self.allocated, more.allocated);
        grow(&mut self.excess, more.excess);
        grow(&mut self.unavailable, more.unavailable);
        grow(&mut self.powered_down, more.powered_down);
        grow(&mut self.idle_wanted, more.idle_wanted);
        grow(&mut self.idle, more.idle);
        grow(&mut self.unknown, more.unknown);
    }

    fn total(&self) -> u64 {
        [self.allocated, self.unavailable, self.powered_down, self.idle_wanted, self.idle, self.unknown]
            .into_iter()
            .fold(0, u64::saturating_add)
    }
}

/// Devices that jobs hold in some classes.
struct Claim {
    row: usize,
    classes: Vec<usize>,
}

struct Row {
    kind: GpuKind,
    /// The classes that take the row's claims if their own are too small, as when a node has changed partitions.
    other_classes: Vec<usize>,
    has_capacity: bool,
}

/// Claims or wants, of which a stretch looks only at the few that are above 0.
struct Ranked<T> {
    all: Vec<T>,
    ranks: foldhash::HashMap<Series, usize>,
    /// The level of each item that is above 0, by its rank.
    raised: BTreeMap<usize, u64>,
}

impl<T> Ranked<T> {
    /// As in the live metric, the narrowest go first, so that they are not crowded out by those that have a choice.
    fn new(mut all: Vec<(T, Series)>, width: impl Fn(&T) -> usize) -> Self {
        all.sort_by_key(|(item, _)| width(item));
        let ranks = all.iter().enumerate().map(|(rank, &(_, series))| (series, rank)).collect();
        Self { all: all.into_iter().map(|(item, _)| item).collect(), ranks, raised: BTreeMap::new() }
    }

    fn set(&mut self, series: Series, level: u64) {
        let Some(&rank) = self.ranks.get(&series) else { return };
        _ = if level > 0 { self.raised.insert(rank, level) } else { self.raised.remove(&rank) };
    }

    fn raised(&self) -> impl Iterator<Item = (&T, u64)> {
        self.raised.iter().map(|(&rank, &level)| (&self.all[rank], level))
    }
}

pub struct Sweep {
    /// The fields that every result shares. Its rows are empty.
    facts: Utilization,
    runs_since: Option<i64>,
    walk: Walk,
    classes: DeviceClasses,
    row_of_class: Vec<usize>,
    rows: Vec<Row>,
    claims: Ranked<Claim>,
    wants: Ranked<Vec<usize>>,
    stopped: Series,
    unrecorded: Series,
    knows_outages: bool,
}

impl Sweep {
    pub(super) fn new(
        capacity: Capacity,
        (claims, wants): (Claims, Wants),
        start: i64,
        facts: Utilization,
        runs_since: Option<i64>,
    ) -> Self {
        let Capacity { classes, mut steps, stopped, knows_outages, .. } = capacity;
        let unrecorded = steps.new_series();
        steps.raise(
            unrecorded,
            &(ALWAYS.start..facts.events_since.max(runs_since).unwrap_or(ALWAYS.start)),
            1,
        );
        let kinds: BTreeSet<_> =
            classes.all.iter().map(|class| &class.kind).chain(claims.keys().map(|(row, _)| row)).collect();
        let row = |kind: &GpuKind| Row {
            kind: kind.clone(),
            other_classes: classes.holding(kind),
            has_capacity: !claims.contains_key(&(kind.clone(), Vec::new())),
        };
        let rows: Vec<_> = kinds.into_iter().map(row).collect();
        let row_of = |kind: &GpuKind| rows.partition_point(|row| row.kind < *kind);
        let claims = claims
            .into_iter()
            .map(|((kind, classes), series)| (Claim { row: row_of(&kind), classes }, series));
        Self {
            facts,
            runs_since,
            walk: steps.walk_from(start),
            row_of_class: classes.all.iter().map(|class| row_of(&class.kind)).collect(),
            claims: Ranked::new(claims.collect(), |claim| claim.classes.len()),
            wants: Ranked::new(wants.into_iter().collect(), Vec::len),
            classes,
            rows,
            stopped,
            unrecorded,
            knows_outages,
        }
    }

    /// The whole of `period`, and each of its months, weeks or days.
    pub fn by_time(mut self, period: &Period, grouping: &Grouping) -> (Utilization, Vec<(i64, Utilization)>) {
        let mut whole = vec![Counts::default(); self.rows.len()];
        let mut parts = Vec::new();
        for part in grouping.parts(period.clone()) {
            let sums = self.sums_until(part.end);
            whole.iter_mut().zip(&sums).for_each(|(whole, sum)| whole.add(sum, 1));
            parts.push((part.start, self.utilization(&sums, part.end)));
        }
        (self.utilization(&whole, period.end), parts)
    }

    /// The utilization from the end of the last call until `end`.
    pub fn until(&mut self, end: i64) -> Utilization {
        let sums = self.sums_until(end);
        self.utilization(&sums, end)
    }

    fn sums_until(&mut self, end: i64) -> Vec<Counts> {
        let Self { walk, classes, row_of_class, rows, claims, wants, .. } = self;
        let mut sums = vec![Counts::default(); rows.len()];
        let (mut now, mut unplaced) = (vec![Counts::default(); classes.all.len()], Vec::new());
        while let Some(seconds) = walk.next_stretch(end, |series, level| {
            claims.set(series, level);
            wants.set(series, level);
        }) {
            for (class, spare) in classes.all.iter().zip(&mut now) {
                let mut idle = walk.level(class.capacity);
                let unavailable = take(&mut idle, walk.level(class.unavailable));
                let powered_down = take(&mut idle, walk.level(class.powered_down));
                *spare = Counts { unavailable, powered_down, idle, ..Counts::default() };
            }
            for (claim, allocated) in claims.raised() {
                sums[claim.row].add(&Counts { allocated, ..Counts::default() }, seconds);
                let left = place(allocated, &claim.classes, &mut now);
                unplaced.extend((left > 0).then_some((claim.row, left)));
            }
            // Neighbours of one row look in the same classes, so they can do so together.
            for same_row in unplaced.chunk_by(|a, b| a.0 == b.0) {
                let (row, left) = (same_row[0].0, same_row.iter().map(|&(_, left)| left).sum());
                let excess = place(left, &rows[row].other_classes, &mut now);
                sums[row].add(&Counts { excess, ..Counts::default() }, seconds);
            }
            unplaced.clear();
            if walk.level(self.stopped) > 0 {
                now.iter_mut().for_each(|spare| spare.unavailable += mem::take(&mut spare.idle));
            }
            if walk.level(self.unrecorded) > 0 {
                now.iter_mut().for_each(|spare| spare.unknown = mem::take(&mut spare.idle));
            }
            for (usable, mut wanted) in wants.raised() {
                for &class in usable {
                    let matched = take(&mut now[class].idle, wanted);
                    now[class].idle_wanted += matched;
                    wanted -= matched;
                }
            }
            row_of_class.iter().zip(&now).for_each(|(&row, spare)| sums[row].add(spare, seconds));
        }
        sums
    }

    fn utilization(&self, sums: &[Counts], end: i64) -> Utilization {
        let mut utilization = self.facts.clone();
        let (lacks_runs, lacks_events) = (self.runs_since >= Some(end), self.facts.events_since >= Some(end));
        for (row, sum) in self.rows.iter().zip(sums).filter(|(_, sum)| sum.total() > 0) {
            let known = row.has_capacity;
            let mut times = Times {
                capacity: known.then_some(sum.total()),
                allocated: Some(sum.allocated).filter(|&allocated| allocated > 0 || !lacks_runs),
                unavailable: (known && self.knows_outages).then_some(sum.unavailable),
                powered_down: (known && self.knows_outages).then_some(sum.powered_down),
                idle_wanted: known.then_some(sum.idle_wanted),
                idle: known.then_some(sum.idle),
                unknown: known.then_some(sum.unknown),
            };
            if lacks_events {
                times.give_up(|times| &mut times.unavailable);
                times.give_up(|times| &mut times.powered_down);
            }
            if lacks_events || lacks_runs {
                times.give_up(|times| &mut times.idle_wanted);
                times.give_up(|times| &mut times.idle);
            }
            utilization.rows.insert(row.kind.clone(), times);
            if known && sum.excess > 0 {
                utilization.excess.insert(row.kind.clone(), sum.excess);
            }
        }
        utilization
    }
}

/// Takes idle devices before those that seem out of service, and returns how many could not be found.
fn place(mut count: u64, classes: &[usize], spare: &mut [Counts]) -> u64 {
    let states: [fn(&mut Counts) -> &mut u64; 3] =
        [|spare| &mut spare.idle, |spare| &mut spare.powered_down, |spare| &mut spare.unavailable];
    for state in states {
        if count > 0 {
            classes.iter().for_each(|&class| count -= take(state(&mut spare[class]), count));
        }
    }
    count
}
