//! Checks a row's Start, End and Elapsed against each other, and decides how long its run was.

use jiff::Timestamp;

use super::merge::Flags;
use super::row::Row;
use crate::model::Affects;
use crate::scheduler::slurm::run::seconds_between;
use crate::scheduler::{BadRecord, RecordResult, check_times, distrust_times};

const HOUR: u64 = 3600;

/// The times of a run that has started, as its row has them.
pub struct WrittenTimes {
    pub start: Timestamp,
    pub end: Option<Timestamp>,
    /// In seconds. It leaves out suspension.
    pub elapsed: Option<u64>,
    pub suspended: Option<u64>,
    /// The times have no offset from UTC.
    pub are_local: bool,
}

/// How long a run held its GPUs, which a suspended job keeps.
pub fn held(elapsed: Option<u64>, suspended: Option<u64>) -> Option<u64> {
    elapsed.map(|elapsed| elapsed.saturating_add(suspended.unwrap_or(0)))
}

impl WrittenTimes {
    pub fn check(&self, row: &mut Row, now: Timestamp) -> RecordResult {
        // After a resize, Start and Elapsed may be those of the whole job.
        let before_resize = seconds_between(self.start, row.run.start.unwrap_or(self.start));
        let [elapsed, held] = [self.elapsed, held(self.elapsed, self.suspended)]
            .map(|seconds| seconds.map(|seconds| seconds.saturating_sub(before_resize)));
        match self.end {
            Some(end) => self.check_ended(row, end, elapsed, held, now),
            None => self.check_running(row, held, now)?,
        }
        Ok(())
    }

    fn check_running(&self, row: &mut Row, held: Option<u64>, now: Timestamp) -> RecordResult {
        let run = &mut row.run;
        run.seconds = held.or((!run.uses_gpus()).then_some(0)).ok_or_else(|| {
            BadRecord::new(format!(
                "job {} was still running, and the file does not say for how long; add Elapsed to sacct's --format",
                run.full_id()
            ))
        })?;
        check_times(run, held, now);
        if row.flags.contains(Flags::SUSPENDED) && self.suspended.is_none() {
            let effect = "Some jobs were suspended when the file was saved, and that time is missing.";
            row.run.doubt(Affects::GpuTime, "suspended", effect, "Add Suspended to sacct's --format.");
        }
        Ok(())
    }

    fn check_ended(
        &self,
        row: &mut Row,
        end: Timestamp,
        elapsed: Option<u64>,
        held: Option<u64>,
        now: Timestamp,
    ) {
        let span = end.as_second() - row.run.start.unwrap_or(self.start).as_second();
        let difference = held.map(|held| span.saturating_sub_unsigned(held).unsigned_abs());
        // A spreadsheet may write 00 for the seconds that it has dropped.
        let are_whole_minutes = self.start.as_second() % 60 == 0 && end.as_second() % 60 == 0;
        if are_whole_minutes && matches!(difference, Some(1..60)) {
            row.flags |= Flags::LACKS_SECONDS;
        }
        let lacks_seconds = row.flags.contains(Flags::LACKS_SECONDS);
        match difference {
            _ if end < self.start && elapsed.unwrap_or(0) == 0 => return row.starts_after_window = true,
            Some(HOUR) if self.are_local => {
                (row.run.seconds, row.is_from_another_zone) = (held.unwrap_or(0), true);
                let effect =
                    "Some times seem to be from another time zone, so runs may be in the wrong period.";
                return row.run.doubt(
                    Affects::Split,
                    "time_zone",
                    effect,
                    "Set TZ to the zone in which the file was saved.",
                );
            }
            Some(..60) if lacks_seconds => row.run.seconds = held.unwrap_or(0),
            Some(60..) if self.suspended.is_some() && Some(row.run.seconds) > held => {
                row.window_end = None;
                return distrust_times(&mut row.run, held, now);
            }
            _ if lacks_seconds => row.doubt_seconds(Affects::GpuTime),
            Some(60..) if Some(row.run.seconds) > held && end <= now => {
                let effect = "Some runs lasted longer than their Elapsed. The rest is taken for suspension, and counts.";
                row.run.doubt(
                    Affects::Nothing,
                    "suspended",
                    effect,
                    "To have that checked, add Suspended to sacct's --format.",
                );
            }
            _ => {}
        }
        // The End of a run that is not over is checked too.
        let is_over = row.run.end.replace(end).is_some();
        check_times(&mut row.run, elapsed, now);
        row.window_end = row.run.end.take_if(|_| !is_over);
    }
}
