//! Which nodes a waiting job may use, as sets over the inventory.

use std::hash::Hash;
use std::iter::repeat;

use foldhash::{HashMap, HashSet};

use super::index::{Shape, Types};
use super::node_set::{NodeSet, SparseNodeSet};
use crate::model::{Ask, Features, GpuKind, Inventory, Name, Placement, Reservation, Size};

/// The nodes that share a property.
type Group = SparseNodeSet;

fn groups<K: Hash + Eq>(members: impl Iterator<Item = (K, usize)>) -> HashMap<K, Group> {
    let mut groups = HashMap::<K, Group>::default();
    members.for_each(|(key, position)| groups.entry(key).or_default().push(position));
    groups
}

#[derive(Debug)]
pub struct Places {
    pub types: Types,
    by_partition: HashMap<Name, Group>,
    /// The nodes that every partition reaches.
    in_any_partition: Group,
    by_feature: HashMap<Name, Group>,
    by_reservation: HashMap<Name, Group>,
    /// In the order of `Types::kinds`.
    by_kind: Vec<(GpuKind, Group)>,
    /// The nodes that have a first kind, those that have a second, and so on.
    by_kind_count: Vec<Group>,
    /// By the index of the shape.
    by_shape: HashMap<usize, Group>,
    /// The partitions whose every node has GPUs.
    only_gpus: HashSet<Name>,
}

pub fn fits(ask: &Ask, kind: &GpuKind) -> bool {
    let size_fits = match ask.size {
        Size::Any => true,
        Size::WholeGpu => kind.mig.is_none(),
        Size::MigSlices(slices) => kind.slices() == Some(slices),
    };
    size_fits && ask.gpu_type.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&kind.gpu_type))
}

impl Places {
    pub fn new(inventory: &Inventory, types: Types, reservations: &[Reservation]) -> Self {
        let nodes = || inventory.nodes.iter().zip(0..);
        let partitions = nodes().flat_map(|(node, at)| node.partitions.iter().flatten().zip(repeat(at)));
        let features = nodes().flat_map(|(node, at)| node.features.iter().zip(repeat(at)));
        let kinds =
            nodes().flat_map(|(node, at)| node.devices.iter().map(|devices| &devices.kind).zip(repeat(at)));
        let nth_kinds = nodes().flat_map(|(node, at)| (0..node.devices.len()).zip(repeat(at)));
        let reserved = reservations.iter().flat_map(|reservation| {
            repeat(&reservation.name).zip(reservation.nodes.iter().filter_map(|name| types.position(name)))
        });
        let mut by_kind = Vec::from_iter(groups(kinds.map(|(kind, at)| (kind.clone(), at))));
        by_kind.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));

        let mut in_any_partition = Group::default();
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
        Self {
            only_gpus: only_gpus.map(|partition| partition.name.clone()).collect(),
            by_partition: groups(partitions.map(owned)),
            in_any_partition,
            by_feature: groups(features.map(owned)),
            by_reservation: groups(reserved.map(owned)),
            by_kind,
            by_kind_count: groups(nth_kinds).into_values().collect(),
            by_shape: groups(types.shape_of.iter().copied().zip(0..)),
            types,
        }
    }

    pub fn no_node(&self) -> NodeSet {
        NodeSet::with_capacity(self.types.shape_of.len())
    }

    pub fn every_node(&self) -> NodeSet {
        let mut set = self.no_node();
        set.insert_range(..);
        set
    }

    fn union<'g>(&self, groups: impl IntoIterator<Item = &'g Group>) -> NodeSet {
        let mut set = self.no_node();
        groups.into_iter().for_each(|group| group.add_to(&mut set));
        set
    }

    fn in_partitions<'n>(&self, names: impl IntoIterator<Item = &'n Name>) -> NodeSet {
        self.union(
            names.into_iter().filter_map(|name| self.by_partition.get(name)).chain([&self.in_any_partition]),
        )
    }

    /// The nodes of a partition that have a kind which one of `asks` accepts. Either is no condition if it is empty.
    pub fn nodes_in(&self, partition: Option<&Name>, asks: &[Ask]) -> NodeSet {
        let mut set = if partition.is_some() { self.in_partitions(partition) } else { self.every_node() };
        if !asks.is_empty() {
            set.intersect_with(
                &self.union(asks.iter().flat_map(|ask| self.fitting(ask)).map(|(_, group)| group)),
            );
        }
        set
    }

    pub fn nodes_for(&self, placement: &Placement) -> NodeSet {
        self.nodes_through(&placement.partitions, placement)
    }

    /// With these partitions in place of its own.
    pub fn nodes_through<'n>(
        &self,
        partitions: impl IntoIterator<Item = &'n Name>,
        placement: &Placement,
    ) -> NodeSet {
        let mut set =
            if placement.partitions.is_empty() { self.every_node() } else { self.in_partitions(partitions) };
        if let Some(features) = &placement.features {
            self.keep_those_with(features, &mut set);
        }
        if !placement.reservations.is_empty() {
            let reserved =
                placement.reservations.iter().filter_map(|name| self.by_reservation.get(name.as_str()));
            set.intersect_with(&self.union(reserved));
        }
        if let Some(names) = &placement.only_nodes {
            let mut named = self.no_node();
            named.extend(self.positions(names));
            set.intersect_with(&named);
        }
        for name in &placement.types_together {
            let of_type = self.by_kind.iter().filter(|(kind, _)| name.eq_ignore_ascii_case(&kind.gpu_type));
            set.intersect_with(&self.union(of_type.map(|(_, group)| group)));
        }
        self.positions(&placement.excluded_nodes).for_each(|position| set.remove(position));
        set
    }

    fn positions(&self, names: &[Name]) -> impl Iterator<Item = usize> {
        names.iter().filter_map(|name| self.types.position(name))
    }

    fn keep_those_with(&self, features: &Features, set: &mut NodeSet) {
        match features {
            Features::Has(name) => set.intersect_with(&self.union(self.by_feature.get(name.as_str()))),
            Features::All(parts) => parts.iter().for_each(|part| self.keep_those_with(part, set)),
            Features::Either(parts) => {
                let mut either = self.no_node();
                for part in parts {
                    if let Features::Has(name) = part {
                        self.by_feature.get(name.as_str()).inspect(|group| group.add_to(&mut either));
                    } else {
                        let mut these = set.clone();
                        self.keep_those_with(part, &mut these);
                        either.union_with(&these);
                    }
                }
                set.intersect_with(&either);
            }
        }
    }

    fn fitting(&self, ask: &Ask) -> impl Iterator<Item = &(GpuKind, Group)> {
        self.by_kind.iter().filter(|(kind, _)| fits(ask, kind))
    }

    /// The kinds that would satisfy `ask` among these nodes.
    pub fn kinds_for(&self, ask: &Ask, nodes: &NodeSet) -> Vec<&GpuKind> {
        self.fitting(ask).filter(|(_, group)| group.meets(nodes)).map(|(kind, _)| kind).collect()
    }

    pub fn kinds_anywhere(&self, ask: &Ask) -> Vec<&GpuKind> {
        self.fitting(ask).map(|(kind, _)| kind).collect()
    }

    /// How many pairs of a node and a kind would satisfy `ask`.
    pub fn choices(&self, ask: &Ask, nodes: &NodeSet) -> usize {
        // The same sum, in fewer passes over the nodes.
        if self.fitting(ask).count() == self.by_kind.len() {
            return self.by_kind_count.iter().map(|group| group.count_in(nodes)).sum();
        }
        self.fitting(ask).map(|(_, group)| group.count_in(nodes)).sum()
    }

    /// Each shape that some of these nodes have.
    pub fn shapes(&self, nodes: &NodeSet) -> impl Iterator<Item = &Shape> {
        self.by_shape
            .iter()
            .filter(|(_, group)| group.meets(nodes))
            .map(|(&index, _)| &self.types.shapes[index])
    }

    /// Whether the job is known to have no choice of a node without GPUs.
    pub fn all_have_gpus(&self, placement: &Placement) -> bool {
        let named = placement.only_nodes.as_ref().is_some_and(|names| {
            names.iter().all(|name| self.types.shape(name).is_some_and(|shape| !shape.is_empty()))
        });
        named
            || !placement.partitions.is_empty()
                && placement.partitions.iter().all(|name| self.only_gpus.contains(name))
    }
}
