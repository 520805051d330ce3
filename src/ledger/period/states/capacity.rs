//! How many devices each class had over time, and how many of them were out of service.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::Timestamp;

use super::device_classes::DeviceClasses;
use crate::ledger::arithmetic::{add, take};
use crate::ledger::period::interval::{ALWAYS, Period, between, overlap};
use crate::ledger::period::kind_matching::is_alike;
use crate::ledger::period::node_changes::NodeChanges;
use crate::ledger::period::steps::{Series, Steps};
use crate::model::{CapacityHistory, GpuCount, GpuKind, Inventory, Membership, Name, Outage};

#[derive(Default)]
pub(super) struct Member {
    /// Each class that the node has devices of, with their count.
    pub devices: Vec<(usize, u64)>,
    /// The node's outages in order, without overlaps.
    pub outages: Vec<(Period, Outage)>,
}

pub struct Capacity {
    pub(super) classes: DeviceClasses,
    pub(super) steps: Steps,
    /// Today's nodes.
    members: HashMap<Name, Member>,
    /// The nodes that are gone, and today's as they were before they changed, if an event has them.
    former_members: HashMap<Name, Member>,
    pub(super) changes: NodeChanges,
    /// Above 0 while the scheduler was down.
    pub(super) stopped: Series,
    /// When the scheduler's own record of its nodes begins.
    pub(super) recorded_since: Option<i64>,
    pub(super) purged_before: Option<i64>,
    pub(super) reservations_purged_before: Option<i64>,
    pub(super) knows_outages: bool,
}

impl Capacity {
    /// Today's nodes, as if they had always been there and up. `declared` takes the place of the kinds that it
    /// names, and the type `any` that of all other whole GPUs.
    pub fn constant(inventory: Option<&Inventory>, declared: &[GpuCount]) -> Self {
        let nodes = inventory.map_or(&[][..], |inventory| &inventory.nodes);
        let kinds = || nodes.iter().flat_map(|node| &node.devices).map(|devices| &devices.kind);
        let mut steps = Steps::default();
        let mut classes = DeviceClasses::default();
        for GpuCount { kind, count } in declared {
            let class = classes.find_or_add(
                kinds().find(|known| is_alike(kind, known)).unwrap_or(kind),
                None,
                &mut steps,
            );
            steps.raise(classes.all[class].capacity, &ALWAYS, *count);
        }
        let is_declared = |kind: &GpuKind| {
            (declared.iter()).any(|own| {
                is_alike(&own.kind, kind) || own.kind.gpu_type == GpuKind::ANY && kind.mig.is_none()
            })
        };
        let mut members = HashMap::default();
        for node in nodes {
            let mut member = Member::default();
            for devices in node.devices.iter().filter(|devices| !is_declared(&devices.kind)) {
                let class = classes.find_or_add(&devices.kind, node.partitions.as_deref(), &mut steps);
                steps.raise(classes.all[class].capacity, &ALWAYS, devices.total);
                member.devices.push((class, devices.total));
            }
            members.insert(node.name.clone(), member);
        }
        Self {
            stopped: steps.new_series(),
            classes,
            steps,
            members,
            former_members: HashMap::default(),
            changes: NodeChanges::default(),
            recorded_since: None,
            purged_before: None,
            reservations_purged_before: None,
            knows_outages: false,
        }
    }

    pub fn recorded(inventory: &Inventory, history: &CapacityHistory, changes: NodeChanges) -> Self {
        // What a node had before it changed is known only from the count of the whole cluster.
        let is_counted = history.memberships.iter().any(|membership| !membership.gpus.is_empty());
        let mut capacity = Self {
            changes: if is_counted { changes } else { NodeChanges::default() },
            recorded_since: history.memberships.first().map(|membership| membership.start.as_second()),
            purged_before: history.purged_before.map(Timestamp::as_second),
            reservations_purged_before: history.reservations_purged_before.map(Timestamp::as_second),
            knows_outages: true,
            ..Self::constant(Some(inventory), &[])
        };
        let memberships = split_at(&history.memberships, capacity.changes.times());
        let mut outages = capacity.follow_memberships(&memberships, inventory);
        let mut former_outages = HashMap::<_, Vec<_>>::default();
        for event in &history.events {
            let during = between(event.start, event.end);
            for name in &event.nodes {
                outages.entry(name).or_default().push((during.clone(), event.outage));
                let before = overlap(&during, &(ALWAYS.start..capacity.todays_since(name)));
                if !before.is_empty() {
                    capacity.add_former_member(name, event.gpus.as_deref(), before.start);
                    former_outages.entry(name).or_default().push((before, event.outage));
                }
            }
        }
        let Self { members, former_members, classes, steps, .. } = &mut capacity;
        for (members, outages) in [(members, outages), (former_members, former_outages)] {
            for (name, outages) in outages {
                members
                    .get_mut(name)
                    .into_iter()
                    .for_each(|member| member.take_out(&outages, classes, steps));
            }
        }
        for &(start, end) in &history.stoppages {
            capacity.steps.raise(capacity.stopped, &between(start, end), 1);
        }
        capacity
    }

    pub fn is_unknown(&self) -> bool {
        self.classes.all.is_empty()
    }

    /// The time from which a node has been as it is today, which never comes for one that is gone.
    pub(super) fn todays_since(&self, node: &Name) -> i64 {
        if self.members.contains_key(node) { self.changes.unchanged_since(node) } else { ALWAYS.end }
    }

    pub(super) fn member(&self, node: &Name, time: i64) -> Option<&Member> {
        if time < self.todays_since(node) { &self.former_members } else { &self.members }.get(node)
    }

    /// Holds the devices that the scheduler counted at `time`, and that no node of today accounts for.
    fn class_of_the_gone(&mut self, kind: &GpuKind, time: i64) -> usize {
        let may_be_mig = |kind: &GpuKind| kind.mig.is_some() && self.changes.may_be_nameless(kind, time);
        let is_whole =
            kind.has_unknown_type() && !self.classes.all.iter().any(|class| may_be_mig(&class.kind));
        let kind = if is_whole { &GpuKind::whole(GpuKind::UNKNOWN) } else { kind };
        self.classes.find_or_add(kind, None, &mut self.steps)
    }

    /// A node whose events lack its GPUs, as maintenance does, is taken to have had as many as today.
    fn add_former_member(&mut self, node: &Name, recorded: Option<&[GpuCount]>, time: i64) {
        if self.former_members.contains_key(node) {
            return;
        }
        let as_recorded = |&(class, count): &(usize, u64)| {
            let kind = &self.classes.all[class].kind;
            let is_nameless = self.changes.may_be_nameless(kind, time);
            GpuCount { kind: if is_nameless { GpuKind::unrecorded() } else { kind.clone() }, count }
        };
        let of_today = || self.members.get(node).into_iter().flat_map(|member| &member.devices);
        let gpus = recorded.map_or_else(|| of_today().map(as_recorded).collect(), <[GpuCount]>::to_vec);
        if !gpus.is_empty() {
            let devices = gpus.iter().map(|gpus| (self.class_of_the_gone(&gpus.kind, time), gpus.count));
            let member = Member { devices: devices.collect(), ..Member::default() };
            self.former_members.insert(node.clone(), member);
        }
    }

    /// Returns when each of today's nodes was not in the cluster as it is today. The first membership reaches back for
    /// ever.
    fn follow_memberships<'a>(
        &mut self,
        memberships: &'a [Membership],
        inventory: &'a Inventory,
    ) -> HashMap<&'a Name, Vec<(Period, Outage)>> {
        let mut absences = HashMap::<_, Vec<_>>::default();
        let nodes = inventory.nodes.iter().filter(|_| !memberships.is_empty());
        let mut away_since: HashMap<_, _> = nodes.map(|node| (&node.name, ALWAYS.start)).collect();
        let mut present = vec![0_u64; self.classes.all.len()];
        // The nodes that are in the cluster, and do not count as today's yet.
        let mut joining = Vec::new();
        for (index, membership) in memberships.iter().enumerate() {
            let time = membership.start.as_second();
            let start = if index == 0 { ALWAYS.start } else { time };
            joining.extend(membership.joined.iter().filter(|name| self.members.contains_key(*name)));
            for name in membership.left.iter().filter(|name| self.members.contains_key(*name)) {
                joining.retain(|other| *other != name);
                if !away_since.contains_key(name) {
                    away_since.insert(name, start);
                    self.members[name].devices.iter().for_each(|&(class, count)| present[class] -= count);
                }
            }
            for name in joining.extract_if(.., |name| self.changes.unchanged_since(name) <= time) {
                if let Some(since) = away_since.remove(name) {
                    absences.entry(name).or_default().push((since..start, Outage::Absent));
                    self.members[name].devices.iter().for_each(|&(class, count)| present[class] += count);
                }
            }
            let end = memberships.get(index + 1).map_or(ALWAYS.end, |next| next.start.as_second());
            self.reconcile(membership, &present, &(start..end));
        }
        for (name, since) in away_since {
            absences.entry(name).or_default().push((since..ALWAYS.end, Outage::Absent));
        }
        absences
    }

    /// Makes the classes add up to what the scheduler `counted` then, since nodes have gone or changed their GPUs.
    fn reconcile(&mut self, counted: &Membership, present: &[u64], during: &Period) {
        let mut totals = BTreeMap::new();
        counted.gpus.iter().for_each(|gpus| add(&mut totals, gpus.kind.clone(), gpus.count));
        if totals.is_empty() {
            return;
        }
        let is_counted = |kind: &GpuKind| totals.contains_key(kind);
        let rest =
            totals.keys().find(|kind| kind.has_unknown_type()).cloned().unwrap_or_else(GpuKind::unrecorded);
        let mut left = totals.clone();
        for (class, &count) in self.classes.all.iter().zip(present) {
            let counted_as = if is_counted(&class.kind) { &class.kind } else { &rest };
            let found = take(left.entry(counted_as.clone()).or_default(), count);
            self.steps.lower(class.capacity, during, count - found);
        }
        for (kind, count) in left.into_iter().filter(|&(_, count)| count > 0) {
            let class = self.class_of_the_gone(&kind, counted.start.as_second());
            self.steps.raise(self.classes.all[class].capacity, during, count);
        }
    }
}

impl Member {
    fn take_out(&mut self, outages: &[(Period, Outage)], classes: &DeviceClasses, steps: &mut Steps) {
        self.outages = without_overlaps(outages);
        for (during, outage) in &self.outages {
            for &(class, count) in &self.devices {
                let class = &classes.all[class];
                match outage {
                    Outage::Absent => steps.lower(class.capacity, during, count),
                    Outage::Unavailable => steps.raise(class.unavailable, during, count),
                    Outage::PoweredDown => steps.raise(class.powered_down, during, count),
                }
            }
        }
    }
}

/// The same memberships, with one that starts at each of `times`.
fn split_at(memberships: &[Membership], times: impl Iterator<Item = i64>) -> Vec<Membership> {
    let mut split = memberships.to_vec();
    for start in times.filter_map(|time| Timestamp::from_second(time).ok()) {
        let position = split.partition_point(|membership| membership.start <= start);
        if let Some(earlier) = split[..position].last().filter(|earlier| earlier.start < start) {
            split.insert(position, Membership { start, gpus: earlier.gpus.clone(), ..Membership::default() });
        }
    }
    split
}

fn without_overlaps(outages: &[(Period, Outage)]) -> Vec<(Period, Outage)> {
    let mut edges: Vec<_> = (outages.iter().filter(|(during, _)| !during.is_empty()))
        .flat_map(|(during, outage)| [(during.start, *outage, 1), (during.end, *outage, -1)])
        .collect();
    edges.sort_unstable();
    let mut open = BTreeMap::<Outage, i64>::new();
    let mut flat = Vec::new();
    for pair in edges.windows(2) {
        let ((start, outage, change), end) = (pair[0], pair[1].0);
        *open.entry(outage).or_default() += change;
        if let Some((&first, _)) = open.iter().find(|&(_, &count)| count > 0 && start < end) {
            flat.push((start..end, first));
        }
    }
    flat
}
