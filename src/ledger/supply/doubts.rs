//! How many jobs surely fit a node under each setting that is not modelled.
//!
//! The scheduler does not show which cores and sockets are in use, so the worst case is taken.

use super::room::Room;
use crate::ledger::arithmetic::{round_up, take};
use crate::ledger::inventory::Taken;
use crate::model::{Binding, NodeNeeds, Partition, Touches, Unmodelled};

pub struct Doubt<'a> {
    pub setting: &'a Unmodelled,
    /// The setting lets at least this many jobs start.
    pub sure_jobs: u64,
}

/// `idle` is the number of GPUs that the jobs could have.
pub fn doubts<'a>(
    needs: &NodeNeeds,
    job: Taken,
    partition: &'a Partition,
    room: &'a Room,
    idle: u64,
) -> impl Iterator<Item = Doubt<'a>> {
    let (cpus, gpus) = (job.cpus, u64::from(needs.gpus));
    let none_if = |is_touched: bool| if is_touched { 0 } else { u64::MAX };
    let times = |left: u64, each: u64| left.checked_div(each).unwrap_or(u64::MAX);
    room.unmodelled.iter().chain(&partition.unmodelled).map(move |setting| {
        let sure_jobs = match setting.touches {
            Touches::AllJobs => 0,
            Touches::OneNode => none_if(needs.nodes <= 1),
            Touches::SeveralNodes => none_if(needs.nodes > 1),
            Touches::SharedNodes => none_if(room.in_use),
            Touches::Preemption => u64::MAX,
            // An exclusive job has every socket.
            Touches::CpusPerSocket(most) if job.is_exclusive() => none_if(most < room.sockets.cpus),
            // Bound GPUs need a socket that is under the limit. Only the first job on a node is sure to span sockets.
            Touches::CpusPerSocket(most) if room.sockets.with_gpus > 0 => {
                let allowed = most.saturating_sub(room.cpus_of(partition));
                let by_socket = gpus_with_cpus_beside(cpus.div_ceil(gpus.max(1)), allowed, idle, room);
                let first = !room.in_use && cpus <= cpus_under_socket_limit(most, partition, room);
                times(by_socket.sum(), gpus).max(first.into())
            }
            Touches::CpusPerSocket(most) => times(cpus_under_socket_limit(most, partition, room), cpus),
            _ if job.is_exclusive() => u64::MAX,
            Touches::SpreadOverSockets => {
                if job.cpus_used > 1 {
                    1
                } else {
                    u64::MAX
                }
            }
            Touches::Binding { enforced } => {
                let is_bound = enforced
                    || needs.binding == Binding::Enforced
                    || needs.binding == Binding::Counted && room.in_use;
                // Where all jobs are bound, one that does not say how many CPUs a GPU needs takes its whole socket.
                let most_jobs = if enforced && partition.cpus_per_gpu.is_none() { 1 } else { u64::MAX };
                match room.sockets.with_gpus {
                    _ if !is_bound => u64::MAX,
                    0 => most_jobs,
                    _ => {
                        let by_socket =
                            gpus_with_cpus_beside(cpus.div_ceil(gpus.max(1)), u64::MAX, idle, room);
                        times(by_socket.map(|sure| sure.min(most_jobs.saturating_mul(gpus))).sum(), gpus)
                    }
                }
            }
            Touches::CpusKeptPerGpu(each) => {
                let others =
                    room.cpus_free.unwrap_or(0).saturating_sub(each.saturating_mul(room.devices_total));
                times(others, job.cpus_of_cores.saturating_sub(each.saturating_mul(gpus)))
            }
        };
        Doubt { setting, sure_jobs }
    })
}

/// The CPUs that are surely free on each socket, the busiest first. The nth busiest has at most an nth of those in use.
fn free_by_socket(room: &Room) -> impl Iterator<Item = u64> {
    let sockets = room.sockets;
    let in_use = sockets.cpus.saturating_mul(sockets.count).saturating_sub(room.cpus_free.unwrap_or(0));
    let cores_in_use = in_use.div_ceil(room.cpu_step.max(1));
    (1..=sockets.count.min(MAX_SOCKETS))
        .map(move |nth| sockets.cpus.saturating_sub((cores_in_use / nth).saturating_mul(room.cpu_step)))
}

/// More than any node has. It keeps a false count cheap.
const MAX_SOCKETS: u64 = 256;

/// For each socket, how many of its idle GPUs surely have `cpus` free CPUs each, out of the `allowed` ones.
/// GPUs are taken to be spread evenly over the sockets that have any, and the idle ones to be on the busiest.
fn gpus_with_cpus_beside(cpus: u64, allowed: u64, mut idle: u64, room: &Room) -> impl Iterator<Item = u64> {
    let on_a_socket = room.devices_total.div_ceil(room.sockets.with_gpus);
    let cpus = round_up(cpus.max(1), room.cpu_step);
    free_by_socket(room).map(move |free| take(&mut idle, on_a_socket).min(free.min(allowed) / cpus))
}

/// The CPUs that the partition's jobs can surely have, if they may use `most` on each socket.
fn cpus_under_socket_limit(most: u64, partition: &Partition, room: &Room) -> u64 {
    let most = most - most % room.cpu_step.max(1);
    let allowed = free_by_socket(room).map(|free| free.min(most)).fold(0, u64::saturating_add);
    allowed.saturating_sub(room.cpus_of(partition))
}
