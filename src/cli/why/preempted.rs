//! Whether a job was preempted. The queue forgets that when the job is requeued, so the accounting is asked.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::JobId;
use crate::ledger::Wait;
use crate::model::{Name, Outcome, Run};
use crate::scheduler::History;

pub struct Preempted {
    /// The job's id or, of an array, the task's.
    pub id: Name,
    pub time: Timestamp,
}

/// The latest preemption that was the end of a last run. `waits` are the job's waiting parts; if there are any, only
/// their tasks count. The answer is an extra, so accounting that cannot be read gives `None`.
pub fn find(history: &dyn History, job: &JobId, waits: &[&Wait<'_>]) -> Option<Preempted> {
    let runs = history.runs_of(&job.id);
    let mut runs =
        runs.inspect_err(|error| tracing::debug!("the job's earlier runs are not known: {error}")).ok()?;
    // Job ids are used again in time, so a run of another user is of another job.
    let waits_again = |run: &Run| {
        let has_task = |wait: &Wait<'_>| {
            run.task.is_none_or(|task| wait.tasks.as_ref().is_some_and(|ids| ids.contains(task)))
        };
        run.end.is_some() && waits.iter().any(|wait| wait.job.user == run.user && has_task(wait))
    };
    runs.retain(|run| job.names_run(run) && (waits.is_empty() || waits_again(run)));
    runs.sort_by_key(|run| run.submit);
    let last_of_each_task: BTreeMap<_, _> = runs.iter().map(|run| (run.task, run)).collect();
    let preempted = last_of_each_task.into_values().filter(|run| run.outcome == Some(Outcome::Preempted));
    let run = preempted.max_by_key(|run| run.end)?;
    Some(Preempted { id: run.full_id(), time: run.end? })
}
