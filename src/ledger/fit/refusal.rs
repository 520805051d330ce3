//! Whether a partition admits a job at all.

use crate::model::{NodeNeeds, Partition};

/// Why a partition would not start a job even on empty nodes, with the most that it allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    Seconds(u64),
    Nodes(u64),
    Down,
}

pub fn refusal(partition: &Partition, needs: &NodeNeeds) -> Option<Refusal> {
    let seconds = needs.seconds.filter(|&seconds| seconds != NodeNeeds::UNLIMITED).unwrap_or(0);
    (partition.max_job_seconds.filter(|&most| most < seconds.into()).map(Refusal::Seconds))
        .or(partition.max_job_nodes.filter(|&most| most < needs.nodes.into()).map(Refusal::Nodes))
        .or(partition.down.then_some(Refusal::Down))
}

pub fn admits(partition: &Partition, needs: &NodeNeeds) -> bool {
    refusal(partition, needs).is_none()
}
