//! What today's queue adds to accounting about the jobs that still wait.

use foldhash::HashMap;
use jiff::Timestamp;

use crate::model::{GpuCount, GpuKind, MigProfile, Name, Pending, Reason, Run, Size};

/// A job of today's queue as accounting would show it, if it could start given the room.
pub fn still_waiting(job: &Pending) -> Option<Run> {
    let asked = job.request.gpus.iter().map(|ask| GpuCount {
        kind: GpuKind {
            gpu_type: ask.gpu_type.clone().unwrap_or(GpuKind::UNKNOWN.into()),
            mig: if let Size::MigSlices(slices) = ask.size { MigProfile::of_size(slices) } else { None },
        },
        count: ask.count.saturating_mul(job.tasks),
    });
    job.reason.is_runnable().then(|| Run {
        partition: job.request.placement.partitions.join(",").into(),
        eligible: job.eligible,
        gpus: asked.collect(),
        ..Run::default()
    })
}

/// Slurm records why a job waited only when it starts, so one that is stuck at a limit would seem to lack room.
pub struct QueueReasons<'a>(HashMap<(&'a Name, Timestamp), Reason>);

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
