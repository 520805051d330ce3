//! Finds in the scheduler's events which nodes have had other GPUs, and which types accounting named at each time.
//!
//! The events count the named types and all GPUs together. So they do not show a swap between two types that are not
//! named, unless the number changed too.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::interval::ALWAYS;
use crate::model::{CapacityHistory, GpuCount, GpuKind, Inventory, Membership, Name, Node};

/// Slurm counts the whole cluster again every five minutes, so its count may follow a node's own event.
const RECOUNT_SECONDS: i64 = 600;

#[derive(Default)]
pub struct NodeChanges {
    /// The cluster's GPUs from each time on.
    counts: Vec<(i64, Vec<GpuCount>)>,
    /// Only for today's nodes, and only for those that have changed.
    unchanged_since: HashMap<Name, i64>,
}

/// A node's GPUs at one moment.
struct Sighting<'a> {
    time: i64,
    /// `None` as the node leaves the cluster.
    gpus: Option<&'a [GpuCount]>,
    /// The types that were named then, or `None` for all.
    named: Option<&'a [GpuCount]>,
}

fn sum(gpus: &[GpuCount], is_wanted: impl Fn(&GpuKind) -> bool) -> u64 {
    gpus.iter().filter(|gpus| is_wanted(&gpus.kind)).map(|gpus| gpus.count).fold(0, u64::saturating_add)
}

fn count(gpus: &[GpuCount], kind: &GpuKind) -> u64 {
    sum(gpus, |own| own.gpu_type.eq_ignore_ascii_case(&kind.gpu_type))
}

fn names(gpus: &[GpuCount], kind: &GpuKind) -> bool {
    !kind.has_unknown_type() && gpus.iter().any(|own| own.kind.gpu_type.eq_ignore_ascii_case(&kind.gpu_type))
}

fn gpus_of(node: &Node) -> Vec<GpuCount> {
    node.devices.iter().map(|devices| GpuCount { kind: devices.kind.clone(), count: devices.total }).collect()
}

impl Sighting<'_> {
    /// A type that only one of the two names is no change, as the list of types may have been extended.
    fn differs(&self, later: &Self) -> bool {
        let Some((old, new)) = self.gpus.zip(later.gpus) else { return self.gpus.is_some() };
        let is_named = |kind: &&GpuKind| {
            [(old, self.named), (new, later.named)]
                .iter()
                .all(|(own, named)| names(own, kind) || named.is_none_or(|named| names(named, kind)))
        };
        let kinds = old.iter().chain(new).map(|gpus| &gpus.kind).filter(|kind| !kind.has_unknown_type());
        sum(old, |_| true) != sum(new, |_| true)
            || kinds.filter(is_named).any(|kind| count(old, kind) != count(new, kind))
    }
}

impl NodeChanges {
    pub fn new(inventory: &Inventory, history: &CapacityHistory) -> Self {
        let memberships = &history.memberships;
        let counts = memberships.iter().map(|each| (each.start.as_second(), each.gpus.clone())).collect();
        let mut changes = Self { counts, unchanged_since: HashMap::default() };
        let today = BTreeMap::from_iter(inventory.nodes.iter().map(|node| (&node.name, gpus_of(node))));
        let sightings = changes.sightings(history, &today);
        let recounts = Vec::from_iter(memberships.windows(2).filter(|pair| is_recount(&pair[0], &pair[1])));
        let recount_times = Vec::from_iter(recounts.iter().map(|pair| pair[1].start.as_second()));

        let (mut found, mut explained) = (Vec::new(), Vec::<RangeInclusive<i64>>::new());
        for (&node, own) in &sightings {
            for pair in own.windows(2) {
                let (before, after) = (&pair[0], &pair[1]);
                if before.differs(after) {
                    let window = before.time..=after.time.saturating_add(RECOUNT_SECONDS);
                    // The change is put as late as it can have been. It ends the cluster's count, as new nodes do.
                    let recount = recount_times.iter().rfind(|time| window.contains(time));
                    let mut starts = changes.counts.iter().map(|(start, _)| start);
                    let time = recount.or_else(|| starts.rfind(|&&start| start > before.time));
                    found.push((node, time.map_or(after.time, |&time| time.min(after.time))));
                    explained.push(window);
                }
                // A node that comes back under its name may be another machine.
                found.extend(before.gpus.is_none().then_some((node, before.time)));
            }
        }
        for (pair, &time) in recounts.iter().zip(&recount_times) {
            if !explained.iter().any(|window| window.contains(&time)) {
                let unseen = today.iter().filter(|(node, _)| sightings[**node][0].time > time);
                let unseen = Vec::from_iter(unseen.map(|(&node, gpus)| (node, &gpus[..])));
                found.extend(suspects(&pair[0].gpus, &pair[1].gpus, unseen).map(|node| (node, time)));
            }
        }
        found.retain(|(node, _)| today.contains_key(node));
        found.sort_by_key(|&(_, time)| time);
        changes.unchanged_since = found.into_iter().map(|(node, time)| (node.clone(), time)).collect();
        changes
    }

    /// Each node's sightings in the order of time, the last of which is today's.
    fn sightings<'a>(
        &'a self,
        history: &'a CapacityHistory,
        today: &'a BTreeMap<&Name, Vec<GpuCount>>,
    ) -> HashMap<&'a Name, Vec<Sighting<'a>>> {
        let mut sightings = HashMap::<_, Vec<_>>::default();
        let mut add =
            |node, time, gpus, named| sightings.entry(node).or_default().push(Sighting { time, gpus, named });
        for event in &history.events {
            let time = event.start.as_second();
            let named = self.counted_at(time);
            // An event without GPUs says that the node had none only if GPUs were counted at all.
            if let Some(gpus) = event.gpus.as_deref().filter(|gpus| !gpus.is_empty() || !named.is_empty()) {
                event.nodes.iter().for_each(|node| add(node, time, Some(gpus), Some(named)));
            }
        }
        for membership in &history.memberships {
            membership.left.iter().for_each(|node| add(node, membership.start.as_second(), None, None));
        }
        today.iter().for_each(|(&node, gpus)| add(node, ALWAYS.end, Some(gpus), None));
        sightings.values_mut().for_each(|own| own.sort_by_key(|sighting| sighting.time));
        sightings
    }

    fn counted_at(&self, time: i64) -> &[GpuCount] {
        let earlier = &self.counts[..self.counts.partition_point(|&(start, _)| start <= time)];
        earlier.last().map_or(&[], |(_, gpus)| gpus)
    }

    /// The time from which a node of today is taken to have had today's GPUs.
    pub fn unchanged_since(&self, node: &Name) -> i64 {
        self.unchanged_since.get(node).copied().unwrap_or(ALWAYS.start)
    }

    pub(super) fn times(&self) -> impl Iterator<Item = i64> {
        self.unchanged_since.values().copied()
    }

    /// Whether a GPU that accounting left without a type at this time can have been of `kind`. Where every GPU's type
    /// was named, the record has merely lost it, as with select/linear.
    pub fn may_be_nameless(&self, kind: &GpuKind, time: i64) -> bool {
        let counted = self.counted_at(time);
        !names(counted, kind) || sum(counted, GpuKind::has_unknown_type) == 0
    }
}

/// Whether the same nodes had other GPUs than before.
fn is_recount(before: &Membership, after: &Membership) -> bool {
    fn sighting(membership: &Membership) -> Sighting<'_> {
        Sighting { time: 0, gpus: Some(&membership.gpus), named: Some(&[]) }
    }
    let has_same_nodes = after.joined.is_empty() && after.left.is_empty();
    let are_counted = !before.gpus.is_empty() && !after.gpus.is_empty();
    has_same_nodes && are_counted && sighting(before).differs(&sighting(after))
}

/// The nodes that may be behind a change of the cluster's GPUs that no node's own events show.
fn suspects<'a>(
    old: &[GpuCount],
    new: &[GpuCount],
    mut nodes: Vec<(&'a Name, &[GpuCount])>,
) -> impl Iterator<Item = &'a Name> {
    let is_nameless = |kind: &GpuKind| !names(old, kind) || !names(new, kind);
    // A node that got a named type needs no suspicion, as its earlier runs cannot be of that type.
    let got_named_type =
        new.iter().any(|gpus| !is_nameless(&gpus.kind) && gpus.count > count(old, &gpus.kind));
    let concerns_nameless = !got_named_type && sum(old, is_nameless) != sum(new, is_nameless);
    nodes.retain(|(_, gpus)| concerns_nameless && sum(gpus, is_nameless) > 0);
    // If one node can have gained all the new GPUs, those that are too small for that are cleared.
    let gained = sum(new, |_| true).saturating_sub(sum(old, |_| true));
    let is_large = |(_, gpus): &(_, &[GpuCount])| sum(gpus, |_| true) > gained;
    if nodes.iter().any(is_large) {
        nodes.retain(is_large);
    }
    nodes.into_iter().map(|(node, _)| node)
}
