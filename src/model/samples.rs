//! What the scheduler's samples prove about a run's use of its GPUs. They are peaks, so they prove no mean.

use super::{Activity, GpuKind, Run};

/// A shorter run has too few samples for a zero to mean much.
pub const SHORTEST_MEASURED_SECONDS: u64 = 600;

/// The default is a run that was not sampled.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Samples {
    pub has_computed: bool,
    pub has_held_memory: bool,
    /// What the sampled memory of all the run's GPUs together stayed at or under.
    pub peak_memory_mib: Option<u64>,
    /// Every step of the run is known, and has its values.
    pub is_complete: bool,
    /// Each of the run's nodes is known to sample its GPUs.
    pub nodes_measure: bool,
    /// Each of the run's nodes has shown some job computing, which a node with only MIG instances never does.
    pub nodes_show_computing: bool,
}

impl Samples {
    /// The run is unused, unless its length, its devices or its nodes speak against that.
    pub fn look_unused(&self) -> bool {
        self.is_complete && !self.has_computed
    }
}

impl Run {
    /// Whether the run may have been busy on MIG instances that have no name, as that looks like only holding memory.
    pub fn may_be_busy_on_mig(&self) -> bool {
        let is_nameless = |kind: &GpuKind| kind.has_unknown_type() || kind.gpu_type == GpuKind::UNTYPED;
        self.samples.has_held_memory
            && !self.samples.nodes_show_computing
            && self.gpus.iter().any(|gpus| is_nameless(&gpus.kind))
    }

    pub fn activity(&self) -> Activity {
        // The driver gives no utilization for a MIG instance, and a share's is not known to be its own.
        let has_whole_gpus = self.shares.is_empty() && self.gpus.iter().all(|gpus| gpus.kind.mig.is_none());
        let trusts_zero = self.samples.is_complete
            && self.samples.nodes_measure
            && has_whole_gpus
            && self.seconds >= SHORTEST_MEASURED_SECONDS;
        match self.samples {
            Samples { has_computed: true, .. } => Activity::Used,
            _ if !trusts_zero || self.may_be_busy_on_mig() => Activity::NotMeasured,
            Samples { has_held_memory: true, .. } => Activity::MemoryOnly,
            _ => Activity::NoUseSeen,
        }
    }

    /// `None` also for a zero that may be false.
    pub fn peak_gpu_memory_mib(&self) -> Option<u64> {
        self.samples.peak_memory_mib.filter(|&mib| mib > 0 || self.activity() == Activity::NoUseSeen)
    }
}
