//! Whether the job that a user describes would start on a node.

use std::time::Duration;

use jiff::Timestamp;

use super::{Availability, NodeView, PartitionView};
use crate::ledger::{Offer, admits, fit};
use crate::model::{Cause, Memory, Needs, Sharing, State};

/// What a job needs of one node. What it leaves open comes from the partition's defaults.
#[derive(Debug, Clone, Copy, Default)]
pub struct Job {
    pub gpus: u64,
    pub cpus: Option<u64>,
    pub memory_mib: Option<u64>,
    pub time: Option<Duration>,
}

impl Job {
    /// Also by preempting the jobs of a lower tier, which takes nothing but the partition.
    pub(super) fn fits(
        &self,
        node: &NodeView,
        availability: &Availability,
        partition: &PartitionView,
        now: Timestamp,
    ) -> bool {
        let (settings, is_device) = (partition.settings(), availability.item.is_device());
        let needs = Needs {
            gpus: if is_device { Needs::count(self.gpus) } else { 1 },
            cpus: self.cpus.map_or((partition.cpus_per_gpu != Some(0)).into(), Needs::count),
            takes_default_cpus: self.cpus.is_none(),
            memory: self.memory_mib.map(Memory::PerNode),
            seconds: self.time.map(|time| Needs::count(time.as_secs())),
            ..Needs::default()
        };
        let taken = if partition.sharing == Sharing::Exclusive { node.room.devices_total } else { self.gpus };
        let is_allowed = !partition.forbids_gpus && partition.headroom.is_none_or(|more| taken <= more);
        if !admits(&settings, &needs) || if is_device { !is_allowed } else { availability.free() < self.gpus }
        {
            return false;
        }

        let (mut devices, mut room) = (availability.states, node.room.clone());
        if room.cpu_step == 0 {
            devices[State::Stranded] = 0;
        }
        let is_in_service = node.unavailable.is_none() && devices[State::Reserved] == 0;
        for held in node
            .preemptible
            .iter()
            .filter(|held| is_in_service && held.tier.is_some_and(|tier| tier < partition.tier))
        {
            devices[State::Free] = devices[State::Free].saturating_add(held.count(&availability.item));
            room = room.without(None, held.cpus, held.memory_mib);
        }
        let offer = Offer {
            room,
            devices,
            reserved_from: node.free_until.map(|deadline| deadline.time),
            planned_from: node.planned_from,
            maybe_planned_from: None,
            now: Some(now),
        };
        // What is not known of the job is left to its user.
        fit(&needs, &settings, &offer) >= Cause::Unknown
    }
}
