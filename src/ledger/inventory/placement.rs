//! Which nodes a waiting job may use, as sets over the inventory.

use std::borrow::Cow;
use std::hash::Hash;
use std::iter::repeat;

use foldhash::{HashMap, HashSet};

use super::lookup::{InventoryLookup, NodeShape};
use super::node_set::NodeSet;
use crate::model::{DeviceSize, Features, GpuKind, GpuRequest, Inventory, Name, Placement, Snapshot};

/// Collects node positions into one set for each key. The positions must come in rising order.
fn groups<K: Hash + Eq>(members: impl Iterator<Item = (K, usize)>) -> HashMap<K, NodeSet> {
    let mut groups = HashMap::<K, NodeSet>::default();
    members.for_each(|(key, position)| groups.entry(key).or_default().push(position));
    groups
}

#[derive(Debug)]
pub struct NodeSelector {
    pub lookup: InventoryLookup,
    all: NodeSet,
    by_partition: HashMap<Name, NodeSet>,
    /// The nodes that every partition reaches.
    in_any_partition: NodeSet,
    by_feature: HashMap<Name, NodeSet>,
    /// The nodes that meet each condition of the waiting jobs. Many jobs have the same one.
    by_condition: HashMap<Features, NodeSet>,
    by_reservation: HashMap<Name, NodeSet>,
    /// In the order of `InventoryLookup::kinds`.
    by_kind: Vec<(GpuKind, NodeSet)>,
    /// For each n from 1 up, the nodes that have at least n kinds of device.
    by_kind_count: Vec<NodeSet>,
    /// The nodes of each shape, keyed by its index in `InventoryLookup::shapes`.
    by_shape: HashMap<usize, NodeSet>,
    /// The nodes with each size of temporary disk, in MiB.
    by_tmp_disk: HashMap<u64, NodeSet>,
    /// The partitions whose every node has GPUs.
    only_gpus: HashSet<Name>,
}

pub fn fits(ask: &GpuRequest, kind: &GpuKind) -> bool {
    let size_fits = match ask.size {
        DeviceSize::Any => true,
        DeviceSize::WholeGpu => kind.mig.is_none(),
        DeviceSize::MigSlices(slices) => kind.slices() == Some(slices),
    };
    size_fits && ask.gpu_type.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&kind.gpu_type))
}

impl NodeSelector {
    pub fn new(inventory: &Inventory, lookup: InventoryLookup, snapshot: &Snapshot) -> Self {
        let nodes = || inventory.nodes.iter().zip(0..);
        let partitions = nodes().flat_map(|(node, at)| node.partitions.iter().flatten().zip(repeat(at)));
        let features = nodes().flat_map(|(node, at)| node.features.iter().zip(repeat(at)));
        let kinds =
            nodes().flat_map(|(node, at)| node.devices.iter().map(|devices| &devices.kind).zip(repeat(at)));
        let nth_kinds = nodes().flat_map(|(node, at)| (0..node.devices.len()).zip(repeat(at)));
        let mut reserved = Vec::from_iter(snapshot.known_reservations().iter().flat_map(|reservation| {
            repeat(&reservation.name).zip(reservation.nodes.iter().filter_map(|name| lookup.position(name)))
        }));
        reserved.sort_unstable_by_key(|&(_, position)| position);
        let mut by_kind = Vec::from_iter(groups(kinds.map(|(kind, at)| (kind.clone(), at))));
        by_kind.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));

        let mut in_any_partition = NodeSet::default();
        let mut gpu_nodes = HashMap::<&Name, u64>::default();
        for (node, position) in nodes() {
            match &node.partitions {
                None => in_any_partition.push(position),
                Some(_) if node.devices.is_empty() => {}
                Some(names) => names.iter().for_each(|name| *gpu_nodes.entry(name).or_default() += 1),
            }
        }
        let only_gpus = (inventory.partitions.iter()).filter(|partition| {
            gpu_nodes.get(&partition.name).is_some_and(|&count| Some(count) == partition.node_count)
        });
        let owned = |(name, position): (&Name, usize)| (name.clone(), position);
        let mut selector = Self {
            by_condition: HashMap::default(),
            only_gpus: only_gpus.map(|partition| partition.name.clone()).collect(),
            by_partition: groups(partitions.map(owned)),
            in_any_partition,
            all: (0..inventory.nodes.len()).collect(),
            by_feature: groups(features.map(owned)),
            by_reservation: groups(reserved.into_iter().map(owned)),
            by_kind,
            by_tmp_disk: groups(nodes().map(|(node, at)| (node.tmp_disk_mib, at))),
            by_kind_count: groups(nth_kinds).into_values().collect(),
            by_shape: groups(lookup.shape_of.iter().copied().zip(0..)),
            lookup,
        };
        let jobs = snapshot.queue.iter().flat_map(|queue| &queue.pending);
        for features in jobs.filter_map(|job| job.request.placement.features.as_ref()) {
            if let Cow::Owned(nodes) = selector.with_features(features) {
                selector.by_condition.insert(features.clone(), nodes);
            }
        }
        selector
    }

    /// The nodes of `partition` with a kind that one of `asks` accepts. `None` or an empty `asks` sets no condition.
    pub fn nodes_in(&self, partition: Option<&Name>, asks: &[GpuRequest]) -> NodeSet {
        let placement = Placement { partitions: Vec::from_iter(partition.cloned()), ..Placement::default() };
        let nodes = self.nodes_for(&placement);
        let of_kinds = asks.iter().flat_map(|ask| self.fitting(ask)).map(|(_, nodes)| nodes);
        if asks.is_empty() { nodes } else { nodes.intersection(&NodeSet::union(of_kinds)) }
    }

    pub fn nodes_for(&self, placement: &Placement) -> NodeSet {
        self.nodes_through(&placement.partitions, placement)
    }

    /// The nodes that `placement` allows, with `partitions` in place of its own partitions.
    pub fn nodes_through<'n>(
        &self,
        partitions: impl IntoIterator<Item = &'n Name>,
        placement: &Placement,
    ) -> NodeSet {
        let mut set = self.meeting(placement);
        if !placement.partitions.is_empty() {
            // Intersect before the union, so that a large partition is never copied for a job with a narrow condition.
            let named = partitions.into_iter().filter_map(|name| self.by_partition.get(name));
            let parts =
                Vec::from_iter(named.chain([&self.in_any_partition]).map(|nodes| nodes.intersection(&set)));
            set = Cow::Owned(NodeSet::union(&parts));
        }
        let mut set = set.into_owned();
        self.positions(&placement.excluded_nodes).for_each(|position| set.remove(position));
        set
    }

    /// The nodes that have what a placement asks for, in any partition.
    fn meeting(&self, placement: &Placement) -> Cow<'_, NodeSet> {
        let reserved = placement.reservations.iter().filter_map(|name| self.by_reservation.get(name));
        let with_disk = self.by_tmp_disk.iter().filter(|&(&size, _)| size >= placement.tmp_disk_mib);
        let of_type = |name: &Name| {
            let kinds = self.by_kind.iter().filter(|(kind, _)| name.eq_ignore_ascii_case(&kind.gpu_type));
            NodeSet::union(kinds.map(|(_, nodes)| nodes))
        };
        let conditions = ((!placement.reservations.is_empty()).then(|| NodeSet::union(reserved)).into_iter())
            .chain(placement.only_nodes.iter().map(|names| self.positions(names).collect()))
            .chain((placement.tmp_disk_mib > 0).then(|| NodeSet::union(with_disk.map(|(_, nodes)| nodes))))
            .chain(placement.types_together.iter().map(of_type));
        let features = placement.features.iter().map(|features| self.with_features(features));
        self.in_each(conditions.map(Cow::Owned).chain(features))
    }

    fn with_features(&self, features: &Features) -> Cow<'_, NodeSet> {
        if let Some(nodes) = self.by_condition.get(features) {
            return Cow::Borrowed(nodes);
        }
        match features {
            Features::Has(name) => self.by_feature.get(name).map(Cow::Borrowed).unwrap_or_default(),
            Features::All(parts) => self.in_each(parts.iter().map(|part| self.with_features(part))),
            Features::Either(parts) => {
                let sets = Vec::from_iter(parts.iter().map(|part| self.with_features(part)));
                Cow::Owned(NodeSet::union(sets.iter().map(Cow::as_ref)))
            }
        }
    }

    /// The intersection of `sets`, or every node if there are none.
    fn in_each<'a>(&'a self, sets: impl Iterator<Item = Cow<'a, NodeSet>>) -> Cow<'a, NodeSet> {
        sets.reduce(|one, other| Cow::Owned(one.intersection(&other))).unwrap_or(Cow::Borrowed(&self.all))
    }

    fn positions(&self, names: &[Name]) -> impl Iterator<Item = usize> {
        names.iter().filter_map(|name| self.lookup.position(name))
    }

    fn fitting(&self, ask: &GpuRequest) -> impl Iterator<Item = &(GpuKind, NodeSet)> {
        self.by_kind.iter().filter(|(kind, _)| fits(ask, kind))
    }

    /// The kinds that would satisfy `ask` among these nodes.
    pub fn kinds_for(&self, ask: &GpuRequest, nodes: &NodeSet) -> Vec<&GpuKind> {
        self.fitting(ask).filter(|(_, group)| group.meets(nodes)).map(|(kind, _)| kind).collect()
    }

    pub fn kinds_anywhere(&self, ask: &GpuRequest) -> Vec<&GpuKind> {
        self.fitting(ask).map(|(kind, _)| kind).collect()
    }

    /// How many pairs of a node and a kind would satisfy `ask`.
    pub fn choices(&self, ask: &GpuRequest, nodes: &NodeSet) -> usize {
        // If every kind fits, `by_kind_count` gives the same sum in fewer passes over the nodes.
        if self.fitting(ask).count() == self.by_kind.len() {
            return self.by_kind_count.iter().map(|group| group.count_common(nodes)).sum();
        }
        self.fitting(ask).map(|(_, group)| group.count_common(nodes)).sum()
    }

    /// Each shape that some of these nodes have.
    pub fn shapes(&self, nodes: &NodeSet) -> impl Iterator<Item = &NodeShape> {
        self.by_shape
            .iter()
            .filter(|(_, group)| group.meets(nodes))
            .map(|(&index, _)| &self.lookup.shapes[index])
    }

    /// Whether every node that the job may use is known to have GPUs.
    pub fn all_have_gpus(&self, placement: &Placement) -> bool {
        let named = placement.only_nodes.as_ref().is_some_and(|names| {
            names.iter().all(|name| self.lookup.shape(name).is_some_and(|shape| !shape.is_empty()))
        });
        named
            || !placement.partitions.is_empty()
                && placement.partitions.iter().all(|name| self.only_gpus.contains(name))
    }
}
