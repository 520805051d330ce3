//! Makes a run of its last record and its earlier changes, with a part for each set of nodes that it had.

use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use super::line::{Fields, JobFields};
use super::open_runs::{Change, Nodes, OpenRun};
use crate::model::{Affects, Doubt, GpuKind, Name, NodeCount, Outcome, Run, TypeNames};
use crate::scheduler::pbs::live::{Hosts, unasked_gpus};
use crate::scheduler::pbs::options::PbsOptions;
use crate::scheduler::pbs::values::{self, Amounts, JobId};
use crate::scheduler::{BadRecord, CONTRADICTION, check_times};

/// How far the walltime of an undisturbed run may be from `end` less `start`, which includes its prologue and epilogue.
const WALLTIME_SLACK: u64 = 120;

pub struct RunMaker {
    pub options: PbsOptions,
    pub type_names: TypeNames,
    pub hosts: Option<Arc<Hosts>>,
    /// Where the nodes do not tell the type, take the one that the job asked for. Off where it could become a label.
    pub takes_requested_types: bool,
    pub now: Timestamp,
}

impl Nodes {
    pub fn of(job: &JobFields<'_>) -> Self {
        let [exec_host, exec_vnode] =
            ["exec_host", "exec_vnode"].map(|key| job.middle.get(key).unwrap_or_default().to_owned());
        Self { exec_host, exec_vnode }
    }
}

impl RunMaker {
    /// The parts of a run that has ended, or that was `requeued`. `earlier` has what the log said of it before.
    pub fn parts(
        &self,
        id: JobId,
        job: &JobFields<'_>,
        requeued: bool,
        earlier: &OpenRun,
    ) -> Result<Vec<Run>, BadRecord> {
        let (start, end) = (job.middle.time("start")?, job.ending.time("end")?);
        let walltime = job.ending.get("resources_used.walltime").and_then(values::seconds);
        let queue = job.middle.get("queue").unwrap_or_default();
        let since_requeued = earlier.requeued.and_then(|second| Timestamp::from_second(second).ok());
        let mut whole = Run {
            job_id: id.name(),
            task: id.task,
            user: job.user.into(),
            account: values::account(job.project),
            partition: queue.into(),
            reservation: job.middle.get("resvID").map(|id| values::without_server(id).into()),
            outcome: Some(outcome(job, requeued, earlier.is_deleted, walltime)?),
            submit: job.middle.time("ctime")?,
            // A job that is run again keeps its first `etime`.
            eligible: job.middle.time("etime")?.max(since_requeued),
            continuation: since_requeued.is_none()
                && job.ending.get("run_count").and_then(values::number) > Some(1),
            start,
            end,
            seconds: start
                .zip(end)
                .map_or(0, |(start, end)| end.duration_since(start).as_secs().max(0).unsigned_abs()),
            ..Run::default()
        };
        let (last_nodes, other_kind) = (Nodes::of(job), self.kind_without_nodes(job, queue));
        self.place(&mut whole, earlier.first_nodes.as_ref().unwrap_or(&last_nodes), &other_kind)?;
        check_times(
            &mut whole,
            walltime.filter(|_| earlier.start != 0 && earlier.changes.is_empty()),
            self.now,
        );
        if earlier.has_unasked_gpus {
            whole
                .doubts
                .push(Arc::new(Doubt { affects: Affects::Nothing, gap: unasked_gpus(&self.options) }));
        }
        let (Some(start), Some(end), false) = (whole.start, whole.end, whole.has_doubtful_time()) else {
            return Ok(vec![whole]);
        };

        let is_shorter = walltime.is_some_and(|used| used.saturating_add(WALLTIME_SLACK) < whole.seconds);
        let lacks_changes = match earlier.start {
            0 => is_shorter || !earlier.changes.is_empty(),
            _ => is_shorter && earlier.changes.is_empty() && earlier.may_lack_records,
        };
        if lacks_changes {
            whole.seconds = whole.seconds.min(walltime.unwrap_or(u64::MAX));
            let effect = "Some runs may have been suspended or have released nodes in logs that were not read. They count for their walltime.";
            whole.doubt(
                Affects::GpuTime,
                "suspended",
                effect,
                "Give `report` the daily logs from their start on.",
            );
            return Ok(vec![whole]);
        }
        if earlier.changes.is_empty() {
            return Ok(vec![whole]);
        }
        if earlier.has_unsure_times {
            let effect = "Some runs were suspended or released nodes just as summer time began or ended, and may be an hour off.";
            whole.doubt(Affects::GpuTime, "time_zone", effect, "Check their records.");
        }
        let (mut parts, mut held, mut is_suspended, mut from) = (Vec::new(), whole, false, start);
        for (time, change) in
            earlier.changes.iter().map(|(time, change)| (Some(*time), Some(change))).chain([(None, None)])
        {
            let until = time
                .and_then(|second| Timestamp::from_second(second).ok())
                .unwrap_or(end)
                .clamp(from, end.max(from));
            let (seconds, is_later_part) =
                (until.duration_since(from).as_secs().unsigned_abs(), !parts.is_empty());
            if !is_later_part || seconds > 0 && !is_suspended && held.uses_gpus() {
                let continuation = held.continuation || is_later_part;
                parts.push(Run { start: Some(from), seconds, is_later_part, continuation, ..held.clone() });
            }
            match change {
                Some(Change::Nodes(nodes)) => self.place(&mut held, nodes, &other_kind)?,
                change => is_suspended = change == Some(&Change::Suspended),
            }
            from = until;
        }
        // The walltime leaves out suspension, so it shows a forged one.
        let counted = parts.iter().map(|part| part.seconds).fold(WALLTIME_SLACK, u64::saturating_add);
        if earlier.first_nodes.is_none() && walltime > Some(counted) {
            let effect = "Some runs have a longer walltime than their records of suspension allow.";
            parts[0].doubt(Affects::GpuTime, CONTRADICTION, effect, "Check their records.");
        }
        Ok(parts)
    }

    /// Gives a run these nodes, and their GPUs.
    fn place(&self, run: &mut Run, nodes: &Nodes, other_kind: &GpuKind) -> Result<(), BadRecord> {
        let on_vnodes = match (&*nodes.exec_vnode, run.start) {
            ("", None) => Vec::new(),
            (list, _) => values::on_vnodes(list, self.options.gpus())
                .ok_or_else(|| BadRecord::field("exec_vnode", list))?,
        };
        run.gpus = Hosts::gpus(self.hosts.as_deref(), &on_vnodes, other_kind);
        run.cpus = Some(on_vnodes.iter().map(|(_, amounts)| *amounts).sum::<Amounts>().cpus);
        // Reads `gpu08/0*2+gpu08/1*2+gpu09/0*2`.
        let hosts = nodes
            .exec_host
            .split('+')
            .filter_map(|chunk| chunk.split('/').next())
            .filter(|host| !host.is_empty());
        let mut seen = HashSet::default();
        run.hosts = hosts.filter(|host| seen.insert(*host)).map(Name::from).collect();
        run.node_count = NodeCount::Exact(run.hosts.len() as u64);
        let doubt = Doubt::typed_by_todays_nodes();
        let is_by_nodes =
            run.gpus.iter().any(|gpus| gpus.kind != *other_kind && gpus.kind.gpu_type != GpuKind::UNTYPED);
        if is_by_nodes && !run.doubts.contains(&doubt) {
            run.doubts.push(doubt);
        }
        Ok(())
    }

    fn kind_without_nodes(&self, job: &JobFields<'_>, queue: &str) -> GpuKind {
        let requested = self.takes_requested_types.then(|| self.requested_type(job.resources)).flatten();
        let mig = self.options.mig_of(queue);
        match requested.map(|name| self.type_names.kind(name)) {
            Some(kind) => GpuKind { mig: kind.mig.or(mig), ..kind },
            None => GpuKind { mig: mig.or(GpuKind::unrecorded().mig), ..GpuKind::unrecorded() },
        }
    }

    /// The type that the whole job asked for, or else all its chunks with GPUs.
    fn requested_type<'a>(&self, resources: Fields<'a>) -> Option<&'a str> {
        let is_type = |(name, _): &(&str, &str)| {
            self.options.is_type(name.strip_prefix("Resource_List.").unwrap_or(name))
        };
        let chunks = values::chunks(resources.get("Resource_List.select").unwrap_or_default())
            .map(|(_, resources)| resources);
        let with_gpus =
            chunks.filter(|own| own.clone().any(|(name, count)| name == self.options.gpus() && count != "0"));
        let of_chunks =
            with_gpus.map(|mut own| own.find(is_type)).reduce(|one, other| one.filter(|_| one == other));
        of_chunks.flatten().or_else(|| resources.iter().find(is_type)).map(|(_, name)| name)
    }
}

fn outcome(
    job: &JobFields<'_>,
    requeued: bool,
    is_deleted: bool,
    walltime: Option<u64>,
) -> Result<Outcome, BadRecord> {
    let text = job.ending.get("Exit_status").unwrap_or("0");
    let status: i32 = text.parse().map_err(|_| BadRecord::field("Exit_status", text))?;
    let limit = job.resources.get("Resource_List.walltime").and_then(values::seconds);
    Ok(match status {
        -14 | -20 => Outcome::NodeFailure,
        // The server requeues the jobs of a dead node itself, so no host gives them a status.
        0 if requeued => Outcome::NodeFailure,
        _ if requeued => Outcome::Requeued,
        -29 | -28 => Outcome::Timeout,
        -27 | -26 => Outcome::OutOfMemory,
        _ if is_deleted => Outcome::Cancelled,
        0 => Outcome::Completed,
        // Above 256, the status is a signal. Older releases end a job with one at its walltime too.
        257.. if limit.is_some() && walltime >= limit => Outcome::Timeout,
        271 => Outcome::Cancelled,
        _ => Outcome::Failed,
    })
}
