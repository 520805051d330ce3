//! What the log has said of the runs that have not ended, and whether it has said all.
//!
//! These types are saved with the cursor, so fields may only be added.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::Name;

const DAY: i64 = 86_400;
/// Every time zone is a multiple of this from UTC.
const ZONE_STEP: i64 = 900;
/// How long after an event its record may be written.
const DELAY: i64 = 60;
/// How long a run, and a job that waits to run again, are remembered without a further record.
const KEEP_RUNNING: i64 = 400 * DAY;
const KEEP_REQUEUED: i64 = 30 * DAY;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenRuns {
    /// By the job's id. Only runs with GPUs are kept.
    pub runs: BTreeMap<Name, OpenRun>,
    /// The server's local time less UTC, and when a record last showed it.
    offset: Option<(i64, i64)>,
    /// The local time of the last line.
    last_line: Option<i64>,
    /// The first start that was read, and the first since the last day without a log.
    first_start: Option<i64>,
    unbroken_since: Option<i64>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenRun {
    /// 0 if the `S` record was not read.
    pub start: i64,
    /// When the job's last run was requeued.
    #[serde(skip_serializing_if = "is_default")]
    pub requeued: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub has_ended: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_deleted: bool,
    /// The run holds GPU nodes exclusively, and asks for no GPU.
    #[serde(skip_serializing_if = "is_default")]
    pub has_unasked_gpus: bool,
    /// A day of the run has no log. It may just have been a quiet one.
    #[serde(skip_serializing_if = "is_default")]
    pub may_lack_records: bool,
    /// Summer time began or ended around one of the `changes`.
    #[serde(skip_serializing_if = "is_default")]
    pub has_unsure_times: bool,
    /// The nodes before the first release.
    #[serde(skip_serializing_if = "is_default")]
    pub first_nodes: Option<Nodes>,
    /// Each with its time.
    #[serde(skip_serializing_if = "is_default")]
    pub changes: Vec<(i64, Change)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Nodes {
    pub exec_host: String,
    pub exec_vnode: String,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Suspended,
    Resumed,
    Nodes(Nodes),
}

/// Why no `S` record has been read for a run.
#[derive(PartialEq)]
pub enum NoStart {
    BeforeTheLogs,
    OnAMissingDay,
    /// The lines of that time were read.
    NeverWritten,
}

impl OpenRuns {
    pub fn note_line(&mut self, local_time: i64) {
        let last = self.last_line.replace(local_time).unwrap_or(local_time);
        if local_time < last {
            // The files overlap or are out of order, or summer time has ended.
            self.forget_what_was_read();
        } else if local_time / DAY > last / DAY + 1 {
            self.unbroken_since = None;
            self.runs.values_mut().for_each(|run| run.may_lack_records = true);
        }
    }

    pub fn forget_what_was_read(&mut self) {
        (self.first_start, self.unbroken_since) = (None, None);
    }

    /// Learns the server's zone from a line that has its time both as local time and as `second`.
    pub fn note_zone(&mut self, local_time: i64, second: i64) {
        let (difference, offset) =
            (local_time - second, (local_time - second + DELAY).div_euclid(ZONE_STEP) * ZONE_STEP);
        if (difference - offset).abs() > DELAY || offset.abs() > DAY {
            return;
        }
        if let Some((_, seen)) = self.offset.replace((offset, second)).filter(|&(last, _)| last != offset) {
            for run in self.runs.values_mut() {
                run.has_unsure_times |= run.changes.last().is_some_and(|&(time, _)| time > seen);
            }
        }
    }

    pub fn note_start(&mut self, second: i64) {
        self.first_start.get_or_insert(second);
        self.unbroken_since.get_or_insert(second);
    }

    pub fn why_no_start(&self, start: i64) -> NoStart {
        match (self.first_start, self.unbroken_since) {
            (_, Some(since)) if start > since => NoStart::NeverWritten,
            (Some(first), _) if start > first => NoStart::OnAMissingDay,
            _ => NoStart::BeforeTheLogs,
        }
    }

    /// Notes a change, whose record has only the local time.
    pub fn change(&mut self, id: &str, local_time: i64, change: Change) {
        let time = local_time.saturating_sub(self.offset.map_or(0, |(offset, _)| offset));
        let run = self.runs.entry(id.into()).or_default();
        run.has_unsure_times |= self.offset.is_none();
        // A file that is given twice repeats earlier changes.
        if run.changes.last().is_none_or(|&(last, _)| time >= last) {
            run.changes.push((time, change));
        }
    }

    pub fn forget_old_runs(&mut self) {
        let now = self.last_line.unwrap_or(0);
        self.runs.retain(|_, run| {
            let last = run.changes.last().map_or(run.start, |&(time, _)| time).max(run.requeued.unwrap_or(0));
            now.saturating_sub(last) < if run.has_ended { KEEP_REQUEUED } else { KEEP_RUNNING }
        });
    }
}
