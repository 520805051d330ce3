//! One row of a saved `sacct` file.

use std::borrow::Cow;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::header::Header;
use crate::model::{Run, TypeNames};
use crate::scheduler::BadRecord;
use crate::scheduler::slurm::run::RunRow;
use crate::scheduler::slurm::text::values;

/// The year 2001. A smaller number is a date such as `20260302`.
const EARLIEST_SECOND: i64 = 1_000_000_000;
const YEAR: SignedDuration = SignedDuration::from_hours(366 * 24);

pub struct RowReader {
    pub names: TypeNames,
    pub zone: TimeZone,
    pub now: Timestamp,
}

#[derive(PartialEq)]
pub struct Row {
    pub run: Run,
    /// The row's local times are an hour off its `Elapsed`, as when only one of two zones has changed to summer time.
    pub is_from_another_zone: bool,
}

impl RowReader {
    /// The earlier and later meaning of a time.
    /// They differ for a local time in the hour repeated when summer time ends.
    fn times(&self, text: &str) -> Result<Option<[Timestamp; 2]>, BadRecord> {
        let local = |time: DateTime| {
            let ambiguous = self.zone.to_ambiguous_timestamp(time);
            Some([ambiguous.earlier().ok()?, ambiguous.later().ok()?])
        };
        let with_offset = text.parse().ok().map(|time| [time; 2]);
        let both = with_offset.or_else(|| text.contains(':').then(|| text.parse().ok().and_then(local))?);
        let is_likely =
            |time: Timestamp| time.as_second() >= EARLIEST_SECOND && time.duration_since(self.now) < YEAR;
        match both.ok_or_else(|| values::time(text)) {
            Ok(both) => Ok(Some(both)),
            Err(Ok(time)) if time.is_none_or(is_likely) => Ok(time.map(|time| [time; 2])),
            Err(_) => Err(BadRecord::new(format!(
                "{}; write it as 2026-03-01T14:00:00, with SLURM_TIME_FORMAT unset",
                BadRecord::field("a time", text)
            ))),
        }
    }

    /// Reads a row. `None` for a job step, whose GPUs are counted with its job.
    pub fn read(&self, header: &Header, fields: &[Cow<'_, str>]) -> Result<Option<Row>, BadRecord> {
        let field = |name: &str| header.position(name).map(|index| &*fields[index]);
        let text = |name: &str| field(name).unwrap_or_default();
        let id = field("JobID").filter(|id| !id.contains('+')).or(field("JobIDRaw")).unwrap_or(text("JobID"));
        let (job, step) = id.split_once('.').filter(|_| !id.contains('[')).unzip();
        let is_id =
            job.unwrap_or(id).chars().all(|letter| letter.is_ascii_digit() || "_+[]-,:%.".contains(letter));
        if !is_id || !id.starts_with(|letter: char| letter.is_ascii_digit()) {
            return Err(BadRecord::field("the job's id", id));
        }
        if !text("State").starts_with(|letter: char| letter.is_ascii_alphabetic()) {
            return Err(BadRecord::field("the state", text("State")));
        }
        let (mut start, mut end) = (self.times(text("Start"))?, self.times(text("End"))?);
        if step.is_some() {
            return Ok(None);
        }
        let elapsed = field("ElapsedRaw").or(field("Elapsed")).and_then(values::seconds);
        let held = elapsed
            .map(|elapsed| elapsed.saturating_add(field("Suspended").and_then(values::seconds).unwrap_or(0)));
        if let (Some(starts), Some(ends)) = (start, end) {
            let readings = starts.into_iter().flat_map(|start| ends.map(|end| (start, end)));
            let misfit = |(start, end): &(Timestamp, Timestamp)| {
                (
                    end < start,
                    (end.as_second() - start.as_second()).unsigned_abs().abs_diff(held.unwrap_or(0)),
                )
            };
            (start, end) = readings.min_by_key(misfit).map(|(start, end)| ([start; 2], [end; 2])).unzip();
        }
        let earlier = |both: Option<[Timestamp; 2]>| both.map(|[earlier, _]| earlier);
        let row = RunRow {
            index: 0,
            id,
            user: text("User"),
            account: text("Account"),
            partition: text("Partition"),
            qos: text("QOS"),
            reservation: text("Reservation"),
            state: text("State"),
            reason: text("Reason"),
            submit: earlier(self.times(text("Submit"))?),
            eligible: earlier(self.times(text("Eligible"))?),
            start: earlier(start),
            end: earlier(end),
            node_list: text("NodeList"),
            allocated_tres: text("AllocTRES"),
            requested_tres: text("ReqTRES"),
        };

        let mut run = row.to_run(&self.names, self.now, true)?;
        let span = row.start.zip(row.end).map(|(start, end)| i128::from(end.as_second() - start.as_second()));
        let is_local = text("Start").parse::<Timestamp>().is_err() && text("Start").contains(':');
        let is_from_another_zone =
            is_local && span.zip(held).is_some_and(|(span, held)| span.abs_diff(held.into()) == 3600);
        if run.start.is_some() && (is_from_another_zone || run.end.is_none()) {
            let unknown = || {
                BadRecord::new(format!(
                    "job {id} was still running, and the file does not say for how long; add Elapsed to sacct's --format"
                ))
            };
            run.seconds = held.or((!run.uses_gpus()).then_some(0)).ok_or_else(unknown)?;
        }
        Ok(Some(Row { run, is_from_another_zone }))
    }
}
