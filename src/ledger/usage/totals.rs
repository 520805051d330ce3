//! GPU time: of finished runs, and of each state while the cluster was watched.
//!
//! These types are saved in the state file, so a change to them is a change of its format.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::counters::{CounterFamily, Counters, Moment};
use crate::ledger::{ByState, Ledger};
use crate::model::{Cause, GpuKind, Name, Outcome, Run, State};

/// Upper bounds in seconds, from five seconds to a week.
pub const WAIT_BUCKETS: [u64; 12] =
    [5, 30, 60, 300, 900, 3600, 7200, 14_400, 43_200, 86_400, 259_200, 604_800];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Waits {
    /// The runs in each bucket, not cumulative. The last bucket is for waits beyond every bound.
    pub runs: [u64; WAIT_BUCKETS.len() + 1],
    pub seconds: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub device_milliseconds: Counters<(GpuKind, State), u64>,
    pub idle_wanted_milliseconds: Counters<(GpuKind, State), u64>,
    #[serde(default)]
    pub idle_wanted_cause_milliseconds: Counters<(GpuKind, Cause), u64>,
    /// Device time by account, partition and kind.
    pub account_seconds: Counters<(Name, Name, GpuKind), u64>,
    /// Device time by user, partition and kind.
    pub user_seconds: Counters<(Name, Name, GpuKind), u64>,
    /// The `Name` in this key and the next two is the partition.
    pub outcome_seconds: Counters<(Name, GpuKind, Outcome), u64>,
    pub finished_jobs: Counters<(Name, Outcome), u64>,
    pub waits: Counters<(Name, GpuKind), Waits>,
}

/// Calls a method of each family with the same family of another `Usage`, and gives the results.
macro_rules! for_each_family {
    ($usage:ident.$method:ident($other:ident $(, $argument:expr)?)) => {[
        $usage.device_milliseconds.$method(&$other.device_milliseconds $(, $argument)?),
        $usage.idle_wanted_milliseconds.$method(&$other.idle_wanted_milliseconds $(, $argument)?),
        $usage.idle_wanted_cause_milliseconds.$method(&$other.idle_wanted_cause_milliseconds $(, $argument)?),
        $usage.account_seconds.$method(&$other.account_seconds $(, $argument)?),
        $usage.user_seconds.$method(&$other.user_seconds $(, $argument)?),
        $usage.outcome_seconds.$method(&$other.outcome_seconds $(, $argument)?),
        $usage.finished_jobs.$method(&$other.finished_jobs $(, $argument)?),
        $usage.waits.$method(&$other.waits $(, $argument)?),
    ]};
}

fn grow(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

impl Usage {
    /// Counts a run whose types have been settled.
    pub fn add_run(&mut self, run: &Run, by_user: bool) {
        if !run.uses_gpus() {
            return;
        }
        let partition = || run.partition.clone();
        let outcome = run.outcome.unwrap_or(Outcome::Other);
        grow(self.finished_jobs.total_mut((partition(), outcome)), (!run.is_later_part).into());
        // A job that never started used no GPU time, and its GPU types are text that the user typed.
        if run.start.is_none() {
            return;
        }
        for held in &run.gpus {
            let kind = || held.kind.clone();
            let seconds = held.count.saturating_mul(run.seconds);
            grow(self.account_seconds.total_mut((run.account.clone(), partition(), kind())), seconds);
            grow(self.outcome_seconds.total_mut((partition(), kind(), outcome)), seconds);
            if by_user {
                grow(self.user_seconds.total_mut((run.user.clone(), partition(), kind())), seconds);
            }
            if let Some(wait) = run.wait_seconds() {
                let waits = self.waits.total_mut((partition(), kind()));
                grow(&mut waits.runs[WAIT_BUCKETS.partition_point(|&bound| bound < wait)], 1);
                grow(&mut waits.seconds, wait);
            }
        }
    }

    /// Counts `elapsed` for each device, in the state that the ledger gives it.
    pub fn add_devices(&mut self, ledger: &Ledger, elapsed: Duration) {
        if let Some(supply) = &ledger.supply {
            add_time(&mut self.device_milliseconds, &supply.cluster, &State::ALL, elapsed);
        }
    }

    pub fn add_idle_wanted(&mut self, ledger: &Ledger, elapsed: Duration) {
        if let Some(demand) = &ledger.demand {
            add_time(&mut self.idle_wanted_milliseconds, &demand.idle_wanted, &State::IDLE, elapsed);
            for (key, count) in &demand.idle_wanted_by_cause {
                grow(
                    self.idle_wanted_cause_milliseconds.total_mut(key.clone()),
                    count.saturating_mul(milliseconds(elapsed)),
                );
            }
        }
    }

    fn families(&mut self) -> [&mut dyn CounterFamily; 8] {
        [
            &mut self.device_milliseconds,
            &mut self.idle_wanted_milliseconds,
            &mut self.idle_wanted_cause_milliseconds,
            &mut self.account_seconds,
            &mut self.user_seconds,
            &mut self.outcome_seconds,
            &mut self.finished_jobs,
            &mut self.waits,
        ]
    }

    pub fn account_series(&self) -> usize {
        self.account_seconds.series_count()
    }

    pub fn largest_family(&mut self) -> usize {
        self.families().iter().map(|family| family.series_count()).max().unwrap_or(0)
    }

    pub fn mark_shown(&mut self, published: &Self, now: Moment) {
        for_each_family!(self.mark_shown(published, now));
    }

    /// Gives false if `apply` could not restore these totals, as a series has been forgotten.
    pub fn keep_changes(&mut self, earlier: &Self) -> bool {
        !for_each_family!(self.keep_changes(earlier)).contains(&false)
    }

    pub fn apply(&mut self, changes: &Self) {
        for_each_family!(self.apply(changes));
    }

    pub fn forget(&mut self, now: Timestamp, after: Duration) {
        self.families().into_iter().for_each(|family| family.forget(now, after));
    }

    pub fn release(&mut self, now: Moment, hold: Duration) {
        self.families().into_iter().for_each(|family| family.release(now, hold));
    }
}

fn milliseconds(elapsed: Duration) -> u64 {
    u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX)
}

fn add_time(
    counters: &mut Counters<(GpuKind, State), u64>,
    gauges: &BTreeMap<GpuKind, ByState>,
    states: &[State],
    elapsed: Duration,
) {
    for (kind, counts) in gauges {
        for &state in states {
            grow(
                counters.total_mut((kind.clone(), state)),
                counts[state].saturating_mul(milliseconds(elapsed)),
            );
        }
    }
}
