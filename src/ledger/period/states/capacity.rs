//! How many devices each class had over time, and how many of them were out of service.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::device_classes::DeviceClasses;
use crate::ledger::arithmetic::{add, take};
use crate::ledger::period::interval::{ALWAYS, Period, between};
use crate::ledger::period::kind_matching::is_alike;
use crate::ledger::period::steps::{Series, Steps};
use crate::model::{CapacityHistory, GpuCount, GpuKind, Inventory, Membership, Name, Outage};

#[derive(Default)]
pub(super) struct Member {
    /// Each class that the node has devices of, with their count.
    pub devices: Vec<(usize, u64)>,
    /// The node's outages in order, without overlaps.
    pub outages: Vec<(Period, Outage)>,
    in_inventory: bool,
}

pub struct Capacity {
    pub(super) classes: DeviceClasses,
    pub(super) steps: Steps,
    pub(super) members: HashMap<Name, Member>,
    /// Above 0 while the scheduler was down.
    pub(super) stopped: Series,
    /// When the scheduler's own record of its nodes begins.
    pub(super) recorded_since: Option<i64>,
    pub(super) purged_before: Option<i64>,
    pub(super) knows_outages: bool,
    /// The kinds that accounting names, so that a device whose type it left out is hardly one of them.
    pub(super) named_kinds: Vec<GpuKind>,
    /// What a device of no recorded type is shown as.
    nameless: GpuKind,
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
            let mut member = Member { in_inventory: true, ..Member::default() };
            for devices in node.devices.iter().filter(|devices| !is_declared(&devices.kind)) {
                let class = classes.find_or_add(&devices.kind, node.partitions.as_deref(), &mut steps);
                steps.raise(classes.all[class].capacity, &ALWAYS, devices.total);
                member.devices.push((class, devices.total));
            }
            members.insert(node.name.clone(), member);
        }
        let has_mig = kinds().any(|kind| kind.mig.is_some());
        Self {
            stopped: steps.new_series(),
            classes,
            steps,
            members,
            recorded_since: None,
            purged_before: None,
            knows_outages: false,
            named_kinds: Vec::new(),
            nameless: if has_mig { GpuKind::unrecorded() } else { GpuKind::whole(GpuKind::UNKNOWN) },
        }
    }

    pub fn recorded(inventory: &Inventory, history: &CapacityHistory) -> Self {
        let mut capacity = Self { knows_outages: true, ..Self::constant(Some(inventory), &[]) };
        capacity.recorded_since = history.memberships.first().map(|membership| membership.start.as_second());
        capacity.purged_before = history.purged_before.map(|time| time.as_second());
        let counted = history.memberships.last().into_iter().flat_map(|membership| &membership.gpus);
        capacity.named_kinds =
            counted.map(|gpus| gpus.kind.clone()).filter(|kind| !kind.has_unknown_type()).collect();
        let mut outages = capacity.follow_memberships(&history.memberships, inventory);
        for event in &history.events {
            for name in &event.nodes {
                if !capacity.members.contains_key(name) && !event.gpus.is_empty() {
                    let devices =
                        event.gpus.iter().map(|gpus| (capacity.class_of_the_gone(&gpus.kind), gpus.count));
                    let member = Member { devices: devices.collect(), ..Member::default() };
                    capacity.members.insert(name.clone(), member);
                }
                outages.entry(name).or_default().push((between(event.start, event.end), event.outage));
            }
        }
        for (name, outages) in outages {
            capacity.take_out(name, &outages);
        }
        for &(start, end) in &history.stoppages {
            capacity.steps.raise(capacity.stopped, &between(start, end), 1);
        }
        capacity
    }

    pub fn is_unknown(&self) -> bool {
        self.classes.all.is_empty()
    }

    /// Holds the devices that the scheduler counted then, and that no node of today accounts for.
    fn class_of_the_gone(&mut self, kind: &GpuKind) -> usize {
        let kind = if kind.has_unknown_type() { &self.nameless } else { kind };
        self.classes.find_or_add(kind, None, &mut self.steps)
    }

    pub(super) fn is_gone(&self, node: &Name) -> bool {
        self.members.get(node).is_none_or(|member| !member.in_inventory)
    }

    /// Returns when each of today's nodes was not in the cluster. The first membership reaches back for ever.
    fn follow_memberships<'a>(
        &mut self,
        memberships: &'a [Membership],
        inventory: &'a Inventory,
    ) -> HashMap<&'a Name, Vec<(Period, Outage)>> {
        let mut absences = HashMap::<_, Vec<_>>::default();
        let nodes = inventory.nodes.iter().filter(|_| !memberships.is_empty());
        let mut away_since: HashMap<_, _> = nodes.map(|node| (&node.name, ALWAYS.start)).collect();
        let mut present = vec![0_u64; self.classes.all.len()];
        for (index, membership) in memberships.iter().enumerate() {
            let start = if index == 0 { ALWAYS.start } else { membership.start.as_second() };
            for name in &membership.joined {
                if let Some(since) = away_since.remove(name) {
                    absences.entry(name).or_default().push((since..start, Outage::Absent));
                    self.members[name].devices.iter().for_each(|&(class, count)| present[class] += count);
                }
            }
            for name in membership.left.iter().filter(|name| !self.is_gone(name)) {
                if away_since.insert(name, start).is_none() {
                    self.members[name].devices.iter().for_each(|&(class, count)| present[class] -= count);
                }
            }
            let end = memberships.get(index + 1).map_or(ALWAYS.end, |next| next.start.as_second());
            self.reconcile(&membership.gpus, &present, &(start..end));
        }
        for (name, since) in away_since {
            absences.entry(name).or_default().push((since..ALWAYS.end, Outage::Absent));
        }
        absences
    }

    /// Makes the classes add up to what the scheduler `counted` then, since nodes have gone or changed their GPUs.
    fn reconcile(&mut self, counted: &[GpuCount], present: &[u64], during: &Period) {
        let mut totals = BTreeMap::new();
        counted.iter().for_each(|gpus| add(&mut totals, gpus.kind.clone(), gpus.count));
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
            let class = self.class_of_the_gone(&kind);
            self.steps.raise(self.classes.all[class].capacity, during, count);
        }
    }

    fn take_out(&mut self, node: &Name, outages: &[(Period, Outage)]) {
        let Some(member) = self.members.get_mut(node) else { return };
        member.outages = without_overlaps(outages);
        for (during, outage) in &member.outages {
            for &(class, count) in &member.devices {
                let class = &self.classes.all[class];
                match outage {
                    Outage::Absent => self.steps.lower(class.capacity, during, count),
                    Outage::Unavailable => self.steps.raise(class.unavailable, during, count),
                    Outage::PoweredDown => self.steps.raise(class.powered_down, during, count),
                }
            }
        }
    }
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
