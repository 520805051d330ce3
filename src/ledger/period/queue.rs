//! What today's queue adds to accounting about the jobs that are not over.

use foldhash::HashMap;
use jiff::Timestamp;

use crate::ledger::Ledger;
use crate::model::{DeviceSize, GpuCount, GpuKind, MigProfile, Name, Pending, Reason, Run};

/// Joins today's queue with accounting, so that each run is there once.
pub struct QueueRuns<'a> {
    reasons: QueueReasons<'a>,
    /// The jobs that are not over come from the queue, as accounting lacks them.
    supplies_unfinished: bool,
    running: HashMap<Name, Run>,
    pending: &'a [Pending],
}

impl<'a> QueueRuns<'a> {
    pub fn new(today: &'a Ledger, supplies_unfinished: bool) -> Self {
        let queue = today.snapshot.queue.as_deref();
        let supplied = queue.zip(today.allocations.as_ref()).filter(|_| supplies_unfinished);
        let running =
            supplied.iter().flat_map(|(queue, allocations)| queue.running.iter().zip(&allocations.by_job));
        Self {
            reasons: QueueReasons::new(queue.map_or(&[], |queue| &queue.pending)),
            supplies_unfinished,
            running: running
                .map(|(run, held)| (run.full_id(), Run { gpus: held.clone(), ..run.clone() }))
                .collect(),
            pending: supplied.map_or(&[], |(queue, _)| &queue.pending),
        }
    }

    /// Takes a run from accounting, and gives it back unless the queue has it.
    pub fn merge(&mut self, mut run: Run) -> Option<Run> {
        run.wait_reason = self.reasons.of(&run).or(run.wait_reason);
        if self.supplies_unfinished {
            run.end?;
            // A job that has ended since the queue was read is in both.
            let start = |run: &Run| run.start.map(Timestamp::as_second);
            if self.running.get(&run.full_id()).is_some_and(|seen| start(&run) >= start(seen)) {
                self.running.remove(&run.full_id());
            }
        }
        Some(run)
    }

    pub fn rest(self) -> impl Iterator<Item = Run> {
        self.running.into_values().chain(self.pending.iter().filter_map(still_waiting))
    }
}

/// A job of today's queue as accounting would show it, if it could start given the room.
fn still_waiting(job: &Pending) -> Option<Run> {
    let asked = job.request.gpus.iter().map(|ask| GpuCount {
        kind: GpuKind {
            gpu_type: ask.gpu_type.clone().unwrap_or(GpuKind::UNKNOWN.into()),
            mig: if let DeviceSize::MigSlices(slices) = ask.size {
                MigProfile::of_size(slices)
            } else {
                None
            },
        },
        count: ask.count.saturating_mul(job.tasks),
    });
    job.reason.is_runnable().then(|| Run {
        user: job.user.clone(),
        account: job.account.clone(),
        waiting_tasks: Some(job.tasks),
        partition: job.request.placement.partitions.join(",").into(),
        eligible: job.eligible,
        gpus: asked.collect(),
        ..Run::default()
    })
}

/// Slurm records why a job waited only when it starts, so one that is stuck at a limit would seem to lack room.
pub(super) struct QueueReasons<'a>(HashMap<(&'a Name, Timestamp), Reason>);

impl<'a> QueueReasons<'a> {
    /// Jobs are known by their user and eligible time. Where several share those, a runnable one speaks for all.
    pub fn new(pending: &'a [Pending]) -> Self {
        let mut reasons = HashMap::default();
        for job in pending {
            if let Some(eligible) = job.eligible {
                let reason = reasons.entry((&job.user, eligible)).or_insert(job.reason);
                *reason = job.reason.min(*reason);
            }
        }
        Self(reasons)
    }

    pub fn of(&self, run: &Run) -> Option<Reason> {
        let eligible = run.eligible.filter(|_| run.start.is_none() && run.end.is_none())?;
        self.0.get(&(&run.user, eligible)).copied()
    }
}
