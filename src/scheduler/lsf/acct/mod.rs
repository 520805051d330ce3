//! `lsb.acct`: one line for each finished job.

pub mod fields;
pub mod old_style;
pub mod record;

use compact_str::ToCompactString;
use jiff::Timestamp;

use fields::{Field, Fields};
use record::Record;

use super::allocation::{Slots, hold_devices, hold_requested};
use super::compat;
use super::request::{self, GpuRequirement, Spread};
use crate::model::{Detail, Device, Outcome, Run};
use crate::scheduler::{BadRecord, LogParser};

const DONE: i64 = 64;

/// A job cannot have run longer than LSF has existed.
const MAX_SECONDS: i64 = 50 * 366 * 86_400;

#[derive(Default)]
pub struct AcctParser {
    per_task: bool,
    estimated: u64,
    forwarded: u64,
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
        let Self { estimated, forwarded, is_stream, .. } = *self;
        let advice = [
            (
                estimated > 0,
                format!(
                    "LSF did not record the GPUs of {estimated} job(s), so their requests stand in and the model is unknown"
                ),
            ),
            (
                forwarded > 0,
                format!(
                    "{forwarded} GPU job(s) ran on other clusters and are listed without GPUs; their GPU time is in the lsb.acct of those clusters"
                ),
            ),
            (
                is_stream,
                "this looks like lsb.stream, whose records have another layout; give lsb.acct".to_owned(),
            ),
        ];
        advice.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
    }
}

impl AcctParser {
    pub fn new(per_task: bool) -> Self {
        Self { per_task, ..Self::default() }
    }

    fn parse_record(&mut self, line: &[u8], runs: &mut Vec<Run>) -> Result<(), BadRecord> {
        let mut fields = Fields::new(line);
        let is_quoted = fields.at_quote();
        let kind = fields.field("its type")?.0;
        if kind != b"JOB_FINISH" {
            self.is_stream |= kind == b"JOB_FINISH2";
            let is_a_type = kind.iter().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
            let has_version = fields.field("the version")?.0.first().is_some_and(u8::is_ascii_digit);
            let is_another_kind = is_quoted && is_a_type && has_version;
            return is_another_kind.then_some(()).ok_or_else(|| BadRecord::new("not a record of lsb.acct"));
        }
        let record = Record::read(fields)?;
        let mut run = run(&record)?;
        let problem = self.add_gpus(&record, &mut run).err();
        if !record.destination_cluster.0.is_empty() && run.uses_gpus() {
            self.forwarded += 1;
            hold_requested(&mut run, None);
        }
        self.estimated += u64::from(run.detail == Detail::Devices(None) && run.start.is_some());
        runs.push(run);
        problem.map_or(Ok(()), Err)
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
            per_task: self.per_task,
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
    if seconds > MAX_SECONDS {
        return Err(BadRecord::field("runTime", &seconds.to_string()));
    }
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
