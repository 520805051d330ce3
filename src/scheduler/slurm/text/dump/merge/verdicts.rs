//! Which row stands for each run, what other rows add to it, and what stays in doubt.

use std::sync::Arc;

use compact_str::ToCompactString;
use fixedbitset::FixedBitSet;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::arrays::TaskList;
use super::record::{Cut, Flags, Record};
use super::sections::Section;
use crate::model::{Affects, Doubt, Run};
use crate::scheduler::distrust_times;
use crate::scheduler::slurm::run::second;
use crate::scheduler::slurm::text::dump::row::Row;

const SAVE_AGAIN: &str = "Save the files with the columns Cluster, JobID and Submit, in one time zone.";

pub struct Verdicts {
    kept: FixedBitSet,
    /// The runs that are not simply their row, by the row's number.
    special: Vec<Record>,
    tasks_left: foldhash::HashMap<u32, u64>,
    sections: Vec<Section>,
    /// A moment in the latest window. A run that was not over before it should be in that window too.
    latest_window: u32,
    has_several_clusters: bool,
    zone: TimeZone,
}

fn timestamp(second: u32) -> Timestamp {
    Timestamp::from_second(second.into()).unwrap_or_default()
}

impl Verdicts {
    pub(super) fn new(
        rows: u32,
        mut runs: Vec<Record>,
        mut task_lists: Vec<TaskList>,
        sections: Vec<Section>,
        has_several_clusters: bool,
        zone: TimeZone,
    ) -> Self {
        task_lists.retain(|list| list.left > 0);
        runs.extend(task_lists.iter().map(|list| list.record));
        let mut kept = FixedBitSet::with_capacity(rows as usize + 1);
        kept.extend(runs.iter().map(|run| run.row as usize));
        runs.retain(|run| {
            run.flags.intersects(Flags::CHANGED | Flags::MAY_BE_REPEATED)
                || run.outcome.is_none()
                || run.start == 0 && run.is(Flags::RAW_ID)
                || run.start_cut.max(run.end_cut) == Cut::Likely
        });
        runs.shrink_to_fit();
        runs.sort_unstable_by_key(|run| run.row);
        Self {
            kept,
            special: runs,
            tasks_left: task_lists.iter().map(|list| (list.record.row, list.left)).collect(),
            latest_window: sections.iter().filter_map(|section| section.first_end).max().unwrap_or(0),
            sections,
            has_several_clusters,
            zone,
        }
    }

    /// The run of the row with this number, unless another row stands for it.
    pub fn apply(&self, number: u32, mut row: Row, now: Timestamp) -> Option<Run> {
        if !self.kept.contains(number as usize) {
            return None;
        }
        row.run.has_other_clusters = self.has_several_clusters;
        if let Some(&left) = self.tasks_left.get(&number) {
            row.keep_tasks(left);
        }
        let Ok(at) = self.special.binary_search_by_key(&number, |record| record.row) else {
            return Some(row.run);
        };
        let (record, mut run) = (&self.special[at], row.run);
        let last = self.sections[record.section as usize].last;
        let mut goes_on_after = (record.start > 0
            && (record.outcome.is_none() || record.end_cut == Cut::Likely))
            .then(|| timestamp(if record.is(Flags::FALSE_END) { record.end } else { last }));
        if row.starts_after_window && second(run.end.or(row.window_end)) == last {
            goes_on_after = run.start.take();
            (run.end, run.outcome) = (None, None);
        } else if row.starts_after_window {
            run.end = run.end.or(row.window_end);
            distrust_times(&mut run, None, now);
        } else if record.is(Flags::CHANGED) {
            change(&mut run, record);
        }
        run.continuation |= record.start_cut == Cut::Likely;
        if run.uses_gpus() {
            let doubts = self.doubts(&run, record, goes_on_after);
            run.doubts.extend(doubts.into_iter().flatten());
        }
        Some(run)
    }

    fn doubts(
        &self,
        run: &Run,
        record: &Record,
        goes_on_after: Option<Timestamp>,
    ) -> [Option<Arc<Doubt>>; 5] {
        let local =
            |time: Timestamp| time.to_zoned_datetime(self.zone.clone()).strftime("%F %T %Z").to_string();
        let unfinished = goes_on_after.map(|time| {
            let effect = format!(
                "Some jobs were still running at {}, where their records end, so their later time is missing.",
                local(time)
            );
            let remedy = "Add a file that was saved later, or give an --until that is no later than that.";
            Doubt::of_records(Affects::GpuTimeAfter(time), "unfinished", &effect, remedy)
        });
        let is_lost = record.is_waiting() && (1..self.latest_window).contains(&second(run.eligible));
        let lost = (is_lost && record.end < self.latest_window).then(|| {
            let time = timestamp(record.end);
            let effect = format!(
                "Some jobs were waiting at {}, and the later files do not have them. They count as waiting on.",
                local(time)
            );
            let remedy = "Save the files for windows with no time between them, and with the same options.";
            Doubt::of_records(Affects::WaitAfter(time), "unfinished", &effect, remedy)
        });
        let cut = (record.start_cut == Cut::Likely).then(|| {
            let time = timestamp(record.start);
            let effect = format!(
                "`sacct -T` seems to have cut the start of some runs to {}, so their waits are left out.",
                local(time)
            );
            let remedy = "Add the file for the time before, or save the file without -T.";
            Doubt::of_records(Affects::StartBefore(time), "truncated", &effect, remedy)
        });
        let repeated = record.is(Flags::MAY_BE_REPEATED).then(|| {
            let effect = "Some runs may be counted twice, as their records disagree.";
            Doubt::of_records(Affects::GpuTime, "repeated", effect, SAVE_AGAIN)
        });
        let array = (run.start.is_none() && record.is(Flags::RAW_ID)).then(|| {
            let affects = if record.is(Flags::LIKELY_ARRAY) { Affects::Waits } else { Affects::Nothing };
            let effect = match affects {
                Affects::Waits => "JobIDRaw does not tell how many tasks of some arrays waited, so each counts as one.",
                _ => "JobIDRaw does not tell an array that never started from a job, so each counts as one job.",
            };
            Doubt::of_records(affects, "array_tasks", effect, "Save the file with the column JobID.")
        });
        [unfinished, lost, cut, repeated, array]
    }
}

/// Gives a row's run the id and the times that other rows have shown.
fn change(run: &mut Run, record: &Record) {
    if let Some(task) = record.task().filter(|_| !record.is(Flags::COMPONENT)) {
        (run.job_id, run.task) = (record.job.to_compact_string(), Some(task.into()));
    }
    if record.start > 0 {
        run.seconds += u64::from(second(run.start).saturating_sub(record.start));
        (run.start, run.continuation) = (Some(timestamp(record.start)), record.is(Flags::CONTINUATION));
    } else if record.outcome.is_some() {
        (run.end, run.outcome) = (Some(timestamp(record.end)), record.outcome);
    }
}
