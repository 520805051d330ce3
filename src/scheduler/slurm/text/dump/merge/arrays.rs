//! The rows such as `300_[4-9]`, for the tasks of an array that have not started.
//!
//! Slurm has one such record for an array. A task leaves it when it starts, and the record ends as the last task.

use std::cmp::Reverse;

use super::record::{Flags, Record};
use crate::model::TaskIds;

pub struct TaskList {
    pub record: Record,
    ids: TaskIds,
    /// `sacct` has cut the list short.
    is_cut: bool,
    /// The last moment of the file that has this list, if the tasks still waited then.
    listed_until: Option<u32>,
    /// The tasks that have no row of their own.
    pub left: u64,
}

impl TaskList {
    pub fn new(record: Record, ids: TaskIds, is_cut: bool) -> Self {
        Self { record, left: ids.count(), ids, is_cut, listed_until: None }
    }

    fn is_of_array(&self, record: &Record) -> bool {
        self.record.has_same_owner(record) && self.record.has_same_submit(record) != Some(false)
    }

    fn is_same_record(&self, other: &Self) -> bool {
        let has_first = |a: &Self, b: &Self| b.ids.iter().next().is_some_and(|task| a.ids.contains(task));
        self.record.job == other.record.job
            && self.is_of_array(&other.record)
            && (has_first(self, other) || has_first(other, self))
    }
}

/// Keeps the latest list of each array, without the tasks that `runs` has. `runs` is sorted by id.
pub fn merge(lists: &mut Vec<TaskList>, runs: &mut [Record], last_of: impl Fn(&Record) -> u32) {
    for list in &mut *lists {
        list.listed_until = list.record.is_waiting().then(|| last_of(&list.record));
        list.record.end = list.listed_until.unwrap_or(list.record.end);
    }
    lists.sort_by_key(|TaskList { record, is_cut, left, .. }| {
        (record.job, record.cluster, record.is_waiting(), *is_cut, *left, Reverse(record.end))
    });
    lists.dedup_by(|earlier, latest| {
        let is_same = latest.is_same_record(earlier);
        if is_same && latest.record.is_waiting() {
            latest.record.end = latest.record.end.max(earlier.record.end);
        }
        is_same
    });
    for list in lists {
        let job = list.record.job;
        let (first, end) =
            (runs.partition_point(|run| run.job < job), runs.partition_point(|run| run.job <= job));
        let mut previous = None;
        for run in &mut runs[first..end] {
            match run.task() {
                // A requeued task has a later submission.
                Some(task) if run.has_same_owner(&list.record) && run.time() >= list.record.submit => {
                    let is_listed = previous.replace(task) != Some(task) && list.ids.contains(task.into());
                    list.left = list.left.saturating_sub(is_listed.into());
                }
                None if run.is(Flags::RAW_ID) && list.is_of_array(run) => follow_raw_record(list, run),
                _ => {}
            }
        }
    }
}

/// Takes the state of an array's own record, as a file with only `JobIDRaw` shows it.
fn follow_raw_record(list: &mut TaskList, raw: &mut Record) {
    if raw.start > 0 {
        list.left = 0;
        return;
    }
    raw.flags |= Flags::MERGED_AWAY;
    let record = &mut list.record;
    if (raw.outcome.is_some(), raw.end) > (record.outcome.is_some(), record.end) {
        (record.outcome, record.end) = (raw.outcome, raw.end);
        record.flags |= Flags::CHANGED;
    }
}

/// Takes out the tasks that only a later file with `JobIDRaw` shows. Those have the array's submission.
pub fn subtract_raw_tasks(lists: &mut [TaskList], runs: &mut [Record]) {
    runs.sort_unstable_by_key(|run| run.submit);
    for list in lists.iter_mut().filter(|list| list.record.is(Flags::HAS_SUBMIT)) {
        let first = runs.partition_point(|run| run.submit < list.record.submit);
        let tasks = runs[first..].iter().take_while(|run| run.submit == list.record.submit).filter(|run| {
            run.is(Flags::RAW_ID)
                && list.is_of_array(run)
                && list.listed_until.is_some_and(|until| run.end >= until)
        });
        list.left = list.left.saturating_sub(tasks.count() as u64);
    }
}
