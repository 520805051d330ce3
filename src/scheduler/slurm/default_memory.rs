//! Tells the memory that a waiting job asked for from a partition's default. Slurm shows the default of one of the
//! job's partitions as if the job had asked for it, but applies the default of the partition in which the job starts.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::settings::may_have_blocks;
use crate::model::{Inventory, Memory, Name, NodeNeeds, Partition, Queue, Request, Sharing};

/// Fills in `Request::needs_by_partition`. The queue is copied only if it is shared and something changes.
pub fn settle(queue: &mut Arc<Queue>, inventory: &Inventory) {
    let site = Site::new(inventory);
    // Keyed by the address of the old request, so that jobs that shared it share the new one.
    let mut settled = HashMap::<*const Request, Arc<Request>>::default();
    for index in 0..queue.pending.len() {
        let request = &queue.pending[index].request;
        let needs_by_partition = site.needs_by_partition(request);
        if needs_by_partition != request.needs_by_partition {
            let new = || Arc::new(Request { needs_by_partition, ..Request::clone(request) });
            let request = Arc::clone(settled.entry(Arc::as_ptr(request)).or_insert_with(new));
            Arc::make_mut(queue).pending[index].request = request;
        }
    }
}

struct Site<'a> {
    partitions: HashMap<&'a Name, &'a Partition>,
    unlisted: Partition,
    /// The nodes' memory sizes in MiB, for each partition that has `DefMemPerGPU`.
    node_sizes: HashMap<&'a Name, BTreeSet<u64>>,
}

impl<'a> Site<'a> {
    fn new(inventory: &'a Inventory) -> Self {
        let partitions = inventory.partitions.iter();
        let with_default = partitions.clone().filter(|partition| partition.memory_per_gpu_mib.is_some());
        let mut node_sizes: HashMap<_, _> =
            with_default.map(|partition| (&partition.name, BTreeSet::new())).collect();
        for node in &inventory.nodes {
            for name in node.partitions.iter().flatten() {
                node_sizes.entry(name).and_modify(|sizes| sizes.extend(node.memory_mib));
            }
        }
        let partitions = partitions.map(|partition| (&partition.name, partition)).collect();
        Self { partitions, unlisted: Partition::default(), node_sizes }
    }

    /// The job's needs in each of its partitions. Empty if they all equal `request.needs`.
    fn needs_by_partition(&self, request: &Request) -> Vec<NodeNeeds> {
        let shown = request.needs;
        let names = request.placement.partitions.iter();
        let partitions = names.map(|name| self.partitions.get(name).copied().unwrap_or(&self.unlisted));
        // Over REST, partitions do not show their `DefMemPerGPU`.
        let is_open = matches!(shown.memory, Some(Memory::PerNodeOrDefault { .. }))
            && partitions.clone().all(|partition| partition.memory_per_gpu_mib.is_none());
        let shows_default = partitions.clone().any(|partition| self.is_default(&shown, partition));
        let defaults = partitions.clone().map(|partition| {
            [partition.cpus_per_gpu, partition.memory_per_gpu_mib]
                .map(|default| NodeNeeds::count(default.unwrap_or(0)))
        });
        let largest = defaults.clone().fold([0, 0], |most, own| [most[0].max(own[0]), most[1].max(own[1])]);
        let carried_defaults = defaults.clone().any(|own| own != largest).then_some((largest[0], largest[1]));
        let needs_in = |partition: &Partition| {
            let memory = match shown.memory {
                _ if is_open => shown.memory,
                _ if shows_default => default(partition).or(shown.memory),
                Some(Memory::PerNodeOrDefault { size, .. }) => Some(Memory::PerNode(size.into())),
                _ => shown.memory,
            };
            // A job shows the exclusive use of one of its partitions as its own wish.
            let may_share = shown.sharing > Sharing::Shared
                && partition.sharing < shown.sharing
                && partitions.clone().any(|other| other.sharing == shown.sharing);
            NodeNeeds {
                memory,
                carried_defaults,
                sharing: if may_share { Sharing::Shared } else { shown.sharing },
                unsure_if_shared: shown.unsure_if_shared || may_share,
                complete: shown.complete
                    && !is_open
                    && !(request.needs_empty_block && may_have_blocks(&partition.unmodelled)),
                ..shown
            }
        };
        let each = partitions.clone().map(needs_in);
        if each.clone().all(|needs| needs == shown) { Vec::new() } else { each.collect() }
    }

    /// Whether a job that asks for no memory would show the memory of `needs` in this partition.
    fn is_default(&self, needs: &NodeNeeds, partition: &Partition) -> bool {
        match (needs.memory, default(partition)) {
            (Some(Memory::PerNodeOrCpu(shown)), Some(Memory::PerNode(size) | Memory::PerCpu(size))) => {
                shown == size
            }
            (Some(Memory::PerNodeOrDefault { size, cpus, per_gpu }), _) => {
                size == 0
                    || Some(size) == per_gpu.checked_mul(needs.gpus)
                    || self.is_other_default(partition, size.into(), cpus.into())
            }
            (shown, default) => shown == default,
        }
    }

    /// Whether `size` is the memory that the partition would give `cpus` CPUs if it had no `DefMemPerGPU`.
    fn is_other_default(&self, partition: &Partition, size: u64, cpus: u64) -> bool {
        let by_cpus = partition.memory_per_cpu_mib.map(|each| each.saturating_mul(cpus));
        match by_cpus.or(partition.memory_per_job_mib) {
            Some(default) => size == default,
            // With no default, the job shows a whole node's memory, including what the node keeps for itself.
            None => {
                let sizes = self.node_sizes.get(&partition.name);
                sizes.is_some_and(|sizes| sizes.range(size - size / 8..=size).next().is_some())
            }
        }
    }
}

fn default(partition: &Partition) -> Option<Memory> {
    partition.default_memory().or(partition.whole_memory_by_default.then_some(Memory::WholeNode))
}
