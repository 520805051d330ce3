//! What one job counts towards limits.

use super::taken::{NodeSize, Taken};
use crate::model::{
    BillingWeights, Limit, Measure, Memory, Name, NodeNeeds, Partition, Request, Resource, Scope, ShareKind,
};

/// An amount that is known only within bounds, as when it depends on the nodes that a job gets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Bounds {
    pub least: u64,
    pub most: u64,
}

impl Bounds {
    pub fn exactly(amount: u64) -> Self {
        Self { least: amount, most: amount }
    }

    pub fn map(self, change: impl Fn(u64) -> u64) -> Self {
        Self { least: change(self.least), most: change(self.most) }
    }

    pub fn with(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self { least: combine(self.least, other.least), most: combine(self.most, other.most) }
    }
}

/// The sizes of the nodes that a job may get.
#[derive(Debug, Clone, Copy, Default)]
pub struct NodeSizes {
    smallest: NodeSize,
    largest: NodeSize,
}

impl NodeSizes {
    pub fn of(node: NodeSize) -> Self {
        let or = |unknown| NodeSize {
            cpus: node.cpus.or(Some(unknown)),
            memory_mib: node.memory_mib.or(Some(unknown)),
            ..node
        };
        Self { smallest: or(0), largest: or(u64::MAX) }
    }

    /// Widens the sizes to include `other`.
    pub fn include(&mut self, other: Self) {
        type Pick = fn(u64, u64) -> u64;
        let combine = |own: NodeSize, other: NodeSize, pick: Pick, pick_sockets: Pick| NodeSize {
            gpus: pick(own.gpus, other.gpus),
            cpus: own.cpus.zip(other.cpus).map(|(own, other)| pick(own, other)),
            memory_mib: own.memory_mib.zip(other.memory_mib).map(|(own, other)| pick(own, other)),
            cpu_step: pick(own.cpu_step, other.cpu_step),
            sockets: pick_sockets(own.sockets, other.sockets),
            ..own
        };
        // With fewer sockets, each is larger.
        self.smallest = combine(self.smallest, other.smallest, u64::min, u64::max);
        self.largest = combine(self.largest, other.largest, u64::max, u64::min);
    }
}

#[derive(Default)]
pub struct JobAmounts<'a> {
    pub nodes: u64,
    pub cpus: Bounds,
    pub memory_mib: Bounds,
    pub minutes: Bounds,
    pub gpus: Vec<GpuAmount<'a>>,
    /// For an exclusive job, the most GPUs that its nodes may have.
    pub gpus_of_whole_nodes: u64,
    pub shares: Vec<(ShareKind, u64)>,
    pub other: &'a [(Name, u64)],
    /// `billing` counts only where there are no `weights` to work it out.
    pub weights: Option<&'a BillingWeights>,
    pub billing: Bounds,
    /// The most such jobs that one node holds.
    pub jobs_on_a_node: u64,
}

pub struct GpuAmount<'a> {
    pub gpu_type: &'a str,
    pub count: u64,
    /// The job names this type. A limit on a type stops only such jobs, although other jobs use it up too.
    pub named: bool,
}

impl<'a> JobAmounts<'a> {
    /// The amounts of a job that has not started. `needs` may differ from the request's own.
    pub fn new(
        request: &'a Request,
        needs: &NodeNeeds,
        partition: &Partition,
        sizes: &NodeSizes,
        weights: Option<&'a BillingWeights>,
    ) -> Self {
        let (nodes, gpus) = (u64::from(needs.nodes), u64::from(needs.gpus));
        let whole = partition.whole_memory_by_default.then_some(Memory::WholeNode);
        let needs = &NodeNeeds { memory: needs.memory.or(partition.default_memory()).or(whole), ..*needs };
        let [least, most] = [&sizes.smallest, &sizes.largest].map(|node| Taken::new(needs, partition, node));
        let (is_exclusive, largest) = (least.is_exclusive(), &sizes.largest);
        let mut cpus = Bounds { least: least.cpus.min(most.cpus), most: least.cpus.max(most.cpus) };
        let other_reading = match needs.memory {
            Some(Memory::PerNodeOrCpu(size)) => size.saturating_mul(cpus.most),
            Some(Memory::PerNodeOrDefault { size, .. }) => size.into(),
            _ => 0,
        };
        let memory = Bounds {
            least: least.memory_mib.unwrap_or(0),
            most: most.memory_mib.or(largest.memory_mib).unwrap_or(0).max(other_reading),
        };
        let shares_of_a_node =
            [(Some(largest.gpus), gpus), (largest.cpus, cpus.least), (largest.memory_mib, memory.least)];
        let jobs_on_a_node =
            shares_of_a_node.iter().filter_map(|&(size, each)| size?.checked_div(each)).min();
        // The needs of an uneven job are those of its largest node. Another may have a task less.
        if needs.may_be_uneven && !is_exclusive {
            cpus.least = (least.cpus_used / 2).max(1);
        }

        let is_changed = request.gpus.len() == 1 && needs.gpus != request.needs.gpus;
        let gpu_amounts = request.gpus.iter().map(|ask| GpuAmount {
            gpu_type: ask.gpu_type.as_deref().unwrap_or_default(),
            count: if is_changed { gpus * nodes } else { ask.count },
            named: ask.gpu_type.is_some(),
        });
        // The scheduler shows the billing of only one of a job's partitions, and before it has rounded up the CPUs.
        let shown_billing = amount_named(&request.other_tres, "billing");
        Self {
            nodes,
            cpus: cpus.map(|cpus| cpus.saturating_mul(nodes)),
            memory_mib: memory.map(|size| size.saturating_mul(nodes)),
            minutes: match needs.seconds.filter(|&seconds| seconds != NodeNeeds::UNLIMITED) {
                Some(seconds) => Bounds::exactly(seconds.div_ceil(60).into()),
                None => Bounds { least: 0, most: partition.max_job_seconds.unwrap_or(u64::MAX) / 60 },
            },
            gpus: gpu_amounts.collect(),
            gpus_of_whole_nodes: if is_exclusive { largest.gpus.saturating_mul(nodes) } else { 0 },
            shares: request.shares.clone(),
            other: &request.other_tres,
            weights,
            billing: Bounds {
                least: if request.placement.partitions.len() > 1 { 0 } else { shown_billing },
                most: u64::MAX,
            },
            jobs_on_a_node: jobs_on_a_node.filter(|_| !is_exclusive).unwrap_or(1).max(1),
        }
    }

    /// How much of the resource the job takes or, with `only_named`, how much the scheduler checks before it starts.
    pub fn of(&self, resource: &Resource, only_named: bool) -> Bounds {
        let gpus = |counts: &dyn Fn(&GpuAmount<'_>) -> bool| {
            let least = self
                .gpus
                .iter()
                .filter(|gpus| counts(gpus))
                .map(|gpus| gpus.count)
                .fold(0, u64::saturating_add);
            let wants_others = least == 0 && self.gpus.iter().any(|gpus| gpus.named);
            Bounds { least, most: if wants_others { 0 } else { least.max(self.gpus_of_whole_nodes) } }
        };
        match resource {
            Resource::Jobs => Bounds::exactly(1),
            Resource::Nodes => Bounds::exactly(self.nodes),
            Resource::Cpus => self.cpus,
            Resource::MemoryMib => self.memory_mib,
            Resource::Gpus => gpus(&|_| true),
            Resource::GpusOfType(name) => {
                gpus(&|gpus| (gpus.named || !only_named) && name.eq_ignore_ascii_case(gpus.gpu_type))
            }
            Resource::Shares(kind) => Bounds::exactly(
                self.shares.iter().find(|(own, _)| own == kind).map_or(0, |&(_, units)| units),
            ),
            Resource::Billing => {
                self.weights.map_or(self.billing, |weights| self.billed(weights, only_named))
            }
            Resource::Other(name) => Bounds::exactly(amount_named(self.other, name)),
        }
    }

    fn billed(&self, weights: &BillingWeights, only_named: bool) -> Bounds {
        let total = |bound: fn(Bounds) -> u64| {
            let cost = |(resource, weight): &(Resource, f64)| match resource {
                Resource::Billing => 0.0,
                _ => bound(self.of(resource, only_named)) as f64 * weight,
            };
            let largest = weights.largest_of.iter().map(cost).fold(0.0, f64::max);
            (largest + weights.sum_of.iter().map(cost).sum::<f64>()) as u64
        };
        Bounds { least: total(|bounds| bounds.least), most: total(|bounds| bounds.most) }
    }

    /// The amount that is compared with the limit's value. `time_factor` multiplies the job's minutes.
    pub fn under(&self, limit: &Limit, only_named: bool, time_factor: f64) -> Bounds {
        let mut amount = self.of(&limit.resource, only_named);
        if limit.scope == Scope::EachNodeOfAJob {
            amount = amount.map(|amount| amount / self.nodes.max(1));
        }
        match limit.measure {
            Measure::Held | Measure::Minimum => amount,
            Measure::Minutes => amount.with(self.minutes, |amount, minutes| {
                amount.saturating_mul((minutes as f64 * time_factor) as u64)
            }),
            // Any past use below the value lets a job that uses the resource start.
            Measure::PastMinutes => amount.map(|amount| amount.min(1)),
        }
    }

    /// Whether the job surely passes the limit, of which at least `left` is not in use.
    pub fn surely_passes(&self, limit: &Limit, left: u64, time_factor: f64) -> bool {
        let asked = self.under(limit, true, time_factor);
        if limit.measure == Measure::Minimum { asked.least >= limit.value } else { asked.most <= left }
    }
}

fn amount_named(amounts: &[(Name, u64)], name: &str) -> u64 {
    amounts.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map_or(0, |&(_, amount)| amount)
}
