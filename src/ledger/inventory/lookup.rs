//! Finds nodes and kinds of device in the inventory, and infers the GPU types that a run's record leaves out.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::ledger::arithmetic::add;
use crate::model::{GpuCount, GpuKind, Inventory, Name, NodeCount, Run};

/// The devices of a node, by kind and number.
pub type NodeShape = Vec<(GpuKind, u64)>;

#[derive(Debug)]
pub struct InventoryLookup {
    positions: HashMap<Name, usize>,
    /// The distinct node shapes, of which a cluster has few.
    pub shapes: Vec<NodeShape>,
    /// By a node's position, the index of its shape.
    pub shape_of: Vec<usize>,
    /// The cluster's distinct kinds of device, sorted.
    pub kinds: Vec<GpuKind>,
    /// Every GPU type name, including those of cards that are not cut into MIG instances yet.
    names: BTreeSet<Name>,
}

impl InventoryLookup {
    pub fn new(inventory: &Inventory) -> Self {
        let nodes = &inventory.nodes;
        let (mut shapes, mut known) = (Vec::<NodeShape>::new(), HashMap::default());
        let shape_of = nodes.iter().map(|node| {
            let shape = Vec::from_iter(node.devices.iter().map(|devices| (&devices.kind, devices.total)));
            *known.entry(shape).or_insert_with_key(|shape| {
                shapes.push(shape.iter().map(|&(kind, count)| (kind.clone(), count)).collect());
                shapes.len() - 1
            })
        });
        let shape_of = shape_of.collect();
        let kinds: BTreeSet<_> = shapes.iter().flatten().map(|(kind, _)| kind.clone()).collect();
        let uncut = nodes.iter().flat_map(|node| &node.uncut).map(|uncut| &uncut.gpu_type);
        Self {
            positions: nodes.iter().map(|node| node.name.clone()).zip(0..).collect(),
            names: kinds.iter().map(|kind| &kind.gpu_type).chain(uncut).cloned().collect(),
            kinds: Vec::from_iter(kinds),
            shapes,
            shape_of,
        }
    }

    /// The devices of the node with this name.
    pub fn shape(&self, node: &str) -> Option<&NodeShape> {
        Some(&self.shapes[self.shape_of[self.position(node)?]])
    }

    /// Where a node is in the inventory.
    pub fn position(&self, node: &str) -> Option<usize> {
        self.positions.get(node).copied()
    }

    /// The position of each of a run's nodes, with a function that gives that node's even share of a total.
    pub fn nodes_of(&self, run: &Run) -> impl Iterator<Item = (usize, impl Fn(u64) -> u64)> {
        let hosts = run.hosts.len() as u64;
        (0..).zip(&run.hosts).filter_map(move |(host, name)| {
            Some((self.position(name)?, move |total| total / hosts + u64::from(host < total % hosts)))
        })
    }

    /// The inventory's spelling of a type that may be in another letter case.
    pub fn spelling(&self, gpu_type: &Name) -> Option<&Name> {
        self.names
            .get(gpu_type)
            .or_else(|| self.names.iter().find(|name| name.eq_ignore_ascii_case(gpu_type)))
    }

    /// The run's devices under the inventory's names, each kind once.
    /// An unknown type is inferred from the run's nodes if they leave no doubt.
    pub fn settle(&self, run: &Run) -> Vec<GpuCount> {
        self.settle_among(run, true, |_| true)
    }

    /// As `settle`, for a run whose nodes may have changed since. An unknown type is one of those that `may_be`.
    pub fn settle_among(
        &self,
        run: &Run,
        has_same_nodes: bool,
        may_be: impl Fn(&GpuKind) -> bool,
    ) -> Vec<GpuCount> {
        // Nearly every run is of one known type.
        if let [GpuCount { kind, count: count @ 1.. }] = &run.gpus[..]
            && !kind.has_unknown_type()
        {
            return vec![GpuCount { kind: self.full_name(kind), count: *count }];
        }
        let mut held = BTreeMap::new();
        let (unknown, known): (Vec<_>, Vec<_>) =
            run.gpus.iter().partition(|gpus| gpus.kind.has_unknown_type());
        for gpus in known {
            add(&mut held, self.full_name(&gpus.kind), gpus.count);
        }
        for gpus in unknown {
            // A recorded type has its full count, so the devices of unknown type are of other types.
            let mut candidates = self.devices_of_hosts(run).filter(|_| has_same_nodes).unwrap_or_default();
            candidates.retain(|kind, _| {
                !held.contains_key(*kind)
                    && may_be(kind)
                    && (gpus.kind.has_unknown_size() || kind.slices() == gpus.kind.slices())
            });
            let took_them_all = candidates.values().copied().fold(0, u64::saturating_add) == gpus.count;
            match candidates.first_key_value() {
                Some((&kind, _)) if candidates.len() == 1 => add(&mut held, kind.clone(), gpus.count),
                Some(_) if took_them_all => {
                    held.extend(candidates.into_iter().map(|(kind, count)| (kind.clone(), count)))
                }
                _ => {
                    let possible = if candidates.is_empty() {
                        Vec::from_iter(self.kinds.iter().filter(|kind| may_be(kind)))
                    } else {
                        candidates.into_keys().collect()
                    };
                    let is_whole =
                        gpus.kind.has_unknown_size() && possible.iter().all(|kind| kind.mig.is_none());
                    let kind = if is_whole { GpuKind::whole(GpuKind::UNKNOWN) } else { gpus.kind.clone() };
                    add(&mut held, kind, gpus.count);
                }
            }
        }
        held.into_iter()
            .filter(|&(_, count)| count > 0)
            .map(|(kind, count)| GpuCount { kind, count })
            .collect()
    }

    /// The kind as the inventory names it. A bare MIG size (`3g`) gets its full profile if only one matches.
    fn full_name(&self, kind: &GpuKind) -> GpuKind {
        let gpu_type = self.spelling(&kind.gpu_type).unwrap_or(&kind.gpu_type);
        let only_a_size = kind.mig.as_ref().is_some_and(|profile| profile.is_only_a_size());
        let mut fitting = self
            .kinds
            .iter()
            .filter(|known| only_a_size && known.gpu_type == *gpu_type && known.slices() == kind.slices());
        match (fitting.next(), fitting.next()) {
            (Some(only), None) => only.clone(),
            _ => GpuKind { gpu_type: gpu_type.clone(), mig: kind.mig.clone() },
        }
    }

    /// The total devices of the run's nodes. `None` unless every node is known, and is still in the inventory.
    fn devices_of_hosts(&self, run: &Run) -> Option<BTreeMap<&GpuKind, u64>> {
        if run.node_count != NodeCount::Exact(run.hosts.len() as u64) {
            return None;
        }
        let mut totals = BTreeMap::new();
        for host in &run.hosts {
            for (kind, count) in self.shape(host)? {
                add(&mut totals, kind, *count);
            }
        }
        Some(totals)
    }
}
