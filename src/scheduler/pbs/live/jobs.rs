//! Reads `qstat -f -t -w`.

use std::io::BufRead;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use super::hosts::Hosts;
use super::pending::Waiting;
use crate::model::{
    Affects, Doubt, Gap, GapKind, GpuKind, Holding, Name, NodeCount, Queue, Run, RunningDetail, Stranded,
};
use crate::scheduler::pbs::options::PbsOptions;
use crate::scheduler::pbs::record::{Layout, Record};
use crate::scheduler::pbs::values::{self, Amounts, JobId};
use crate::scheduler::{BadRecord, Context, QueueSize, RecordCounts};
use crate::source::SourceError;

/// `Variable_List` and `Submit_arguments` hold users' secrets, so only these attributes are read.
pub const JOBS: Layout = Layout {
    program: "qstat",
    heading: "Job Id: ",
    keeps: |key| {
        key.starts_with("Resource_List.")
            || matches!(
                key,
                "Job_Owner"
                    | "job_state"
                    | "substate"
                    | "queue"
                    | "project"
                    | "Priority"
                    | "Hold_Types"
                    | "depend"
                    | "comment"
                    | "ctime"
                    | "etime"
                    | "stime"
                    | "Execution_Time"
                    | "run_count"
                    | "exec_vnode"
                    | "resources_used.walltime"
                    | "estimated.exec_vnode"
                    | "estimated.start_time"
                    | "topjob"
                    | "array_index"
                    | "array_state_count"
                    | "max_run_subjobs"
            )
    },
};

/// How far a running job's walltime may lag behind the clock, as its host reports it only every two minutes.
const REPORT_SECONDS: u64 = 600;

#[derive(Default)]
pub struct Jobs {
    pub queue: Arc<Queue>,
    /// For each vnode that has a reservation, the queue of each job on it and what the job holds.
    on_reserved_vnodes: HashMap<Name, Vec<(Name, Amounts)>>,
    pub gaps: Vec<Gap>,
    pub is_dedicated_time: bool,
    /// The queues have more jobs than are listed, and those listed are of one user at most.
    pub may_be_own_only: bool,
}

struct Reading<'a> {
    hosts: &'a Hosts,
    options: &'a PbsOptions,
    context: &'a Context,
    now: Timestamp,
    waiting: Waiting<'a>,
    running: Vec<Run>,
    on_reserved_vnodes: HashMap<Name, Vec<(Name, Amounts)>>,
    size: QueueSize,
    /// The jobs as the queues count them, which is without the subjobs that have never started.
    count: u64,
    first_user: Option<Name>,
    has_several_users: bool,
    has_unasked_gpus: bool,
}

impl Jobs {
    pub fn read(
        output: &mut dyn BufRead,
        hosts: &Hosts,
        options: &PbsOptions,
        context: &Context,
        counts: &mut RecordCounts,
    ) -> Result<Self, SourceError> {
        let now = context.backend.now();
        let waiting = Waiting::new(hosts, options, context.pending_detail, now);
        let (running, on_reserved_vnodes, size, count, first_user, has_several_users, has_unasked_gpus) =
            Default::default();
        let mut reading = Reading {
            hosts,
            options,
            context,
            now,
            waiting,
            running,
            on_reserved_vnodes,
            size,
            count,
            first_user,
            has_several_users,
            has_unasked_gpus,
        };
        let read = JOBS.read(output, |record| {
            if !reading.size.is_too_large() {
                counts.count("a job", || format!("job {}", record.name.escape_debug()), reading.add(record));
            }
        });
        reading.size.check(read)?;
        let Reading { mut waiting, running, on_reserved_vnodes, .. } = reading;
        let gaps = waiting
            .unknown_comment
            .take()
            .into_iter()
            .chain(reading.has_unasked_gpus.then(|| unasked_gpus(options)));
        Ok(Self {
            gaps: gaps.collect(),
            is_dedicated_time: waiting.is_dedicated_time,
            queue: Arc::new(Queue { running, time: Some(now), ..waiting.finish() }),
            on_reserved_vnodes,
            may_be_own_only: !reading.has_several_users && reading.count < hosts.site.job_count,
        })
    }

    /// What the jobs of some queues hold of a vnode that has a reservation.
    pub fn held(&self, vnode: &str, is_counted: impl Fn(&str) -> bool) -> Amounts {
        let jobs = self.on_reserved_vnodes.get(vnode).into_iter().flatten();
        jobs.filter(|(queue, _)| is_counted(queue)).map(|(_, held)| *held).sum()
    }
}

/// The gap of a site where jobs take whole nodes, and need not ask for their GPUs.
pub fn unasked_gpus(options: &PbsOptions) -> Gap {
    let gpus = options.gpus();
    Gap {
        gap: GapKind::Records,
        detail: "exclusive".into(),
        effect: format!(
            "Some jobs have GPU nodes to themselves without asking for {gpus}, so they add no GPU time or demand."
        ),
        remedy: Some(format!("To count them, set default_chunk.{gpus} on their queues.")),
    }
}

impl Reading<'_> {
    fn add(&mut self, record: &Record) -> Result<(), BadRecord> {
        let id = JobId::parse(&record.name).ok_or_else(|| BadRecord::field("the id", &record.name))?;
        let (state, owner) = (record.require("job_state")?, record.require("Job_Owner")?);
        let user = Name::from(owner.rsplit_once('@').map_or(owner, |(user, _)| user));
        let account = values::account(record.get("project").unwrap_or_default());
        self.has_several_users |= *self.first_user.get_or_insert_with(|| user.clone()) != user;
        self.count += u64::from(id.task.is_none() || record.get("array_index").is_some());
        let kept_before = self.waiting.size();
        match state {
            "X" | "F" | "M" => {}
            "B" | "Q" | "H" | "W" | "T" | "E" if id.is_array => self.waiting.begin_array(id, record)?,
            "Q" | "H" | "W" | "T" => self.waiting.add(id, record, user, account)?,
            // A job that is deleted while its files are staged in exits without having had nodes.
            "E" if record.get("exec_vnode").is_none() => {}
            "R" | "E" | "S" | "U" => {
                let run = Run { job_id: id.name(), task: id.task, user, account, ..self.run(record, state)? };
                self.size.add(1 + run.hosts.len());
                self.running.push(run);
            }
            _ => return Err(BadRecord::field("job_state", state)),
        }
        self.size.add(self.waiting.size() - kept_before);
        Ok(())
    }

    fn run(&mut self, job: &Record, state: &str) -> Result<Run, BadRecord> {
        let (queue, gpus, is_suspended) =
            (job.require("queue")?, self.options.gpus(), matches!(state, "S" | "U"));
        let on_vnodes = job.parse("exec_vnode", |list| values::on_vnodes(list, gpus))?;
        let mut on_vnodes = on_vnodes.ok_or(BadRecord::new("it has no exec_vnode"))?;
        let (start, has_gpus) =
            (job.parse("stime", values::time)?, on_vnodes.iter().any(|(_, held)| held.gpus > 0));
        let seconds = start.map_or(0, |start| self.now.duration_since(start).as_secs().max(0).unsigned_abs());
        let walltime = job.parse("resources_used.walltime", values::seconds)?;
        let limit = job.parse("Resource_List.walltime", |text| values::seconds(text)?.try_into().ok())?;
        let (submit, eligible) = (job.parse("ctime", values::time)?, job.parse("etime", values::time)?);
        // A suspended job keeps its `exec_vnode`, while other jobs get what it has released.
        let kept = |resource| u64::from(!is_suspended || !self.hosts.site.releases_on_suspension(resource));
        let is_in_reservation = values::is_reservation(queue);
        let mut by_host = Vec::<Holding>::new();
        let mut places = HashMap::default();
        for (name, held) in &mut on_vnodes {
            *held = Amounts {
                gpus: held.gpus * kept(gpus),
                cpus: held.cpus * kept("ncpus"),
                memory_kib: held.memory_kib * kept("mem"),
            };
            let host = Name::from(self.hosts.host_of(name));
            let place = *places.entry(host.clone()).or_insert(by_host.len());
            by_host.extend((place == by_host.len()).then(|| Holding { node: host, ..Holding::default() }));
            by_host[place].count += held.gpus;
            let Some(vnode) = self.hosts.position(name).map(|at| &self.hosts.vnodes[at]) else { continue };
            self.has_unasked_gpus |=
                !has_gpus && vnode.total.gpus > 0 && vnode.closed == Some(Stranded::Exclusive);
            if !vnode.reservations.is_empty() {
                self.on_reserved_vnodes.entry(name.clone()).or_default().push((queue.into(), *held));
            }
        }
        let in_all: Amounts = on_vnodes.iter().map(|(_, held)| *held).sum();
        let was_suspended =
            is_suspended || walltime.is_some_and(|used| used.saturating_add(REPORT_SECONDS) < seconds);
        // The comment keeps the vnodes that the job started on.
        let first_vnodes =
            job.get("comment").and_then(|comment| comment.split_once(" on (")).map(|(_, list)| list);
        let has_released = first_vnodes.is_some_and(|list| values::chunks(list).count() > on_vnodes.len());
        let has_changed = has_released || was_suspended && self.hosts.site.releases_on_suspension(gpus);
        Ok(Run {
            partition: queue.into(),
            reservation: is_in_reservation.then(|| queue.into()),
            submit,
            eligible,
            start,
            seconds,
            // A job that is run again keeps its first `etime`.
            continuation: job.get("run_count").and_then(values::number) > Some(1),
            node_count: NodeCount::Exact(by_host.len() as u64),
            hosts: by_host.iter().map(|holding| holding.node.clone()).collect(),
            cpus: Some(in_all.cpus),
            memory_mib: Some(in_all.memory_kib / 1024),
            gpus: Hosts::gpus(Some(self.hosts), &on_vnodes, &GpuKind::unrecorded()),
            doubts: Vec::from_iter((has_gpus && has_changed).then(changed_while_running)),
            live: RunningDetail {
                suspended: is_suspended,
                ends_by: (start.zip(limit).filter(|_| !was_suspended))
                    .and_then(|(start, limit)| start.checked_add(SignedDuration::from_secs(limit)).ok()),
                holdings: if self.context.wants_holdings || is_in_reservation { by_host } else { Vec::new() },
                ..RunningDetail::default()
            },
            ..Run::default()
        })
    }
}

fn changed_while_running() -> Arc<Doubt> {
    Doubt::of_records(
        Affects::GpuTime,
        "suspended",
        "Some running jobs have been suspended or have released nodes, and PBS does not show for how long they had their GPUs.",
        "Their time is known once they have ended.",
    )
}
