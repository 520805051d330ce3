//! Rebuilds from accounting what the counters and gauges were, at each step of a period.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::interval::{Period, held, overlap};
use super::states::{Capacity, Tally};
use super::steps::{Series, Steps};
use crate::ledger::usage::{AccountLabels, AccountLimits, Moment, Usage};
use crate::model::{GpuCount, GpuKind, Name, Outcome, Run, ShareCount, ShareKind};

/// Prometheus looks back five minutes, so with a longer step a gauge would have gaps.
pub const STEP: i64 = 300;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    Account,
    User,
    Qos,
}

pub type Holder = (Owner, Name, GpuKind);

/// The figures at one moment.
#[derive(Default)]
pub struct Point {
    pub time: i64,
    /// Of the runs that ended before it.
    pub usage: Arc<Usage>,
    /// By kind and state: the seconds so far, and the devices now.
    pub states: BTreeMap<(GpuKind, &'static str), (u64, u64)>,
    /// A holder is 0 at the step after its last run, and then goes.
    pub allocated: BTreeMap<Series, (Holder, u64)>,
    /// False in the last five minutes, where a gauge would linger and be added to the first live one.
    pub has_gauges: bool,
}

/// What many runs have in common.
#[derive(PartialEq, Eq, Hash)]
struct Shape {
    account: Name,
    user: Name,
    partition: Name,
    outcome: Option<Outcome>,
    gpus: Vec<(GpuKind, u64)>,
    shares: Option<ShareKind>,
    has_started: bool,
}

/// Small, since runs do not come in the order of their ends, and so all of them have to be kept.
struct Finished {
    shape: Rc<Shape>,
    end: i64,
    seconds: u64,
    wait: Option<u32>,
}

impl Finished {
    /// With only what the counters take from it.
    fn to_run(&self) -> Run {
        let shape = &*self.shape;
        Run {
            account: shape.account.clone(),
            user: shape.user.clone(),
            partition: shape.partition.clone(),
            outcome: shape.outcome,
            eligible: self.wait.and_then(|wait| Timestamp::from_second(-i64::from(wait)).ok()),
            start: shape.has_started.then_some(Timestamp::UNIX_EPOCH),
            seconds: self.seconds,
            gpus: shape.gpus.iter().cloned().map(|(kind, count)| GpuCount { kind, count }).collect(),
            shares: shape.shares.map(|kind| ShareCount { kind, count: 1 }).into_iter().collect(),
            ..Run::default()
        }
    }
}

pub struct Timeline {
    period: Period,
    by_user: bool,
    tally: Tally,
    shapes: HashSet<Rc<Shape>>,
    finished: Vec<Finished>,
    holders: HashMap<Holder, Series>,
    allocated: Steps,
    /// The label of each account, once `label_accounts` has decided them.
    labels: HashMap<Name, Name>,
}

fn next_step(second: i64) -> i64 {
    second.saturating_add((STEP - second.rem_euclid(STEP)) % STEP)
}

impl Timeline {
    /// `period` may be narrowed in `replay`.
    pub fn new(period: Period, capacity: Capacity, by_user: bool) -> Self {
        Self {
            tally: Tally::new(period.clone(), capacity),
            period,
            by_user,
            shapes: HashSet::default(),
            finished: Vec::new(),
            holders: HashMap::default(),
            allocated: Steps::default(),
            labels: HashMap::default(),
        }
    }

    pub fn add(&mut self, run: &Run) {
        if !run.uses_gpus() {
            return;
        }
        self.tally.add(run);
        let user = Some(&run.user).filter(|_| self.by_user);
        if let Some(held) = held(run).map(|held| overlap(&held, &self.period)) {
            // Moved to the steps, the changes of one holder merge, and a run between two steps takes no room.
            let sampled = next_step(held.start)..next_step(held.end);
            let owners =
                [(Owner::Account, Some(&run.account)), (Owner::User, user), (Owner::Qos, run.qos.as_ref())];
            for (owner, name) in owners.into_iter().filter_map(|(owner, name)| Some((owner, name?))) {
                for gpus in &run.gpus {
                    let holder = self.holders.entry((owner, name.clone(), gpus.kind.clone()));
                    let series = *holder.or_insert_with(|| self.allocated.new_series());
                    self.allocated.raise(series, &sampled, gpus.count);
                }
            }
        }
        let Some(end) = run.over_at().map(Timestamp::as_second).filter(|end| self.period.contains(end))
        else {
            return;
        };
        let shape = Rc::new(Shape {
            account: run.account.clone(),
            user: user.cloned().unwrap_or_default(),
            partition: run.partition.clone(),
            outcome: run.outcome,
            gpus: run.gpus.iter().map(|gpus| (gpus.kind.clone(), gpus.count)).collect(),
            shares: run.shares.first().map(|shares| shares.kind),
            has_started: run.start.is_some(),
        });
        let shape = self.shapes.get(&shape).cloned().unwrap_or(shape);
        self.shapes.insert(Rc::clone(&shape));
        let wait = run.wait_seconds().map(|wait| wait.try_into().unwrap_or(u32::MAX));
        self.finished.push(Finished { shape, end, seconds: run.seconds, wait });
    }

    /// Labels the accounts as the exporter would have: `check` replaces those that users made up, and the rest
    /// are named in the order in which their runs ended. To be called after the last `add`.
    pub fn label_accounts<E>(
        &mut self,
        limits: AccountLimits,
        check: impl FnOnce(&mut [Run]) -> Result<(), E>,
    ) -> Result<AccountLabels, E> {
        // Only the account of a run that held devices is in any label.
        let holding = self.holders.keys().filter(|(owner, ..)| *owner == Owner::Account);
        let accounts = BTreeSet::from_iter(holding.map(|(_, account, _)| account));
        let mut runs = Vec::from_iter(
            accounts.iter().map(|&account| Run { account: account.clone(), ..Run::default() }),
        );
        check(&mut runs)?;
        let checked = BTreeMap::from_iter(accounts.into_iter().zip(runs.into_iter().map(|run| run.account)));

        let (mut usage, mut seen) = (Usage::default(), HashSet::default());
        let mut labels = AccountLabels::new(limits, &usage);
        self.finished.sort_by_key(|run| run.end);
        // Only the first run of a shape can add an account or a series.
        for finished in self.finished.iter().filter(|run| seen.insert(Rc::as_ptr(&run.shape))) {
            let Some(account) = checked.get(&finished.shape.account) else { continue };
            let mut run = Run { account: account.clone(), ..finished.to_run() };
            labels.label_run(&mut run, &usage);
            usage.add_run(&run, false);
        }
        // The accounts whose runs have not ended get the places that are left.
        self.labels = (checked.iter())
            .map(|(&account, checked)| (account.clone(), labels.label(checked, &usage)))
            .collect();
        Ok(labels)
    }

    /// Visits the start of `period`, each multiple of `STEP` in it, and its end.
    pub fn replay<E>(
        mut self,
        period: &Period,
        mut visit: impl FnMut(&Point) -> Result<(), E>,
    ) -> Result<(), E> {
        self.finished.sort_unstable_by_key(|run| run.end);
        let mut finished = self.finished.iter().skip_while(|run| run.end < period.start).peekable();
        let label = |account: &Name| self.labels.get(account).unwrap_or(account).clone();
        let holders = join_by_label(self.holders, &mut self.allocated, label);
        let mut allocated = self.allocated.walk_from(period.start);
        let mut sweep = self.tally.finish(period, None);

        let mut point = Point { time: period.start, ..Point::default() };
        loop {
            let (time, usage) = (point.time, Arc::make_mut(&mut point.usage));
            while let Some(run) = finished.next_if(|run| run.end < time) {
                usage.add_run(&Run { account: label(&run.shape.account), ..run.to_run() }, self.by_user);
            }
            usage.release(Moment { uptime: Duration::ZERO, scrapes: 0 }, Duration::ZERO);

            point.allocated.retain(|_, (_, count)| *count > 0);
            let mut changed = |series, count| {
                // A run that was over before the period leaves nothing to set to 0.
                if count > 0 || time > period.start {
                    point.allocated.insert(series, (holders[&series].clone(), count));
                } else {
                    point.allocated.remove(&series);
                }
            };
            while allocated.next_stretch(time + 1, &mut changed).is_some() {}

            // The devices at a moment are those of its first second, which the counters get afterwards.
            point
                .states
                .values_mut()
                .for_each(|(seconds, now)| *seconds = seconds.saturating_add(std::mem::take(now)));
            for (end, is_now) in [(time, false), ((time + 1).min(period.end), true)] {
                for (kind, times) in sweep.until(end).rows {
                    for (state, amount) in times.states() {
                        let (seconds, now) = point.states.entry((kind.clone(), state)).or_default();
                        let sum = if is_now { now } else { seconds };
                        *sum = sum.saturating_add(amount);
                    }
                }
            }
            point.has_gauges = time % STEP == 0 && time + STEP <= period.end;
            visit(&point)?;
            if time >= period.end {
                return Ok(());
            }
            point.time = next_step(time + 1).min(period.end);
        }
    }
}

/// Joins the series of the accounts that share a label, and gives the holder of each series that is left.
fn join_by_label(
    holders: HashMap<Holder, Series>,
    allocated: &mut Steps,
    label: impl Fn(&Name) -> Name,
) -> HashMap<Series, Holder> {
    let mut holders = Vec::from_iter(holders);
    holders.sort_unstable_by_key(|&(_, series)| series);
    let mut joined = HashMap::default();
    let numbers = holders.into_iter().map(|((owner, name, kind), series)| {
        let name = if owner == Owner::Account { label(&name) } else { name };
        *joined.entry((owner, name, kind)).or_insert(series)
    });
    allocated.renumber(&Vec::from_iter(numbers));
    joined.into_iter().map(|(holder, series)| (series, holder)).collect()
}
