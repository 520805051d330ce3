//! One row of a saved `sacct` file.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::header::Header;
use super::merge::Flags;
use super::times::{WrittenTimes, held};
use crate::model::{Affects, Name, Run, TypeNames};
use crate::scheduler::slurm::run::RunRow;
use crate::scheduler::slurm::steps::StepRow;
use crate::scheduler::slurm::syntax::given;
use crate::scheduler::slurm::syntax::ranges::Tasks;
use crate::scheduler::slurm::text::values;
use crate::scheduler::{BadRecord, check_times};

/// The year 2001. A smaller number is a date such as `20260302`.
const EARLIEST_SECOND: i64 = 1_000_000_000;
const YEAR: SignedDuration = SignedDuration::from_hours(366 * 24);

/// `sacct` leaves these empty for a step.
const JOB_COLUMNS: [&str; 4] = ["User", "Partition", "QOS", "ReqTRES"];

pub struct RowReader {
    pub names: TypeNames,
    pub zone: TimeZone,
    pub now: Timestamp,
    pub reads_samples: bool,
}

#[derive(PartialEq)]
pub struct Line {
    /// `None` for a step, whose GPUs are counted with its job.
    pub row: Option<Row>,
    /// Only with `reads_samples`.
    pub step: Option<StepRow>,
}

#[derive(PartialEq)]
pub struct Row {
    /// A hash of the cluster and of the job's id as the file writes it. Only with `reads_samples`.
    pub job_key: Option<u64>,
    pub run: Run,
    /// The row's local times are an hour off its `Elapsed`, as when only one of two zones has changed to summer time.
    pub is_from_another_zone: bool,
    /// The End that `sacct -T` gives a run that is not over.
    pub window_end: Option<Timestamp>,
    /// The start is after the End and no time has elapsed, as `sacct -T` shows a job that started after its window.
    pub starts_after_window: bool,
    /// The tasks of an array that the row stands for.
    pub tasks: Option<Tasks>,
    /// `sacct` has cut the list of tasks short, so `tasks` has only the first.
    pub has_cut_list: bool,
    /// The job and offset of `22+1`, whose run goes by its raw id if the file has that.
    pub component: Option<(Name, u64)>,
    pub has_partitions: bool,
    pub flags: Flags,
}

impl Row {
    pub fn doubt_seconds(&mut self, affects: Affects) {
        let effect = match affects {
            Affects::Waits => "Some times have no seconds, so waits may be up to a minute off.",
            Affects::Split => {
                "Some times have no seconds, so up to a minute of a run may be in the wrong period."
            }
            _ => "Some times have no seconds, so runs may be up to a minute off.",
        };
        let remedy =
            "Save the file with Elapsed and with SLURM_TIME_FORMAT unset, and not through a spreadsheet.";
        self.run.doubt(affects, "seconds", effect, remedy);
    }

    /// Lets the row stand for only this many of its tasks.
    pub fn keep_tasks(&mut self, count: u64) {
        let (run, throttle) = (&mut self.run, self.tasks.as_ref().and_then(|tasks| tasks.throttle));
        let (before, at_once) = (run.tasks(), count.min(throttle.unwrap_or(u64::MAX)));
        let wanted = run.wanted.iter_mut().flat_map(|wanted| &mut wanted.gpus);
        run.gpus.iter_mut().chain(wanted).for_each(|gpus| gpus.count = gpus.count / before * at_once);
        run.waiting_tasks = Some(at_once);
    }
}

impl RowReader {
    /// The earlier and later meaning of a time.
    /// They differ for a local time in the hour repeated when summer time ends.
    fn times(&self, text: &str) -> Result<Option<[Timestamp; 2]>, BadRecord> {
        let local = |time: DateTime| {
            let ambiguous = self.zone.to_ambiguous_timestamp(time);
            Some([ambiguous.earlier().ok()?, ambiguous.later().ok()?])
        };
        let with_offset = || has_offset(text).then(|| text.parse().ok().map(|time| [time; 2]))?;
        let both =
            text.contains(':').then(|| with_offset().or_else(|| text.parse().ok().and_then(local))).flatten();
        let is_likely =
            |time: Timestamp| time.as_second() >= EARLIEST_SECOND && time.duration_since(self.now) < YEAR;
        match both.ok_or_else(|| values::time(text)) {
            Ok(both) if both[0].as_second() >= EARLIEST_SECOND => Ok(Some(both)),
            Err(Ok(time)) if time.is_none_or(is_likely) => Ok(time.map(|time| [time; 2])),
            _ => Err(BadRecord::new(format!(
                "{}; write it as 2026-03-01T14:00:00, with SLURM_TIME_FORMAT unset",
                BadRecord::field("a time", text)
            ))),
        }
    }

    pub fn read(&self, header: &Header, fields: &[Cow<'_, str>]) -> Result<Line, BadRecord> {
        let field = |name: &str| header.position(name).map(|index| &*fields[index]);
        let text = |name: &str| field(name).unwrap_or_default();
        let id = field("JobID").filter(|id| !id.contains('+')).or(field("JobIDRaw")).unwrap_or(text("JobID"));
        let (job, step) = id.split_once(['.', ',']).filter(|_| !id.contains('[')).unzip();
        let is_id =
            job.unwrap_or(id).chars().all(|letter| letter.is_ascii_digit() || "_+[]-,:%.".contains(letter));
        if !is_id || !id.starts_with(|letter: char| letter.is_ascii_digit()) {
            return Err(BadRecord::field("the job's id", id));
        }
        if !text("State").starts_with(|letter: char| letter.is_ascii_alphabetic()) {
            return Err(BadRecord::field("the state", text("State")));
        }
        let (mut start, mut end) = (self.times(text("Start"))?, self.times(text("End"))?);
        let job_key = self.reads_samples.then(|| {
            FixedState::default().hash_one((job.unwrap_or(id), Name::from(text("Cluster")).to_lowercase()))
        });
        let saved_step = job_key.and_then(|job| {
            let total = field("TRESUsageInTot");
            let usage = total.or_else(|| field("TRESUsageInMax")).unwrap_or_default();
            // Only a step has usage, so this also finds the step `9.0` that a spreadsheet has saved as `9`.
            let id = step.or((!usage.is_empty()).then_some("0"))?.into();
            let (start, end) = (start.map(|[earlier, _]| earlier), end.map(|[_, later]| later));
            let (node_list, usage) = (text("NodeList").into(), usage.into());
            Some(StepRow { job, id, start, end, node_list, usage, is_total: total.is_some() })
        });
        if step.is_some() {
            return Ok(Line { row: None, step: saved_step });
        }
        let elapsed = field("ElapsedRaw").or(field("Elapsed")).and_then(values::seconds);
        let suspended = field("Suspended").and_then(values::seconds);
        let held = held(elapsed, suspended);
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
        let is_over = !["PENDING", "RUNNING", "SUSPENDED"].contains(&text("State"));
        let window_end = earlier(end).filter(|_| !is_over);
        // Unless SLURM_BITSTR_LEN is set, a long list of tasks ends in dots, which may follow half a number.
        let whole_tasks =
            id.strip_suffix("...]").and_then(|cut| Some(format!("{}]", cut.rsplit_once(',')?.0)));
        let row = RunRow {
            index: 0,
            id: whole_tasks.as_deref().unwrap_or(id),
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
            end: earlier(end).filter(|_| is_over),
            node_list: text("NodeList"),
            allocated_tres: text("AllocTRES"),
            requested_tres: text("ReqTRES"),
        };

        let list = row.id.split_once("_[").and_then(|(_, list)| list.strip_suffix(']'));
        let mut read = Row {
            job_key,
            run: row.to_run(&self.names, window_end.unwrap_or(self.now), true)?,
            is_from_another_zone: false,
            window_end,
            starts_after_window: false,
            tasks: list
                .map(|list| Tasks::parse(list).ok_or_else(|| BadRecord::field("the tasks", id)))
                .transpose()?,
            has_cut_list: whole_tasks.is_some(),
            component: text("JobID")
                .split_once('+')
                .and_then(|(job, offset)| Some((job.into(), offset.parse().ok()?))),
            has_partitions: row.partition.contains(','),
            flags: Flags::empty(),
        };
        let run = &mut read.run;
        run.unsaved = header.unsaved.clone();
        run.cluster = given(text("Cluster")).map(|name| name.to_lowercase().into());
        let lacks_job_columns = JOB_COLUMNS.iter().all(|name| text(name).is_empty());
        read.flags.set(Flags::LIKE_STEP, lacks_job_columns && run.billing.is_none());
        read.flags.set(Flags::RAW_ID, field("JobID").is_none());
        read.flags.set(Flags::SUSPENDED, row.state == "SUSPENDED");
        read.flags
            .set(Flags::LACKS_SECONDS, ["Start", "Submit"].into_iter().any(|name| lacks_seconds(text(name))));
        match row.start.filter(|_| read.run.start.is_some()) {
            Some(_) if row.end.is_some() && row.without_false_end().end.is_none() => {
                (read.run.end, read.run.outcome) = (None, None);
                read.flags |= Flags::FALSE_END;
            }
            Some(start) => {
                let are_local = text("Start").contains(':') && !has_offset(text("Start"));
                WrittenTimes { start, end: earlier(end), elapsed, suspended, are_local }
                    .check(&mut read, self.now)?;
            }
            None => check_times(&mut read.run, None, self.now),
        }
        if read.flags.contains(Flags::LACKS_SECONDS) {
            read.doubt_seconds(Affects::Waits);
            if read.run.start.is_some() && !read.run.has_doubtful_time() {
                read.doubt_seconds(Affects::Split);
            }
        }
        if read.has_cut_list {
            let effect = "`sacct` has cut the list of an array's waiting tasks short, so only the first of them count.";
            read.run.doubt(
                Affects::Waits,
                "array_tasks",
                effect,
                "Save the file with SLURM_BITSTR_LEN=0 set.",
            );
        }
        Ok(Line { row: Some(read), step: saved_step })
    }
}

/// Whether a time ends in `Z` or `+01:00`.
fn has_offset(time: &str) -> bool {
    time.split_once(':').is_some_and(|(_, rest)| rest.contains(['Z', 'z', '+', '-']))
}

fn lacks_seconds(time: &str) -> bool {
    time.split_once(':').is_some_and(|(_, rest)| rest.get(2..3) != Some(":"))
}
