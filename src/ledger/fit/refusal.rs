//! Whether a partition admits a job at all.

use crate::model::{NodeNeeds, Partition, Pending};

/// Why a partition would not start a job even on empty nodes, with the most or least that it allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    Seconds(u64),
    Nodes(u64),
    TooFewNodes(u64),
    Barred,
    Down,
}

pub fn refusal(partition: &Partition, needs: &NodeNeeds) -> Option<Refusal> {
    let seconds = needs.seconds.filter(|&seconds| seconds != NodeNeeds::UNLIMITED).unwrap_or(0);
    (partition.max_job_seconds.filter(|&most| most < seconds.into()).map(Refusal::Seconds))
        .or(partition.max_job_nodes.filter(|&most| most < needs.nodes.into()).map(Refusal::Nodes))
        .or((partition.min_job_nodes > needs.nodes.into())
            .then_some(Refusal::TooFewNodes(partition.min_job_nodes)))
        .or(partition.down.then_some(Refusal::Down))
}

pub fn admits(partition: &Partition, needs: &NodeNeeds) -> bool {
    refusal(partition, needs).is_none()
}

/// Whether the partition is known to bar the job's account or QOS.
pub fn bars(partition: &Partition, job: &Pending) -> bool {
    partition.access.admits(Some(&job.account), job.qos.as_deref()) == Some(false)
}
