//! Runs that were seen suspended.
//!
//! If such a run is cancelled or requeued, Slurm records the moment of its suspension as its end. The watermark may
//! have passed that long ago, so the run is looked up by its job's id.

use compact_str::format_compact;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::job::JobRow;
use super::syntax::given;
use crate::model::{Name, Outcome, Run};

/// How long a counted run is remembered, so that an older listing of the queue cannot have it counted again.
const REMEMBER_COUNTED_FOR: SignedDuration = SignedDuration::from_hours(1);
/// The most jobs looked up at once, to keep the command line or URL short. In a poll, the rest wait for the next.
pub const MAX_LOOKED_UP: usize = 200;

/// This is saved in the state file, so every later version has to read it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SuspendedRun {
    job: Name,
    start: Timestamp,
    /// When the run was first seen suspended. A run of the same job that started later is a different run.
    seen: Timestamp,
    counted: Option<Timestamp>,
}

impl SuspendedRun {
    pub fn of(row: &JobRow<'_>, now: impl FnOnce() -> Timestamp) -> Option<Self> {
        let start = row.start.filter(|_| row.state == "SUSPENDED")?;
        let job = given(row.array_tasks).map_or(row.id.into(), |task| format_compact!("{}_{task}", row.id));
        Some(Self { job, start, seen: now().max(start), counted: None })
    }

    fn is(&self, other: &Self) -> bool {
        (&self.job, self.start) == (&other.job, other.start)
    }

    fn is_recorded_by(&self, run: &Run) -> bool {
        run.start.is_some_and(|start| (self.start..=self.seen).contains(&start)) && run.full_id() == self.job
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SuspendedRuns(Vec<SuspendedRun>);

impl SuspendedRuns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the runs that the queue lists as suspended, and gives the jobs that have left that list uncounted.
    pub fn update(&mut self, listed: &[SuspendedRun], now: Timestamp) -> Vec<Name> {
        self.0.retain(|run| run.counted.is_none_or(|at| now.duration_since(at) < REMEMBER_COUNTED_FOR));
        let gone =
            self.0.iter().filter(|run| run.counted.is_none() && !listed.iter().any(|other| run.is(other)));
        let gone = gone.take(MAX_LOOKED_UP).map(|run| run.job.clone()).collect();
        let new: Vec<_> =
            listed.iter().filter(|run| !self.0.iter().any(|other| run.is(other))).cloned().collect();
        self.0.extend(new);
        gone
    }

    /// Marks a run as counted by the ordinary reading of the watermark's window.
    pub fn note_counted(&mut self, counted: &Run, now: Timestamp) {
        // Ignore the part of a run before a resize, which has the same start.
        let is_last_part = counted.outcome != Some(Outcome::Other);
        self.0
            .iter_mut()
            .filter(|run| is_last_part && run.is_recorded_by(counted))
            .for_each(|run| run.counted = Some(now));
    }

    /// Gives the runs of `jobs` that the watermark missed, as they ended before `passed`. `records` are the jobs'
    /// accounting records, each with whether it is still suspended.
    pub fn settle(
        &mut self,
        jobs: &[Name],
        records: &[(Run, bool)],
        passed: Timestamp,
        now: Timestamp,
    ) -> Vec<Run> {
        let mut missed = Vec::new();
        self.0.retain_mut(|run| {
            if run.counted.is_some() || !jobs.contains(&run.job) {
                return true;
            }
            let own = records.iter().filter(|(record, _)| run.is_recorded_by(record));
            match own.max_by_key(|(record, _)| record.start) {
                Some((record, _)) if record.end.is_some_and(|end| end < passed) => {
                    missed.push(record.clone());
                    run.counted = Some(now);
                    true
                }
                // Forget a run that has been resumed, as Slurm will record its true end.
                found => found.is_some_and(|(record, is_suspended)| *is_suspended || record.end.is_some()),
            }
        });
        missed
    }
}
