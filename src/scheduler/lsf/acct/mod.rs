//! `lsb.acct`: one line for each finished job.

pub mod fields;
pub mod old_style;
pub mod record;

use std::sync::Arc;

use compact_str::ToCompactString;
use foldhash::HashSet;
use jiff::Timestamp;

use fields::{Field, Fields};
use record::Record;

use super::allocation::{Slots, hold_devices, hold_requested};
use super::compat;
use super::request::{self, GpuRequirement, Spread};
use super::units::Units;
use crate::model::{Affects, Device, Doubt, Outcome, Run};
use crate::scheduler::{BadRecord, LogParser, check_times, distrust_times};

const DONE: i64 = 64;

/// Times of one moment may differ by this many seconds, as several daemons take them.
const TOLERANCE_SECONDS: i64 = 60;

pub struct AcctParser {
    units: Units,
    now: Timestamp,
    /// The id and index of each job that has had a `JOB_RESIZE` record, and no `JOB_FINISH` yet.
    resized: HashSet<(i64, i64)>,
    is_stream: bool,
}

pub fn is_record(line: &[u8]) -> bool {
    [&b"\"JOB_FINISH\" "[..], b"\"JOB_RESIZE\" ", b"\"EVENT_ADRSV_FINISH\" "]
        .iter()
        .any(|kind| line.starts_with(kind))
}

/// Every kind of record has its time in the third field.
pub fn end_time(line: &[u8]) -> Option<Timestamp> {
    Timestamp::from_second(Fields::new(line).all().nth(2)?.number().filter(|_| is_record(line))?).ok()
}

impl LogParser for AcctParser {
    fn parse(&mut self, line: &[u8], runs: &mut Vec<Run>) -> Result<(), BadRecord> {
        // When the disk has been full, a whole record can follow a cut-off one on the same line.
        let starts = memchr::memmem::find_iter(line, record::START).filter(|start| *start > 0);
        let starts: Vec<_> = starts.collect();
        let mut last = Vec::new();
        if let Some(&start) = starts.last() {
            _ = self.parse_record(&line[start..], &mut last);
        }
        if last.is_empty() {
            return self.parse_record(line, runs);
        }
        for (from, &to) in [0].into_iter().chain(starts.iter().copied()).zip(&starts) {
            let before = runs.len();
            if self.parse_record(line[from..to].trim_ascii_end(), runs).is_err() {
                runs.truncate(before);
            }
        }
        runs.append(&mut last);
        Err(BadRecord::new(record::RUN_TOGETHER))
    }

    fn advice(&self) -> Vec<String> {
        let advice = "this looks like lsb.stream, whose records have another layout; give lsb.acct";
        Vec::from_iter(self.is_stream.then(|| advice.to_owned()))
    }
}

impl AcctParser {
    pub fn new(units: Units, now: Timestamp) -> Self {
        Self { units, now, resized: HashSet::default(), is_stream: false }
    }

    fn parse_record(&mut self, line: &[u8], runs: &mut Vec<Run>) -> Result<(), BadRecord> {
        let mut fields = Fields::new(line);
        let is_quoted = fields.at_quote();
        let kind = fields.field("its type")?.0;
        if kind != b"JOB_FINISH" {
            self.resized.extend(resized_job(line));
            self.is_stream |= kind == b"JOB_FINISH2";
            let is_a_type = kind.iter().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
            let has_version = fields.field("the version")?.0.first().is_some_and(u8::is_ascii_digit);
            let is_another_kind = is_quoted && is_a_type && has_version;
            return is_another_kind.then_some(()).ok_or_else(|| BadRecord::new("not a record of lsb.acct"));
        }
        let record = Record::read(fields)?;
        let mut run = run(&record)?;
        let problem = self.add_gpus(&record, &mut run).err();
        let is_resized = self.resized.remove(&(record.job_id, record.index))
            || record.last_resize_time > record.start_time.saturating_add(TOLERANCE_SECONDS);
        if !record.destination_cluster.0.is_empty() && run.uses_gpus() {
            hold_requested(&mut run, None);
            run.doubts = Vec::from_iter(run.start.map(|_| forwarded()));
        } else if is_resized && run.start.is_some() && run.uses_gpus() {
            run.doubts.push(resized());
        }
        self.check_times(&record, &mut run);
        runs.push(run);
        problem.map_or(Ok(()), Err)
    }

    /// `runTime` leaves out suspension, so it may be shorter than the end minus the start.
    fn check_times(&self, record: &Record<'_>, run: &mut Run) {
        let recorded = record.run_time.and_then(|seconds| u64::try_from(seconds).ok());
        let has_no_start =
            run.start.is_none() && !run.hosts.is_empty() && record.run_time > Some(TOLERANCE_SECONDS);
        // LSF writes 0 for a time that it does not have.
        let has_no_length = run.start.is_some()
            && recorded == Some(0)
            && record.event_time - record.start_time > TOLERANCE_SECONDS;
        if has_no_start || has_no_length {
            distrust_times(run, recorded, self.now);
        } else {
            check_times(run, recorded, self.now);
        }
    }

    fn add_gpus(&self, record: &Record<'_>, run: &mut Run) -> Result<(), BadRecord> {
        let problem = match recorded_devices(record) {
            Ok(devices) if !devices.is_empty() => {
                hold_devices(run, devices);
                return record.damage.clone().map_or(Ok(()), Err);
            }
            Ok(_) => record.damage.clone(),
            Err(cause) => Some(BadRecord::new(format!("cannot decode {}: {cause}", compat::KEY))),
        };
        let request = self.request(record, run);
        let is_mig = matches!(&request, Ok(Some(GpuRequirement { mig: Some(_), .. })));
        let old_style: Option<Vec<_>> =
            record.old_style.iter().map(|text| old_style::devices(&text.text())).collect();
        let mut devices = old_style.unwrap_or_default().concat();
        if !devices.is_empty() && !is_mig {
            devices.sort_by(|a, b| (&a.host, a.gpu_index).cmp(&(&b.host, b.gpu_index)));
            devices.dedup();
            hold_devices(run, devices);
            return problem.map_or(Ok(()), Err);
        }
        hold_requested(run, request.clone().unwrap_or_default());
        match problem {
            Some(cause) if run.uses_gpus() => {
                Err(BadRecord::new(format!("{cause}; job {} is counted by its request", run.full_id())))
            }
            Some(cause) => Err(cause),
            None => request.map(drop),
        }
    }

    fn request(&self, record: &Record<'_>, run: &Run) -> Result<Option<GpuRequirement>, BadRecord> {
        let spread = Spread {
            slots: run.cpus.unwrap_or(record.processors.max(1).unsigned_abs()),
            hosts: (!run.hosts.is_empty()).then_some(run.hosts.len() as u64),
            units: &self.units,
        };
        // The effective requirement overrules what was typed, but a job that never started has none.
        let request = if record.effective_res_req.0.is_empty() {
            let typed = request::in_requirement(&record.res_req.text(), spread)?;
            typed.or(request::in_gpu_option(&record.gpu_option.text(), spread)?)
        } else {
            request::in_requirement(&record.effective_res_req.text(), spread)?
        };
        let mig = || {
            record.compat.iter().chain([&record.gpu_option]).find_map(|text| request::mig_in(&text.text()))
        };
        Ok(request.map(|request| GpuRequirement { mig: request.mig.or_else(mig), ..request }))
    }
}

/// The id and index in `"JOB_RESIZE" "10.1" 1750000000 5 0 …`.
pub fn resized_job(line: &[u8]) -> Option<(i64, i64)> {
    let mut numbers = Fields::new(line.strip_prefix(b"\"JOB_RESIZE\" ")?).all().skip(2).map(Field::number);
    numbers.next()?.zip(numbers.next()?)
}

fn forwarded() -> Arc<Doubt> {
    let effect = "Some GPU jobs ran on other clusters, and have no GPUs here.";
    Doubt::of_records(Affects::Nothing, "forwarded", effect, "Bill them from the lsb.acct of those clusters.")
}

fn resized() -> Arc<Doubt> {
    Doubt::of_records(
        Affects::GpuTime,
        "resized",
        "Some jobs grew or shrank while they ran. The GPUs in their last record count for their whole time.",
        "`jobs` lists them with no gpu_seconds; look them up with `bhist -l`.",
    )
}

fn recorded_devices(record: &Record<'_>) -> Result<Vec<Device>, BadRecord> {
    let mut texts: Vec<_> = record.compat.iter().map(|field| field.text()).collect();
    texts.dedup();
    let allocations: Result<Vec<_>, _> = texts.iter().map(|text| compat::decode(text)).collect();
    compat::devices(&allocations?)
}

fn run(record: &Record<'_>) -> Result<Run, BadRecord> {
    let time = |second: i64, name: &str| match Timestamp::from_second(second) {
        Ok(time) => Ok((second > 0).then_some(time)),
        Err(_) => Err(BadRecord::field(name, &second.to_string())),
    };
    let (submit, start) = (time(record.submit_time, "submitTime")?, time(record.start_time, "startTime")?);
    let end = time(record.event_time, "eventTime")?.ok_or_else(|| BadRecord::new("it has no eventTime"))?;
    let seconds = match (start, record.run_time) {
        (None, _) => 0,
        (_, Some(seconds @ 0..)) => seconds,
        _ => (record.event_time - record.start_time).max(0),
    };
    let held_back_until = record.submit_time.saturating_add(record.ineligible_time.max(0));
    let eligible = held_back_until.max(record.begin_time).max(record.requeue_time);
    let mut run = Run {
        job_id: record.job_id.to_compact_string(),
        task: record.index.try_into().ok().filter(|index| *index > 0),
        user: record.user.name(),
        account: record.project.name(),
        partition: record.queue.name(),
        reservation: Some(record.reservation).filter(|field| !field.0.is_empty()).map(Field::name),
        outcome: Some(outcome(record)),
        submit,
        eligible: time(eligible, "").ok().flatten().map(|eligible| eligible.min(start.unwrap_or(end))),
        start,
        end: Some(end),
        seconds: seconds.unsigned_abs(),
        ..Run::default()
    };
    let mut slots = Slots::default();
    Fields::new(record.exec_hosts).all().for_each(|entry| slots.add(&entry.text()));
    slots.put_in(&mut run);
    Ok(run)
}

/// The numbers are the `TERM_*` constants of `lsbatch.h`.
fn outcome(record: &Record<'_>) -> Outcome {
    match record.exit_info {
        _ if record.status & DONE != 0 => Outcome::Completed,
        // PREEMPT, LOAD, RC_RECLAIM, RC
        1 | 3 | 31 | 34 => Outcome::Preempted,
        // WINDOW, RUNLIMIT, DEADLINE, CPULIMIT
        2 | 5 | 6 | 12 => Outcome::Timeout,
        // FORCE_OWNER, FORCE_ADMIN, OWNER, ADMIN, BUCKET_KILL, ORPHAN_SYSTEM
        8 | 9 | 14 | 15 | 23 | 27 => Outcome::Cancelled,
        // REQUEUE_OWNER, REQUEUE_ADMIN
        10 | 11 => Outcome::Requeued,
        // MEMLIMIT, SWAP
        16 | 20 => Outcome::OutOfMemory,
        // ZOMBIE, REMOVE_HUNG_JOB
        19 | 26 => Outcome::NodeFailure,
        // UNKNOWN (as after a plain `exit 1`), PROCESSLIMIT, EXTERNAL_SIGNAL, THREADLIMIT, CWD_NOTEXIST, PRE_EXEC_FAIL
        0 | 7 | 17 | 21 | 25 | 28 => Outcome::Failed,
        _ => Outcome::Other,
    }
}
