//! Whether the job that a user describes would start on a node.

use std::time::Duration;

use jiff::Timestamp;

use super::{Availability, NodeView, PartitionView};
use crate::ledger::{Released, WaitCause, admits, share_pool};
use crate::model::{Memory, NodeNeeds, Partition, Sharing, State};

/// What a job needs of one node. What it leaves open comes from the partition's defaults.
#[derive(Debug, Clone, Copy, Default)]
pub struct Job {
    pub gpus: u64,
    pub cpus: Option<u64>,
    pub memory_mib: Option<u64>,
    pub time: Option<Duration>,
}

impl Job {
    /// Whether the job fits the node in this partition. Preempting a lower tier counts, as that needs no special QOS.
    pub(super) fn fits(
        &self,
        node: &NodeView,
        availability: &Availability,
        partition: &PartitionView,
        now: Timestamp,
    ) -> bool {
        let (settings, is_device) = (
            Partition { name: partition.name.clone().unwrap_or_default(), ..partition.settings.clone() },
            availability.item.is_device(),
        );
        let needs = NodeNeeds {
            gpus: if is_device { NodeNeeds::count(self.gpus) } else { 0 },
            cpus: self.cpus.map_or((partition.cpus_per_gpu != Some(0)).into(), NodeNeeds::count),
            takes_default_cpus: self.cpus.is_none(),
            memory: self.memory_mib.map(Memory::PerNode),
            seconds: self.time.map(|time| NodeNeeds::count(time.as_secs())),
            ..NodeNeeds::default()
        };
        let taken =
            if partition.sharing == Sharing::Exclusive { node.offer.room.devices_total } else { self.gpus };
        let is_allowed = !partition.forbids_gpus && partition.headroom.is_none_or(|more| taken <= more);
        if !admits(&settings, &needs) || is_device && !is_allowed {
            return false;
        }

        let states = availability.states;
        let devices = if is_device { states } else { share_pool(states, self.gpus) };
        let may_preempt = |tier: Option<u64>| {
            states[State::Reserved] == 0 && tier.is_some_and(|tier| tier < partition.tier)
        };
        let preempted = node.preemptible.iter().filter(|held| may_preempt(held.tier)).map(|held| Released {
            partition: None,
            devices: held.count(&availability.item),
            cpus: held.cpus,
            memory_mib: held.memory_mib,
        });
        // `Unknown` counts as a fit: the user has to judge the needs that were not given.
        node.offer.candidate(devices, Some(now)).without(preempted).cause(&needs, &settings)
            >= WaitCause::UNKNOWN
    }
}
