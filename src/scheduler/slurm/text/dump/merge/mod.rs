//! Makes one run of the rows that several files have of it, whatever their order.
//!
//! A run belongs to a cluster, a job and a submission, and covers a stretch of time. The first reading of the files
//! fills a `Survey` with a small record of each row. That gives the `Verdicts`, which the second reading applies.

mod arrays;
mod raw_ids;
mod record;
mod sections;
mod verdicts;

use jiff::tz::TimeZone;

use super::row::Row;
use crate::model::{Name, Outcome};
use arrays::TaskList;
pub use record::Flags;
use record::Record;
use sections::Section;
pub use verdicts::Verdicts;

/// The rows of a run are close together once sorted. This bounds the work on a job with very many runs.
const RUNS_COMPARED: usize = 64;

/// Two time zones differ by a multiple of this, and by no more than `WIDEST_ZONE_SHIFT`.
const ZONE_STEP: u32 = 15 * 60;
const WIDEST_ZONE_SHIFT: u32 = 26 * 3600;

#[derive(Default)]
pub struct Survey {
    pub rows: u32,
    records: Vec<Record>,
    task_lists: Vec<TaskList>,
    sections: Vec<Section>,
    clusters: foldhash::HashMap<Name, u8>,
}

impl Survey {
    /// To be called for each header. Those that a `Record` cannot number continue the last section.
    pub fn begin_section(&mut self) {
        self.sections.extend((self.sections.len() <= u16::MAX.into()).then(Section::default));
    }

    pub fn add(&mut self, row: &Row) {
        let next = u8::try_from(self.clusters.len() + 1).unwrap_or(u8::MAX);
        let cluster =
            row.run.cluster.as_ref().map_or(0, |name| *self.clusters.entry(name.clone()).or_insert(next));
        let record = Record::new(row, self.rows, self.sections.len().saturating_sub(1) as u16, cluster);
        self.rows = self.rows.saturating_add(1);
        if let Some(section) = self.sections.last_mut() {
            section.add(&record);
            section.is_truncated |= row.window_end.is_some() || row.starts_after_window;
        }
        match &row.tasks {
            Some(tasks) if record.start == 0 => {
                self.task_lists.push(TaskList::new(record, tasks.ids.clone(), row.has_cut_list))
            }
            _ => self.records.push(record),
        }
    }

    pub fn settle(self, zone: &TimeZone) -> Verdicts {
        let Self { rows, records: mut runs, mut task_lists, sections, clusters } = self;
        for records in runs.chunk_by_mut(|a, b| a.section == b.section) {
            sections[records[0].section as usize].mark_cuts(records, zone);
        }
        runs.sort_unstable_by_key(|record| (record.id(), record.time(), record.start, record.row));
        runs.chunk_by_mut(|a, b| a.id() == b.id()).for_each(merge_job);
        runs.retain(|run| !run.is(Flags::MERGED_AWAY));
        arrays::merge(&mut task_lists, &mut runs, |record| sections[record.section as usize].last);
        runs.retain(|run| !run.is(Flags::MERGED_AWAY));
        if runs.iter().any(|run| run.is(Flags::RAW_ID)) {
            raw_ids::merge(&mut runs);
            arrays::subtract_raw_tasks(&mut task_lists, &mut runs);
        }
        Verdicts::new(rows, runs, task_lists, sections, clusters.len() > 1, zone.clone())
    }
}

/// Merges the records of one job or task, which are sorted by time.
fn merge_job(records: &mut [Record]) {
    if records.iter().any(|record| record.is(Flags::LIKE_STEP)) {
        let jobs = records.iter().filter(|record| !record.is(Flags::LIKE_STEP));
        let with_job = foldhash::HashSet::from_iter(jobs.map(|job| job.section));
        let is_step =
            |record: &&mut Record| record.is(Flags::LIKE_STEP) && with_job.contains(&record.section);
        records.iter_mut().filter(is_step).for_each(|step| step.flags |= Flags::MERGED_AWAY);
    }
    let mut runs = 0;
    for at in 0..records.len() {
        let mut record = records[at];
        if record.is(Flags::MERGED_AWAY) {
            continue;
        }
        records[at].flags |= Flags::MERGED_AWAY;
        let recent = &mut records[runs - RUNS_COMPARED.min(runs)..runs];
        if let Some(run) = recent.iter_mut().rfind(|run| run.is_same_run(&record)) {
            *run = run.merged(&record);
        } else {
            record.flags.set(Flags::MAY_BE_REPEATED, recent.iter().any(|run| may_repeat(run, &record)));
            records[runs] = record;
            runs += 1;
        }
    }
}

/// A job cannot run twice at once. Nor does it end for good twice, so a shifted copy is from another time zone.
fn may_repeat(earlier: &Record, later: &Record) -> bool {
    let is_final = |outcome| {
        !matches!(outcome, Outcome::Requeued | Outcome::Preempted | Outcome::NodeFailure | Outcome::Other)
    };
    let shift = later.start.wrapping_sub(earlier.start);
    let is_shifted = earlier.start > 0
        && earlier.section != later.section
        && earlier.outcome.is_some_and(is_final)
        && later.end.wrapping_sub(earlier.end) == shift
        && shift.is_multiple_of(ZONE_STEP)
        && shift <= WIDEST_ZONE_SHIFT;
    earlier.has_same_owner(later) && (earlier.overlaps(later) || is_shifted)
}
