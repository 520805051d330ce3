//! Rebuilds from accounting what the counters and gauges were, at each step of a period.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::interval::{Period, held, overlap};
use super::states::{Capacity, StateRecorder};
use super::steps::{Series, Steps};
use crate::ledger::usage::{AccountLabels, AccountLimits, Moment, Usage};
use crate::model::{GpuCount, GpuKind, Name, Outcome, Run, ShareCount, ShareKind};

/// Prometheus looks back five minutes, so with a longer step a gauge would have gaps.
pub const STEP: i64 = 300;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum AllocationLabel {
    Account,
    User,
    Qos,
}

pub type AllocationKey = (AllocationLabel, Name, GpuKind);

/// The figures at one moment.
#[derive(Default)]
pub struct Point {
    pub time: i64,
    /// The counters of the runs that ended before `time`.
    pub usage: Arc<Usage>,
    /// By kind and state: the known seconds so far, and the devices now, or `None` if they are unknown.
    pub states: BTreeMap<(GpuKind, &'static str), (u64, Option<u64>)>,
    /// A series is 0 at the step after its last run, and then goes.
    pub allocated: BTreeMap<Series, (AllocationKey, u64)>,
    /// False in the last five minutes, where a gauge would linger and be added to the first live one.
    pub has_gauges: bool,
}

/// The fields of a finished run that many runs share, kept once to save memory.
#[derive(PartialEq, Eq, Hash)]
struct CommonFields {
    account: Name,
    user: Name,
    partition: Name,
    outcome: Option<Outcome>,
    gpus: Vec<(GpuKind, u64)>,
    shares: Option<ShareKind>,
    has_started: bool,
    is_later_part: bool,
}

/// A finished run, kept small. Runs do not come in the order of their ends, so all of them have to be kept.
struct Finished {
    common: Rc<CommonFields>,
    end: i64,
    seconds: u64,
    wait: Option<u32>,
}

impl Finished {
    /// A run with only the fields that the counters use.
    fn to_run(&self) -> Run {
        let common = &*self.common;
        Run {
            account: common.account.clone(),
            user: common.user.clone(),
            partition: common.partition.clone(),
            outcome: common.outcome,
            eligible: self.wait.and_then(|wait| Timestamp::from_second(-i64::from(wait)).ok()),
            start: common.has_started.then_some(Timestamp::UNIX_EPOCH),
            seconds: self.seconds,
            is_later_part: common.is_later_part,
            gpus: common.gpus.iter().cloned().map(|(kind, count)| GpuCount { kind, count }).collect(),
            shares: common.shares.map(|kind| ShareCount { kind, count: 1 }).into_iter().collect(),
            ..Run::default()
        }
    }
}

pub struct Timeline {
    period: Period,
    by_user: bool,
    recorder: StateRecorder,
    common_fields: HashSet<Rc<CommonFields>>,
    finished: Vec<Finished>,
    series_by_key: HashMap<AllocationKey, Series>,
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
            recorder: StateRecorder::new(period.clone(), capacity),
            period,
            by_user,
            common_fields: HashSet::default(),
            finished: Vec::new(),
            series_by_key: HashMap::default(),
            allocated: Steps::default(),
            labels: HashMap::default(),
        }
    }

    pub fn add(&mut self, run: &Run) {
        if !run.uses_gpus() {
            return;
        }
        self.recorder.add(run);
        let user = Some(&run.user).filter(|_| self.by_user);
        if let Some(held) = held(run).map(|held| overlap(&held, &self.period)) {
            // Times are rounded up to steps, so that changes merge and a run between two steps takes no memory.
            let sampled = next_step(held.start)..next_step(held.end);
            let names = [
                (AllocationLabel::Account, Some(&run.account)),
                (AllocationLabel::User, user),
                (AllocationLabel::Qos, run.qos.as_ref()),
            ];
            for (label_kind, name) in
                names.into_iter().filter_map(|(label_kind, name)| Some((label_kind, name?)))
            {
                for gpus in &run.gpus {
                    let key = self.series_by_key.entry((label_kind, name.clone(), gpus.kind.clone()));
                    let series = *key.or_insert_with(|| self.allocated.new_series());
                    self.allocated.raise(series, &sampled, gpus.count);
                }
            }
        }
        let Some(end) = run.over_at().map(Timestamp::as_second).filter(|end| self.period.contains(end))
        else {
            return;
        };
        let common = Rc::new(CommonFields {
            account: run.account.clone(),
            user: user.cloned().unwrap_or_default(),
            partition: run.partition.clone(),
            outcome: run.outcome,
            gpus: run.gpus.iter().map(|gpus| (gpus.kind.clone(), gpus.count)).collect(),
            shares: run.shares.first().map(|shares| shares.kind),
            has_started: run.start.is_some(),
            is_later_part: run.is_later_part,
        });
        let common = self.common_fields.get(&common).cloned().unwrap_or(common);
        self.common_fields.insert(Rc::clone(&common));
        let wait = run.wait_seconds().map(|wait| wait.try_into().unwrap_or(u32::MAX));
        self.finished.push(Finished { common, end, seconds: run.seconds, wait });
    }

    /// Labels the accounts as the exporter would have: `check` replaces those that users made up, and the rest
    /// are named in the order in which their runs ended. To be called after the last `add`.
    pub fn label_accounts<E>(
        &mut self,
        limits: AccountLimits,
        check: impl FnOnce(&mut [Run]) -> Result<(), E>,
    ) -> Result<AccountLabels, E> {
        // Only the account of a run that held devices is in any label.
        let holding =
            self.series_by_key.keys().filter(|(label_kind, ..)| *label_kind == AllocationLabel::Account);
        let accounts = BTreeSet::from_iter(holding.map(|(_, account, _)| account));
        let mut runs = Vec::from_iter(
            accounts.iter().map(|&account| Run { account: account.clone(), ..Run::default() }),
        );
        check(&mut runs)?;
        let checked = BTreeMap::from_iter(accounts.into_iter().zip(runs.into_iter().map(|run| run.account)));

        let (mut usage, mut seen) = (Usage::default(), HashSet::default());
        let mut labels = AccountLabels::new(limits, &usage);
        self.finished.sort_by_key(|run| run.end);
        // Of the runs that share their common fields, only the first can add an account or a series.
        for finished in self.finished.iter().filter(|run| seen.insert(Rc::as_ptr(&run.common))) {
            let Some(account) = checked.get(&finished.common.account) else { continue };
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
        let keys = join_by_label(self.series_by_key, &mut self.allocated, label);
        let mut allocated = self.allocated.walk_from(period.start);
        let mut sweep = self.recorder.finish(period, None);

        let mut point = Point { time: period.start, ..Point::default() };
        loop {
            let (time, usage) = (point.time, Arc::make_mut(&mut point.usage));
            while let Some(run) = finished.next_if(|run| run.end < time) {
                usage.add_run(&Run { account: label(&run.common.account), ..run.to_run() }, self.by_user);
            }
            usage.release(Moment { uptime: Duration::ZERO, scrapes: 0 }, Duration::ZERO);

            point.allocated.retain(|_, (_, count)| *count > 0);
            let mut changed = |series, count| {
                // A run that was over before the period leaves nothing to set to 0.
                if count > 0 || time > period.start {
                    point.allocated.insert(series, (keys[&series].clone(), count));
                } else {
                    point.allocated.remove(&series);
                }
            };
            while allocated.next_stretch(time + 1, &mut changed).is_some() {}

            // The devices at a moment are those of its first second, which the counters get afterwards.
            point
                .states
                .values_mut()
                .for_each(|(seconds, now)| *seconds = seconds.saturating_add(now.replace(0).unwrap_or(0)));
            for (end, is_now) in [(time, false), ((time + 1).min(period.end), true)] {
                for (kind, times) in sweep.until(end).rows {
                    for (state, amount) in times.states() {
                        let key = (kind.clone(), state);
                        if amount.is_none() && !point.states.contains_key(&key) {
                            continue;
                        }
                        let (seconds, now) = point.states.entry(key).or_insert((0, Some(0)));
                        if is_now {
                            *now = amount;
                        } else {
                            *seconds = seconds.saturating_add(amount.unwrap_or(0));
                        }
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

/// Joins the series of the accounts that share a label, and gives the key of each series that is left.
fn join_by_label(
    series_by_key: HashMap<AllocationKey, Series>,
    allocated: &mut Steps,
    label: impl Fn(&Name) -> Name,
) -> HashMap<Series, AllocationKey> {
    let mut keys = Vec::from_iter(series_by_key);
    keys.sort_unstable_by_key(|&(_, series)| series);
    let mut joined = HashMap::default();
    let numbers = keys.into_iter().map(|((label_kind, name, kind), series)| {
        let name = if label_kind == AllocationLabel::Account { label(&name) } else { name };
        *joined.entry((label_kind, name, kind)).or_insert(series)
    });
    allocated.renumber(&Vec::from_iter(numbers));
    joined.into_iter().map(|(key, series)| (series, key)).collect()
}
