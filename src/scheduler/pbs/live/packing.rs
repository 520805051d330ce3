//! Which GPUs PBS gives to one-GPU jobs on a host whose CPUs and memory are divided over vnodes.

use crate::model::Stranded;
use crate::scheduler::pbs::values::Amounts;

/// Far more than a host has GPUs, so that a false count cannot hold up a poll.
const MAX_SPREAD_JOBS: usize = 256;

/// A host after as many equal jobs as possible have started on it.
pub struct Packing {
    pub jobs: u64,
    /// For each vnode, the GPUs that no job got.
    pub unused_gpus: Vec<u64>,
    pub cause: Stranded,
}

impl Packing {
    /// `rooms` has what a further job may have of each vnode.
    pub fn new(mut rooms: Vec<Amounts>, job: Amounts) -> Self {
        let mut unused_gpus = Vec::from_iter(rooms.iter().map(|room| room.gpus));
        let mut take = |index: usize, room: &mut Amounts, wanted: Amounts| {
            let part = wanted.min(*room);
            unused_gpus[index] -= part.gpus;
            // The job that takes a vnode's last CPU closes it, with whatever else it has left.
            *room =
                if part.cpus > 0 && part.cpus == room.cpus { Amounts::default() } else { room.minus(part) };
            wanted.minus(part)
        };
        let mut jobs = 0_u64;
        for (index, room) in rooms.iter_mut().enumerate() {
            let count = fitting(*room, job);
            take(index, room, job.times(count));
            jobs = jobs.saturating_add(count);
        }
        // PBS spreads a job over vnodes, in their order, only if none has room for all of it.
        for _ in 0..MAX_SPREAD_JOBS {
            if fitting(rooms.iter().copied().sum(), job) == 0 {
                break;
            }
            rooms.iter_mut().enumerate().fold(job, |wanted, (index, room)| take(index, room, wanted));
            jobs = jobs.saturating_add(1);
        }
        let left: Amounts = rooms.into_iter().sum();
        let lacks_memory = left.gpus > 0 && left.cpus >= job.cpus;
        Self { jobs, unused_gpus, cause: if lacks_memory { Stranded::Memory } else { Stranded::Cpus } }
    }
}

/// How many jobs of one GPU fit into `room`.
pub fn fitting(room: Amounts, job: Amounts) -> u64 {
    let others = [room.cpus.checked_div(job.cpus), room.memory_kib.checked_div(job.memory_kib)];
    others.into_iter().flatten().fold(room.gpus, u64::min)
}
