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
    /// The part of `allocated` that was taken from the classes of other rows, as its type was not recorded.
    borrowed: u64,
    /// What such rows have taken from this one. It is capacity here, and in none of the states.
    lent: u64,
    /// Whether devices of unknown type may have been these, and whether devices of unknown size may.
    by_type: Guessed,
    by_size: Guessed,
}

/// The states that rest on a guess of which devices were held. Each variant includes those before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Guessed {
    #[default]
    Nothing,
    AllocatedAndIdle,
    Outages,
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
        grow(&mut self.borrowed, more.borrowed);
        grow(&mut self.lent, more.lent);
        self.by_type = self.by_type.max(more.by_type);
        self.by_size = self.by_size.max(more.by_size);
    }

    /// Notes that `count` devices of another row may be among this class's spare ones.
    fn note_guess(&mut self, count: u64, has_size: bool, is_stopped: bool) {
        let guessed = match (self.idle, self.unavailable + self.powered_down) {
            (0, 0) => Guessed::Nothing,
            (idle, out) if is_stopped || idle < count && out > 0 => Guessed::Outages,
            _ => Guessed::AllocatedAndIdle,
        };
        let noted = if has_size { &mut self.by_type } else { &mut self.by_size };
        *noted = guessed.max(*noted);
    }

    fn capacity(&self) -> u64 {
        self.total().saturating_add(self.lent).saturating_sub(self.borrowed)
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
            &(ALWAYS.start..facts.outages_since().max(runs_since).unwrap_or(ALWAYS.start)),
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
            let is_stopped = walk.level(self.stopped) > 0;
            let mut place = |row: usize, count: u64, classes: &[usize]| {
                let is_foreign = |class: usize| row_of_class[class] != row;
                if classes.iter().any(|&class| is_foreign(class)) {
                    let has_size = !rows[row].kind.has_unknown_size();
                    classes.iter().for_each(|&class| now[class].note_guess(count, has_size, is_stopped));
                }
                let (left, borrowed) = place(count, classes, &mut now, is_foreign);
                (left, Counts { borrowed, ..Counts::default() })
            };
            for (claim, allocated) in claims.raised() {
                let (left, placed) = place(claim.row, allocated, &claim.classes);
                sums[claim.row].add(&Counts { allocated, ..placed }, seconds);
                unplaced.extend((left > 0).then_some((claim.row, left)));
            }
            // Neighbours of one row look in the same classes, so they can do so together.
            for same_row in unplaced.chunk_by(|a, b| a.0 == b.0) {
                let (row, left) = (same_row[0].0, same_row.iter().map(|&(_, left)| left).sum());
                let (excess, placed) = place(row, left, &rows[row].other_classes);
                sums[row].add(&Counts { excess, ..placed }, seconds);
            }
            unplaced.clear();
            if is_stopped {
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
        let rows = || self.rows.iter().zip(sums).filter(|(_, sum)| sum.total() > 0 || sum.lent > 0);
        for (row, sum) in rows() {
            let times = if sum.borrowed > 0 && sum.capacity() == sum.excess {
                Times { allocated: Some(sum.allocated), ..Times::default() }
            } else {
                // What the row has borrowed is no part of its own capacity.
                let least = if sum.borrowed > 0 { Guessed::AllocatedAndIdle } else { Guessed::Nothing };
                self.times(sum, row.has_capacity, least.max(sum.by_type).max(sum.by_size), end)
            };
            utilization.rows.insert(row.kind.clone(), times);
            if row.has_capacity && sum.excess > 0 {
                utilization.excess.insert(row.kind.clone(), sum.excess);
            }
        }
        // A guess between types of one size leaves their total as it is.
        let total = |weight: fn(&GpuKind) -> Option<u64>, may_count: fn(&GpuKind) -> bool| {
            let (mut total, mut has_capacity) = (None::<Counts>, true);
            for (row, sum, weight) in rows().filter_map(|(row, sum)| Some((row, sum, weight(&row.kind)?))) {
                total.get_or_insert_default().add(sum, weight);
                has_capacity &= row.has_capacity;
            }
            let is_unsized = |(row, sum): (&Row, &Counts)| {
                row.kind.has_unknown_size() && may_count(&row.kind) && sum.capacity() > 0
            };
            let total = total?;
            let times = self.times(&total, has_capacity, total.by_size, end);
            Some(if rows().any(is_unsized) { Times::default() } else { times })
        };
        // A device of a named type and unknown size is a MIG instance.
        utilization.whole_gpus = total(|kind| kind.mig.is_none().then_some(1), GpuKind::has_unknown_type);
        utilization.mig_slices =
            total(|kind| kind.slices().filter(|&slices| slices > 0).map(u64::from), |_| true);
        utilization
    }

    fn times(&self, sum: &Counts, has_capacity: bool, guessed: Guessed, end: i64) -> Times {
        let (lacks_runs, lacks_outages) =
            (self.runs_since >= Some(end), self.facts.outages_since() >= Some(end));
        let is_guessed = guessed >= Guessed::AllocatedAndIdle;
        let knows_allocated = !is_guessed && (sum.allocated > 0 || !lacks_runs);
        let knows_outages =
            has_capacity && self.knows_outages && !lacks_outages && guessed < Guessed::Outages;
        let knows_idle = has_capacity && !is_guessed && !lacks_outages && !lacks_runs;
        let times = Times {
            capacity: has_capacity.then_some(sum.capacity()),
            allocated: knows_allocated.then_some(sum.allocated),
            unavailable: knows_outages.then_some(sum.unavailable),
            powered_down: knows_outages.then_some(sum.powered_down),
            idle_wanted: knows_idle.then_some(sum.idle_wanted),
            idle: knows_idle.then_some(sum.idle),
            unknown: None,
        };
        let known = times.states().into_iter().filter_map(|(_, seconds)| seconds);
        Times { unknown: times.capacity.map(|capacity| known.fold(capacity, u64::saturating_sub)), ..times }
    }
}

/// Takes idle devices before those that seem out of service. Returns how many could not be found, and how many were
/// taken from foreign classes.
fn place(
    mut count: u64,
    classes: &[usize],
    spare: &mut [Counts],
    is_foreign: impl Fn(usize) -> bool,
) -> (u64, u64) {
    let states: [fn(&mut Counts) -> &mut u64; 3] =
        [|spare| &mut spare.idle, |spare| &mut spare.powered_down, |spare| &mut spare.unavailable];
    let mut borrowed = 0;
    for state in states {
        for &class in classes {
            if count == 0 {
                return (0, borrowed);
            }
            let taken = take(state(&mut spare[class]), count);
            let lent = if is_foreign(class) { taken } else { 0 };
            spare[class].lent += lent;
            (count, borrowed) = (count - taken, borrowed + lent);
        }
    }
    (count, borrowed)
}
