//! What the scheduler's samples prove about a run's use of its GPUs. They are peaks, so they prove no mean.

use super::{Activity, Run};

/// A shorter run has too few samples for a zero to mean much.
pub const SHORTEST_MEASURED_SECONDS: u64 = 600;

/// The default is a run that was not sampled.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Samples {
    pub has_computed: bool,
    pub has_held_memory: bool,
    /// What the sampled memory of all the run's GPUs together stayed at or under.
    pub peak_memory_mib: Option<u64>,
    /// Every part of the run was sampled, on every node.
    pub is_complete: bool,
}

impl Run {
    pub fn activity(&self) -> Activity {
        // The driver gives no utilization for a MIG instance, and a share's is not known to be its own.
        let has_whole_gpus = self.shares.is_empty() && self.gpus.iter().all(|gpus| gpus.kind.mig.is_none());
        let trusts_zero =
            self.samples.is_complete && has_whole_gpus && self.seconds >= SHORTEST_MEASURED_SECONDS;
        match self.samples {
            Samples { has_computed: true, .. } => Activity::Used,
            _ if !trusts_zero => Activity::NotMeasured,
            Samples { has_held_memory: true, .. } => Activity::MemoryOnly,
            _ => Activity::NoUseSeen,
        }
    }

    /// `None` also for a zero that may be false.
    pub fn peak_gpu_memory_mib(&self) -> Option<u64> {
        self.samples.peak_memory_mib.filter(|&mib| mib > 0 || self.activity() == Activity::NoUseSeen)
    }
}
