//! Which nodes a waiting job may use, as sets over the inventory.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};

use super::index::Types;
use super::node_set::{NodeSet, SparseNodeSet};
use crate::model::{Ask, Features, GpuKind, Inventory, Name, Node, Placement, Reservation, Size};

/// The nodes that share a property.
type Group = SparseNodeSet;

fn groups<K: Hash + Eq>(members: impl Iterator<Item = (K, usize)>) -> HashMap<K, Group> {
    let mut groups = HashMap::<K, Group>::default();
    members.for_each(|(key, position)| groups.entry(key).or_default().push(position));
    groups
}

/// The devices of a node, by kind and number.
pub type Shape<'a> = Vec<(&'a GpuKind, u64)>;

pub struct Places<'a> {
    nodes: &'a [Node],
    pub types: &'a Types<'a>,
    /// `None` stands for the nodes that every partition reaches.
    by_partition: HashMap<Option<&'a str>, Group>,
    by_feature: HashMap<&'a str, Group>,
    by_reservation: HashMap<&'a str, Group>,
    /// In the order of `Types::kinds`.
    by_kind: Vec<(&'a GpuKind, Group)>,
    /// The nodes that have a first kind, those that have a second, and so on.
    by_kind_count: Vec<Group>,
    by_shape: HashMap<Shape<'a>, Group>,
    /// The partitions whose every node has GPUs.
    only_gpus: HashSet<&'a Name>,
}

fn shape(node: &Node) -> Shape<'_> {
    node.devices.iter().map(|devices| (&devices.kind, devices.total)).collect()
}

pub fn fits(ask: &Ask, kind: &GpuKind) -> bool {
    let size_fits = match ask.size {
        Size::Any => true,
        Size::WholeGpu => kind.mig.is_none(),
        Size::MigSlices(slices) => kind.slices() == Some(slices),
    };
    size_fits && ask.gpu_type.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&kind.gpu_type))
}

impl<'a> Places<'a> {
    pub fn new(inventory: &'a Inventory, types: &'a Types<'a>, reservations: &'a [Reservation]) -> Self {
        let nodes = inventory.nodes.as_slice();
        let each = || nodes.iter().enumerate();
        let partitions = each().flat_map(|(position, node)| {
            let named = node.partitions.iter().flatten().map(|name| Some(name.as_str()));
            named.chain(node.partitions.is_none().then_some(None)).map(move |name| (name, position))
        });
        let features = each()
            .flat_map(|(position, node)| node.features.iter().map(move |name| (name.as_str(), position)));
        let kinds = each()
            .flat_map(|(position, node)| node.devices.iter().map(move |devices| (&devices.kind, position)));
        let reserved = reservations.iter().flat_map(|reservation| {
            reservation
                .nodes
                .iter()
                .filter_map(|name| Some((reservation.name.as_str(), types.position(name)?)))
        });
        let mut by_kind = Vec::from_iter(groups(kinds));
        by_kind.sort_unstable_by_key(|&(kind, _)| kind);
        let nth_kinds =
            each().flat_map(|(position, node)| (0..node.devices.len()).map(move |nth| (nth, position)));
        let mut gpu_nodes = HashMap::<&Name, u64>::default();
        for name in nodes
            .iter()
            .filter(|node| !node.devices.is_empty())
            .flat_map(|node| node.partitions.iter().flatten())
        {
            *gpu_nodes.entry(name).or_default() += 1;
        }
        let only_gpus = (inventory.partitions.iter()).filter(|partition| {
            gpu_nodes.get(&partition.name).is_some_and(|&count| Some(count) == partition.node_count)
        });
        Self {
            nodes,
            types,
            only_gpus: only_gpus.map(|partition| &partition.name).collect(),
            by_partition: groups(partitions),
            by_feature: groups(features),
            by_reservation: groups(reserved),
            by_kind,
            by_kind_count: groups(nth_kinds).into_values().collect(),
            by_shape: groups(each().map(|(position, node)| (shape(node), position))),
        }
    }

    fn union<'g>(&self, groups: impl IntoIterator<Item = &'g Group>) -> NodeSet {
        let mut set = NodeSet::with_capacity(self.nodes.len());
        groups.into_iter().for_each(|group| group.add_to(&mut set));
        set
    }

    fn every_node(&self) -> NodeSet {
        let mut set = NodeSet::with_capacity(self.nodes.len());
        set.insert_range(..);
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
        let mut set = if placement.partitions.is_empty() {
            self.every_node()
        } else {
            let names = partitions.into_iter().map(|name| Some(name.as_str())).chain([None]);
            self.union(names.filter_map(|name| self.by_partition.get(&name)))
        };
        if let Some(features) = &placement.features {
            self.keep_those_with(features, &mut set);
        }
        if !placement.reservations.is_empty() {
            let reserved =
                placement.reservations.iter().filter_map(|name| self.by_reservation.get(name.as_str()));
            set.intersect_with(&self.union(reserved));
        }
        if let Some(names) = &placement.only_nodes {
            let mut named = self.union([]);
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
                let mut either = self.union([]);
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

    fn fitting(&self, ask: &Ask) -> impl Iterator<Item = &(&'a GpuKind, Group)> {
        self.by_kind.iter().filter(|(kind, _)| fits(ask, kind))
    }

    /// The kinds that would satisfy `ask` among these nodes.
    pub fn kinds_for(&self, ask: &Ask, nodes: &NodeSet) -> Vec<&'a GpuKind> {
        self.fitting(ask).filter(|(_, group)| group.meets(nodes)).map(|&(kind, _)| kind).collect()
    }

    /// The nodes that have a kind which would satisfy `ask`.
    pub fn nodes_with(&self, ask: &Ask) -> NodeSet {
        self.union(self.fitting(ask).map(|(_, group)| group))
    }

    pub fn kinds_anywhere(&self, ask: &Ask) -> Vec<&'a GpuKind> {
        self.fitting(ask).map(|&(kind, _)| kind).collect()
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
    pub fn shapes(&self, nodes: &NodeSet) -> impl Iterator<Item = &Shape<'a>> {
        self.by_shape.iter().filter(|(_, group)| group.meets(nodes)).map(|(shape, _)| shape)
    }

    /// Whether the job is known to have no choice of a node without GPUs.
    pub fn all_have_gpus(&self, placement: &Placement) -> bool {
        let has_gpus = |position: usize| !self.nodes[position].devices.is_empty();
        let named = placement
            .only_nodes
            .as_ref()
            .is_some_and(|names| names.iter().all(|name| self.types.position(name).is_some_and(has_gpus)));
        named
            || !placement.partitions.is_empty()
                && placement.partitions.iter().all(|name| self.only_gpus.contains(name))
    }
}
