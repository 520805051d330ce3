//! Walks through a period, and puts every device in one state for each stretch in which nothing changes.

use std::collections::{BTreeMap, BTreeSet};

use super::capacity::Capacity;
use super::pools::Pools;
use super::steps::Series;
use super::{ALWAYS, Period};
use crate::ledger::node_states::take;
use crate::model::GpuKind;

/// By the row that they are shown in, and the pools that they may be in.
pub(super) type Claims = BTreeMap<(GpuKind, Vec<usize>), Series>;
/// By the pools that would do.
pub(super) type Wants = BTreeMap<Vec<usize>, Series>;

/// Each is devices times seconds, and `None` where it is not known. Those that are known add up to `capacity`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Times {
    pub capacity: Option<u64>,
    pub allocated: Option<u64>,
    pub unavailable: Option<u64>,
    pub powered_down: Option<u64>,
    pub idle_wanted: Option<u64>,
    pub idle: Option<u64>,
    /// Of the time before the records begin, what no record accounts for.
    pub unknown: Option<u64>,
}

impl Times {
    /// For a figure of which no part is known, which must not pass for 0.
    pub(super) fn give_up(&mut self, figure: fn(&mut Self) -> &mut Option<u64>) {
        let seconds = figure(self).take().unwrap_or(0);
        self.unknown = self.unknown.map(|unknown| unknown.saturating_add(seconds));
    }
}

#[derive(Debug, Default)]
pub struct Utilization {
    pub rows: BTreeMap<GpuKind, Times>,
    /// By row, what was allocated beyond the capacity, which has been raised to hold it.
    pub excess: BTreeMap<GpuKind, u64>,
    /// When the scheduler's record of its nodes begins, if that is after the period does.
    pub recorded_since: Option<i64>,
    /// Older events were purged, so the oldest known capacity stands for that time.
    pub was_purged: bool,
    /// Down time is not known before this, if that is after the period begins.
    pub events_since: Option<i64>,
    pub has_shares: bool,
}

impl Utilization {
    pub fn whole_gpus(&self) -> Option<Times> {
        self.total(|kind| kind.mig.is_none().then_some(1))
    }

    pub fn mig_slices(&self) -> Option<Times> {
        self.total(|kind| kind.slices().filter(|_| !kind.has_unknown_size()).map(u64::from))
    }

    /// `None` if no row has a weight.
    fn total(&self, weight: impl Fn(&GpuKind) -> Option<u64>) -> Option<Times> {
        let mut rows = self.rows.iter().filter_map(|(kind, times)| Some((times, weight(kind)?))).peekable();
        rows.peek()?;
        let sum = |part: fn(&Times) -> Option<u64>| {
            (rows.clone()).try_fold(0_u64, |sum, (times, weight)| {
                Some(sum.saturating_add(part(times)?.saturating_mul(weight)))
            })
        };
        Some(Times {
            capacity: sum(|times| times.capacity),
            allocated: sum(|times| times.allocated),
            unavailable: sum(|times| times.unavailable),
            powered_down: sum(|times| times.powered_down),
            idle_wanted: sum(|times| times.idle_wanted),
            idle: sum(|times| times.idle),
            unknown: sum(|times| times.unknown),
        })
    }
}

/// A pool's devices that no job holds: a count at one moment, or its sum over time.
#[derive(Clone, Copy, Default)]
struct Spare {
    unavailable: u64,
    powered_down: u64,
    idle_wanted: u64,
    idle: u64,
    unknown: u64,
}

impl Spare {
    fn add(&mut self, more: &Self, times: u64) {
        let grow = |sum: &mut u64, count: u64| *sum = sum.saturating_add(count.saturating_mul(times));
        grow(&mut self.unavailable, more.unavailable);
        grow(&mut self.powered_down, more.powered_down);
        grow(&mut self.idle_wanted, more.idle_wanted);
        grow(&mut self.idle, more.idle);
        grow(&mut self.unknown, more.unknown);
    }

    fn total(&self) -> u64 {
        [self.unavailable, self.powered_down, self.idle_wanted, self.idle, self.unknown]
            .into_iter()
            .fold(0, u64::saturating_add)
    }
}

/// Devices that jobs hold in some pools, with their sums over time.
struct Claim<'a> {
    row: &'a GpuKind,
    series: Series,
    pools: &'a [usize],
    /// Where the rest goes if those are too small, as when a node has changed its partitions.
    other_pools: Vec<usize>,
    unplaced: u64,
    allocated: u64,
    excess: u64,
}

pub(super) fn sweep(
    capacity: Capacity,
    claims: &Claims,
    wants: &Wants,
    period: &Period,
    known_since: i64,
) -> Utilization {
    let Capacity { pools, mut steps, stopped, knows_outages, .. } = capacity;
    let unrecorded = steps.new_series();
    steps.raise(unrecorded, &(ALWAYS.start..known_since), 1);
    let mut claims: Vec<_> = (claims.iter())
        .map(|((row, own), &series)| {
            let other_pools = pools.holding(row);
            Claim { row, series, pools: own, other_pools, unplaced: 0, allocated: 0, excess: 0 }
        })
        .collect();
    // As in the live metric, the narrowest go first, so that they are not crowded out by those that have a choice.
    claims.sort_by_key(|claim| claim.pools.len());
    let mut wants = Vec::from_iter(wants);
    wants.sort_by_key(|(pools, _)| pools.len());

    let mut sums = vec![Spare::default(); pools.all.len()];
    let mut now = sums.clone();
    steps.walk(period, |levels, seconds| {
        let level = |series: Series| levels[series].max(0).unsigned_abs();
        for (pool, spare) in pools.all.iter().zip(&mut now) {
            let mut idle = level(pool.capacity);
            let unavailable = take(&mut idle, level(pool.unavailable));
            let powered_down = take(&mut idle, level(pool.powered_down));
            *spare = Spare { unavailable, powered_down, idle, ..Spare::default() };
        }
        for claim in &mut claims {
            claim.allocated = claim.allocated.saturating_add(level(claim.series).saturating_mul(seconds));
            claim.unplaced = place(level(claim.series), claim.pools, &mut now);
        }
        for claim in claims.iter_mut().filter(|claim| claim.unplaced > 0) {
            let excess = place(claim.unplaced, &claim.other_pools, &mut now);
            claim.excess = claim.excess.saturating_add(excess.saturating_mul(seconds));
        }
        if level(stopped) > 0 {
            now.iter_mut().for_each(|spare| spare.unavailable += std::mem::take(&mut spare.idle));
        }
        if level(unrecorded) > 0 {
            now.iter_mut().for_each(|spare| spare.unknown = std::mem::take(&mut spare.idle));
        }
        for &(usable, &series) in wants.iter().filter(|&&(_, &series)| level(series) > 0) {
            let mut wanted = level(series);
            for &pool in usable {
                let matched = take(&mut now[pool].idle, wanted);
                now[pool].idle_wanted += matched;
                wanted -= matched;
            }
        }
        sums.iter_mut().zip(&now).for_each(|(sum, spare)| sum.add(spare, seconds));
    });
    by_kind(&pools, &sums, &claims, knows_outages)
}

/// Takes idle devices before those that seem out of service, and returns how many could not be found.
fn place(mut count: u64, pools: &[usize], spare: &mut [Spare]) -> u64 {
    let states: [fn(&mut Spare) -> &mut u64; 3] =
        [|spare| &mut spare.idle, |spare| &mut spare.powered_down, |spare| &mut spare.unavailable];
    for state in states {
        if count > 0 {
            pools.iter().for_each(|&pool| count -= take(state(&mut spare[pool]), count));
        }
    }
    count
}

fn by_kind(pools: &Pools, sums: &[Spare], claims: &[Claim<'_>], knows_outages: bool) -> Utilization {
    let kinds: BTreeSet<_> =
        pools.all.iter().map(|pool| &pool.kind).chain(claims.iter().map(|claim| claim.row)).collect();
    let mut utilization = Utilization::default();
    for kind in kinds {
        let mut spare = Spare::default();
        pools.matching(|pool| pool.kind == *kind).into_iter().for_each(|pool| spare.add(&sums[pool], 1));
        let own = || claims.iter().filter(|claim| claim.row == kind);
        let allocated = own().map(|claim| claim.allocated).fold(0, u64::saturating_add);
        let excess = own().map(|claim| claim.excess).fold(0, u64::saturating_add);
        let capacity = allocated.saturating_add(spare.total());
        let known = own().all(|claim| !claim.pools.is_empty());
        if capacity > 0 {
            let times = Times {
                capacity: known.then_some(capacity),
                allocated: Some(allocated),
                unavailable: (known && knows_outages).then_some(spare.unavailable),
                powered_down: (known && knows_outages).then_some(spare.powered_down),
                idle_wanted: known.then_some(spare.idle_wanted),
                idle: known.then_some(spare.idle),
                unknown: known.then_some(spare.unknown),
            };
            utilization.rows.insert(kind.clone(), times);
        }
        if known && excess > 0 {
            utilization.excess.insert(kind.clone(), excess);
        }
    }
    utilization
}
