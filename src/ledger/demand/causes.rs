//! For each idle device, what keeps off it the waiting job that is nearest to having it.

use std::collections::BTreeSet;

use foldhash::HashMap;
use jiff::Timestamp;

use super::idle_nodes::IdleNodes;
use super::idle_wanted::Want;
use crate::ledger::by_state::ByState;
use crate::ledger::fit::{Offer, fit};
use crate::ledger::inventory::{NodeSet, Partitions, Places, fits};
use crate::ledger::supply::{Supply, deadlines};
use crate::model::{
    Ask, Cause, Deadline, Memory, Name, Needs, Node, Partition, Placement, Queue, Request, Size, Snapshot,
};

/// By a node's position in the inventory, and a kind's among its devices.
pub type Causes = HashMap<(usize, usize), Cause>;

/// Jobs with the same one get the same answer from each node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Question<'a> {
    partition: Option<&'a Name>,
    needs: Needs,
}

/// The kinds that a job accepts: a type, if it names one, and a size.
type Kinds<'a> = (Option<&'a Name>, Size);

pub struct CauseFinder<'a> {
    pub nodes: &'a [Node],
    pub supply: &'a Supply,
    pub places: &'a Places<'a>,
    /// With their own defaults, which are what waiting jobs get.
    pub partitions: &'a Partitions,
    pub queue: &'a Queue,
    pub deadlines: HashMap<&'a str, Deadline>,
    /// The memory of the nodes of each partition that has a default for each GPU.
    node_sizes: HashMap<&'a Name, BTreeSet<u64>>,
    /// Without the limits and the reservations, no job is known to fit.
    pub sees_all: bool,
}

impl<'a> CauseFinder<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        (nodes, queue): (&'a [Node], &'a Queue),
        supply: &'a Supply,
        places: &'a Places<'a>,
        partitions: &'a Partitions,
    ) -> Self {
        let mut node_sizes = HashMap::<_, BTreeSet<_>>::default();
        for node in nodes {
            let names = node.partitions.iter().flatten();
            for name in names.filter(|name| partitions.get(name).memory_per_gpu_mib.is_some()) {
                node_sizes.entry(name).or_default().extend(node.memory_mib);
            }
        }
        Self {
            node_sizes,
            deadlines: deadlines(snapshot.known_reservations(), queue.time.unwrap_or(Timestamp::MIN)),
            sees_all: snapshot.limits.as_ref().is_some_and(|limits| !limits.partial)
                && snapshot.reservations.is_some(),
            nodes,
            supply,
            places,
            partitions,
            queue,
        }
    }

    /// Those kinds of a node that would satisfy `ask`, by their index among its devices.
    fn fitting(&self, ask: &Ask, position: usize) -> impl Iterator<Item = (usize, ByState)> {
        let devices = self.nodes[position].devices.iter().zip(&self.supply.nodes[position].devices);
        (devices.enumerate())
            .filter(|(_, (devices, _))| fits(ask, &devices.kind))
            .map(|(index, (_, &states))| (index, states))
    }

    pub fn nodes_with_idle(&self, ask: &Ask) -> NodeSet {
        let mut idle = NodeSet::with_capacity(self.nodes.len());
        let has_idle = |&position: &usize| self.fitting(ask, position).any(|(_, states)| states.idle() > 0);
        idle.extend(self.places.nodes_with(ask).ones().filter(has_idle));
        idle
    }

    pub fn find(&self, wants: &[Want<'_>]) -> Causes {
        let mut causes = Causes::default();
        if self.supply.nodes.iter().flat_map(|node| &node.devices).all(|states| states.idle() == 0) {
            return causes;
        }
        for ((gpu_type, size), questions) in self.questions(wants) {
            let ask = Ask { gpu_type: gpu_type.cloned(), size, count: 0 };
            let nodes = self.nodes_with_idle(&ask);
            if nodes.is_clear() {
                continue;
            }
            let mut idle = IdleNodes::new(nodes, |position| self.offer(&ask, position));
            for (Question { partition: name, needs }, placements) in questions {
                let usable = placements.iter().map(|placement| self.places.nodes_through(name, placement));
                let partition = self.partition(name);
                idle.add_jobs(usable, needs.nodes as usize, |offer| fit(&needs, partition, offer));
            }
            for (position, cause) in idle.nearest.into_iter().enumerate() {
                let Some(cause) = cause else { continue };
                for (index, _) in self.fitting(&ask, position) {
                    let nearest = causes.entry((position, index)).or_insert(cause);
                    *nearest = cause.max(*nearest);
                }
            }
        }
        causes
    }

    /// Each node is asked each question once, so the fewer there are the better.
    fn questions<'w>(
        &self,
        wants: &'w [Want<'w>],
    ) -> HashMap<Kinds<'w>, HashMap<Question<'w>, Vec<&'w Placement>>> {
        let plans = self.queue.plans.values().chain(self.queue.hidden_plans.values()).copied();
        let times = self.deadlines.values().map(|deadline| deadline.time).chain(plans);
        let mut bounds: Vec<u32> = times
            .filter_map(|time| u32::try_from(time.duration_since(self.queue.time?).as_secs()).ok())
            .chain([Needs::UNLIMITED])
            .collect();
        bounds.sort_unstable();

        // Of jobs that differ only in the amount of memory, the least gets furthest.
        let mut least = HashMap::<(Kinds<'w>, Question<'w>, &'w Placement), Option<Memory>>::default();
        least.reserve(wants.len());
        for want in wants {
            let (request, names) = (want.request, &want.request.placement.partitions);
            for partition in want.closed.routes(names) {
                let mut needs = self.needs_in(self.partition(partition), request);
                // Time limits between the same two deadlines come to the same.
                needs.seconds =
                    needs.seconds.map(|seconds| bounds[bounds.partition_point(|&bound| bound < seconds)]);
                let memory = needs.memory;
                needs.memory = memory.map(|memory| match memory {
                    Memory::PerNode(_) => Memory::PerNode(0),
                    Memory::PerCpu(_) => Memory::PerCpu(0),
                    Memory::PerGpu(_) => Memory::PerGpu(0),
                    Memory::PerNodeOrCpu(_) => Memory::PerNodeOrCpu(0),
                    Memory::PerNodeOrDefault { .. } | Memory::WholeNode => memory,
                });
                let kinds = (want.ask.gpu_type.as_ref(), want.ask.size);
                let kept =
                    least.entry((kinds, Question { partition, needs }, &request.placement)).or_insert(memory);
                *kept = memory.min(*kept);
            }
        }
        let mut questions = HashMap::<_, HashMap<_, Vec<_>>>::default();
        for ((kinds, mut question, placement), memory) in least {
            question.needs.memory = memory;
            questions.entry(kinds).or_default().entry(question).or_default().push(placement);
        }
        questions
    }

    pub fn partition(&self, name: Option<&Name>) -> &'a Partition {
        self.partitions.get(name.map_or("", Name::as_str))
    }

    /// A job shows the default memory of one of its partitions, and gets that of the one in which it starts.
    pub fn needs_in(&self, partition: &Partition, request: &Request) -> Needs {
        let (needs, names) = (request.needs, &request.placement.partitions);
        let default = |partition: &Partition| {
            partition.default_memory().or(partition.whole_memory_by_default.then_some(Memory::WholeNode))
        };
        let is_default = |name: &Name| match (needs.memory, default(self.partitions.get(name))) {
            (Some(Memory::PerNodeOrCpu(shown)), Some(Memory::PerNode(size) | Memory::PerCpu(size))) => {
                shown == size
            }
            (Some(Memory::PerNodeOrDefault { size, cpus, .. }), _) => {
                self.is_other_default(name, size.into(), cpus.into())
            }
            (shown, default) => shown == default,
        };
        let has_default_per_gpu = |name: &Name| self.partitions.get(name).memory_per_gpu_mib.is_some();
        let (memory, is_settled) = match needs.memory {
            // Over REST, partitions do not show that default.
            Some(Memory::PerNodeOrDefault { .. }) if !names.iter().any(has_default_per_gpu) => {
                (needs.memory, false)
            }
            shown if names.iter().any(is_default) => (default(partition).or(shown), true),
            Some(Memory::PerNodeOrDefault { size, .. }) => (Some(Memory::PerNode(size.into())), true),
            shown => (shown, true),
        };
        // Slurm carries the defaults and the QOS of one of a job's partitions over to the others.
        let is_alike = |other: &Partition| {
            (other.cpus_per_gpu, other.memory_per_gpu_mib, &other.qos)
                == (partition.cpus_per_gpu, partition.memory_per_gpu_mib, &partition.qos)
        };
        Needs {
            memory,
            // The job may be let into only some of its partitions.
            complete: needs.complete
                && names.iter().all(|name| is_alike(self.partitions.get(name)))
                && is_settled
                && self.sees_all
                && !partition.down
                && !(partition.restricted && names.len() > 1),
            ..needs
        }
    }

    /// Whether the partition would give these CPUs so much memory, if it had no default for each GPU.
    fn is_other_default(&self, name: &Name, size: u64, cpus: u64) -> bool {
        let partition = self.partitions.get(name);
        match partition
            .memory_per_cpu_mib
            .map(|each| each.saturating_mul(cpus))
            .or(partition.memory_per_job_mib)
        {
            Some(default) => size == default || size == 0,
            // That is a whole node's, with what the node keeps for itself.
            None => {
                size == 0
                    || self
                        .node_sizes
                        .get(name)
                        .is_some_and(|sizes| sizes.range(size - size / 8..=size).next().is_some())
            }
        }
    }

    /// From when the node may have a plan that the scheduler does not show.
    pub fn hidden_plan(&self, node: &Node) -> Option<Timestamp> {
        let partitions = || node.partitions.iter().flatten();
        let is_planned = self.queue.plans.contains_key(&node.name)
            || node.devices.iter().any(|devices| devices.planned > 0);
        if is_planned && partitions().any(|name| self.queue.incomplete_plans.contains(name)) {
            return self.queue.time;
        }
        partitions().filter_map(|name| self.queue.hidden_plans.get(name)).min().copied()
    }

    fn offer(&self, ask: &Ask, position: usize) -> Offer {
        let (node, mut devices) = (&self.nodes[position], ByState::default());
        self.fitting(ask, position).for_each(|(_, states)| devices += states);
        Offer {
            room: self.supply.room(position, node),
            devices,
            reserved_from: self.deadlines.get(node.name.as_str()).map(|deadline| deadline.time),
            planned_from: self.queue.plans.get(&node.name).copied(),
            maybe_planned_from: self.hidden_plan(node),
            now: self.queue.time,
        }
    }
}
