//! One record of Slurm's accounting.

use std::sync::Arc;

use jiff::Timestamp;

use super::syntax::ranges::Tasks;
use super::syntax::tres::Tres;
use super::syntax::{given, hostlist, list};
use super::{reason, request};
use crate::model::{Affects, Doubt, GpuCount, NodeCount, Outcome, Reason, RecordedRequest, Run, TypeNames};
use crate::scheduler::BadRecord;

#[derive(Debug, Default)]
pub struct RunRow<'a> {
    /// From `run_index`.
    pub index: u64,
    /// `12`, `4_1`, or `4_[3-10%2]` for the tasks of an array that have not started.
    pub id: &'a str,
    pub user: &'a str,
    pub account: &'a str,
    pub partition: &'a str,
    pub qos: &'a str,
    pub reservation: &'a str,
    /// Such as `COMPLETED` or `CANCELLED by 0`.
    pub state: &'a str,
    pub reason: &'a str,
    pub submit: Option<Timestamp>,
    pub eligible: Option<Timestamp>,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub node_list: &'a str,
    pub allocated_tres: &'a str,
    pub requested_tres: &'a str,
}

/// Identifies a record by job id and submission time. The pair is as unique as `DBIndex`, which most REST versions lack,
/// so a site that changes its transport can keep its state file. A later run with the same pair overwrites the record.
pub fn run_index(job_id: u64, submit: Option<Timestamp>) -> u64 {
    job_id << 32 | submit.map_or(0, |submit| submit.as_second().unsigned_abs() & 0xffff_ffff)
}

/// `None` for a state in which a run has not ended.
pub fn outcome(state: &str) -> Option<Outcome> {
    Some(match state.split(' ').next()? {
        "COMPLETED" => Outcome::Completed,
        "FAILED" => Outcome::Failed,
        "CANCELLED" => Outcome::Cancelled,
        "TIMEOUT" | "DEADLINE" => Outcome::Timeout,
        "OUT_OF_MEMORY" => Outcome::OutOfMemory,
        "NODE_FAIL" | "BOOT_FAIL" => Outcome::NodeFailure,
        "PREEMPTED" => Outcome::Preempted,
        "REQUEUED" => Outcome::Requeued,
        "RESIZING" => Outcome::Other,
        _ => return None,
    })
}

/// Seconds since the epoch, for records of which millions are kept. No time is 0.
pub fn second(time: Option<Timestamp>) -> u32 {
    time.map_or(0, |time| time.as_second().clamp(0, u32::MAX.into()) as u32)
}

pub fn seconds_between(start: Timestamp, end: Timestamp) -> u64 {
    (end.as_second() - start.as_second()).max(0).unsigned_abs()
}

pub fn gpus_in(tres: &Tres<'_>, names: &TypeNames) -> Result<Vec<GpuCount>, BadRecord> {
    let named: Vec<_> = tres.typed_gpus.iter().copied().chain([("", tres.other_gpus())]).collect();
    request::gpu_counts(&named, names)
}

/// The database keeps only the code of `ReqNodeNotAvail`, which healthy full clusters give too.
fn recorded_reason(text: &str) -> Reason {
    if text == "ReqNodeNotAvail" { Reason::Other } else { reason::classify(text) }
}

/// The doubts of a run whose record Slurm has also used for another run of the job.
pub fn doubt_of_shared_record(run: &Run) -> Vec<Arc<Doubt>> {
    Vec::from_iter(run.uses_gpus().then(|| {
        Doubt::of_records(
            Affects::GpuTime,
            "resized",
            "Slurm has one record for several runs of some jobs that were resized, so their GPU time is a guess.",
            "`jobs` lists them with no gpu_seconds; slurmctld's log has their runs.",
        )
    }))
}

impl RunRow<'_> {
    /// The job's own id, also for a task of an array.
    pub fn job_id(&self) -> u64 {
        self.index >> 32
    }

    /// What is left to count of a record that was counted up to `counted`. Something is left only if Slurm has written
    /// a later run into it, as it can after a resize: the record then starts or was counted at its submission.
    pub fn rest(&self, counted: Option<Timestamp>) -> Option<Self> {
        let is_reused = self.end > counted && (counted == self.submit || self.start <= self.submit);
        // `to_run` begins a run at a submission that is after its start.
        (counted.is_none() || is_reused).then(|| Self { submit: self.submit.max(counted), ..*self })
    }

    /// Takes back an end that Slurm will overwrite. The run after a resize has that moment as its submission, so after a
    /// resize in the second of a record's submission, it goes on in that record, whose end stays until it is over.
    pub fn without_false_end(&self) -> Self {
        let goes_on = self.state == "RESIZING" && self.end == self.submit;
        Self { end: self.end.filter(|_| !goes_on), ..*self }
    }

    /// What the run waited for. A request for any type stays untyped, whatever the job got. An exclusive job gets more
    /// GPUs than it asks for, and waited for all of them.
    fn wanted(&self, tres: &Tres<'_>, gpus: &[GpuCount], names: &TypeNames) -> Option<Box<RecordedRequest>> {
        let asked = Tres::parse(self.requested_tres).ok()?;
        let got_another = asked.gpus == tres.gpus && asked.typed_gpus != tres.typed_gpus;
        let gpus = if got_another { gpus_in(&asked, names).ok()? } else { gpus.to_vec() };
        (!gpus.is_empty()).then(|| Box::new(RecordedRequest { gpus, partitions: self.partition.into() }))
    }

    /// With `may_be_linear`, missing GPUs are taken from the request, as select/linear records them only there.
    pub fn to_run(&self, names: &TypeNames, now: Timestamp, may_be_linear: bool) -> Result<Run, BadRecord> {
        // 22.05 gives a job that was cancelled before it started a start, but no allocation.
        let start = self.start.filter(|_| given(self.allocated_tres).is_some());
        // 24.11 gives the record that follows a resize the old start, and the resize as its submission.
        let continuation = start.zip(self.submit).is_some_and(|(start, submit)| submit > start);
        let start = if continuation { self.submit } else { start };

        let mut tres = Tres::parse(if start.is_some() { self.allocated_tres } else { self.requested_tres })?;
        if may_be_linear
            && tres.gpus.is_none()
            && tres.typed_gpus.is_empty()
            && let Ok(asked) = Tres::parse(self.requested_tres)
        {
            (tres.gpus, tres.typed_gpus) = (asked.gpus, asked.typed_gpus);
        }
        let (job_id, tasks) = self.id.split_once('_').unwrap_or((self.id, ""));
        let waiting = tasks.strip_prefix('[').and_then(|tasks| Tasks::parse(tasks.strip_suffix(']')?));
        let at_once =
            waiting.as_ref().map_or(1, |tasks| tasks.ids.count().min(tasks.throttle.unwrap_or(u64::MAX)));
        let mut gpus = match gpus_in(&tres, names) {
            // An absurd request that never started held nothing, and must not spoil a month's bill.
            Err(_) if start.is_none() => Vec::new(),
            gpus => gpus?,
        };
        gpus.iter_mut().for_each(|gpus| gpus.count *= at_once);
        let hosts = if start.is_some() { hostlist::expand(self.node_list)? } else { Vec::new() };
        let node_count = tres.nodes.or((!hosts.is_empty()).then_some(hosts.len() as u64));

        Ok(Run {
            job_id: job_id.into(),
            task: tasks.parse().ok(),
            waiting_tasks: waiting.map(|_| at_once),
            user: self.user.into(),
            account: given(self.account).unwrap_or_default().into(),
            // A job that never started still has its list of partitions, in the order that the user typed.
            partition: list(self.partition).next().unwrap_or_default().into(),
            qos: given(self.qos).map(Into::into),
            reservation: given(self.reservation).map(Into::into),
            outcome: self.end.map(|_| outcome(self.state).unwrap_or(Outcome::Other)),
            submit: self.submit,
            eligible: self.eligible,
            start,
            end: self.end,
            // Not Slurm's `Elapsed`, which leaves out suspension although the GPUs stay held.
            seconds: start.map_or(0, |start| seconds_between(start, self.end.unwrap_or(now))),
            continuation,
            wait_reason: given(self.reason).map(recorded_reason),
            wanted: self.wanted(&tres, &gpus, names),
            node_count: node_count.filter(|_| start.is_some()).map_or(NodeCount::Unknown, NodeCount::Exact),
            hosts,
            cpus: tres.cpus,
            billing: tres.billing,
            gpus,
            shares: request::shares(&tres, &[]),
            ..Run::default()
        })
    }
}
