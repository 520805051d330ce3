//! Narrows an overview to some partitions and types, and to the nodes where a job fits.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::job::Search;
use super::{Findings, Item, Job, NodeView, Overview, PartitionView, Row};
use crate::ledger::{ByState, Refusal};
use crate::model::{GpuKind, Name, State};

/// What to keep of an overview. An empty list keeps all partitions or types.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub partitions: Vec<String>,
    pub types: Vec<String>,
    pub job: Option<Job>,
    /// Leave out the partitions that bar this account or QOS.
    pub account: Option<String>,
    pub qos: Option<String>,
    /// Keep hidden partitions too. Otherwise a hidden partition is kept only if `partitions` names it.
    pub all: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum UnknownName {
    #[error("there is no GPU {what} {typed:?}; choose from {}", .choices.join(", "))]
    Name { what: &'static str, typed: String, choices: Vec<String> },
    #[error("this cluster has no GPU {0} to choose from; leave out --{0}")]
    NoChoice(&'static str),
}

impl Filter {
    /// Applies the filter. The remaining rows still count whole partitions, but a node keeps only what was asked for.
    pub fn narrow(&self, overview: &mut Overview, now: Timestamp) -> Result<Findings, UnknownName> {
        let mut search = self.job.map(|job| Search::new(job, overview, self.checks_access(), now));
        let Some(types) = &mut overview.types else { return Ok(Findings::default()) };
        // The exporter may have withheld the partitions or the nodes.
        let mut none = Vec::new();
        let partitions = overview.partitions.as_mut().unwrap_or(&mut none);
        self.check(types, partitions)?;
        partitions.retain(|partition| self.has_partition(partition));
        let is_barred = |partition: &mut PartitionView| {
            partition.access.admits(self.account.as_deref(), self.qos.as_deref()) == Some(false)
        };
        let barred =
            Vec::from_iter(partitions.extract_if(.., is_barred).filter_map(|partition| partition.name));
        for partition in partitions.iter_mut() {
            // The API has the name only once.
            partition.settings.name = partition.name.clone().unwrap_or_default();
        }
        if let Some(nodes) = &mut overview.nodes {
            nodes.retain_mut(|node| self.narrow_node(node, partitions, search.as_mut()));
        }
        self.narrow_rows(types);
        overview.visible_types.iter_mut().for_each(|types| self.narrow_rows(types));
        partitions.iter_mut().for_each(|partition| self.narrow_rows(&mut partition.types));
        let mut findings = search.map(|search| search.findings).unwrap_or_default();
        findings.refusals.extend(barred.into_iter().map(|name| (name, Refusal::Barred)));
        Ok(findings)
    }

    pub fn checks_access(&self) -> bool {
        self.account.is_some() || self.qos.is_some()
    }

    fn check(&self, types: &[Row], partitions: &[PartitionView]) -> Result<(), UnknownName> {
        let misspelt = |what, typed: &String, choices: BTreeSet<String>| match choices.is_empty() {
            true => UnknownName::NoChoice(what),
            false => UnknownName::Name { what, typed: typed.clone(), choices: Vec::from_iter(choices) },
        };
        let names = |all: bool| {
            let listed = partitions.iter().filter(move |partition| all || !partition.hidden);
            listed.filter_map(|partition| partition.name.as_deref())
        };
        if let Some(typed) = self.partitions.iter().find(|typed| !names(true).any(|name| name == *typed)) {
            return Err(misspelt("partition", typed, names(self.all).map(String::from).collect()));
        }
        let items =
            || types.iter().filter(|row| row.availability.total > 0).map(|row| &row.availability.item);
        match self.types.iter().find(|typed| !items().any(|item| is_called(item, typed))) {
            Some(typed) => Err(misspelt("type", typed, items().map(Item::to_string).collect())),
            None => Ok(()),
        }
    }

    fn has_partition(&self, partition: &PartitionView) -> bool {
        match &partition.name {
            Some(name) if !self.partitions.is_empty() => self.partitions.iter().any(|typed| typed == name),
            _ => self.all || !partition.hidden,
        }
    }

    fn has_type(&self, item: &Item) -> bool {
        self.types.is_empty() || self.types.iter().any(|typed| is_called(item, typed))
    }

    /// Keeps the rows of the wanted types, and the `any` row, since jobs that take any type compete for them.
    fn narrow_rows(&self, rows: &mut Vec<Row>) {
        let has_some = rows.iter().any(|row| self.has_type(&row.availability.item));
        rows.retain(|row| {
            self.has_type(&row.availability.item)
                || has_some && row.availability.item.gpu_type == GpuKind::ANY
        });
    }

    /// Narrows one node, and returns whether any of its types is left. `partitions` are the wanted ones.
    fn narrow_node(
        &self,
        node: &mut NodeView,
        partitions: &[PartitionView],
        search: Option<&mut Search>,
    ) -> bool {
        node.types.retain(|availability| self.has_type(&availability.item));
        if node.hidden && !self.all && self.partitions.is_empty() {
            return false;
        }
        if let Some(names) = &mut node.partitions {
            let wanted =
                |name: &Name| partitions.iter().find(|partition| partition.name.as_ref() == Some(name));
            names.retain(|name| wanted(name).is_some());
            if names.is_empty() && (!self.partitions.is_empty() || self.checks_access()) {
                return false;
            }
            if node.unavailable.is_none()
                && names.iter().filter_map(wanted).all(|partition| node.offer.room.is_down_in(partition))
            {
                make_unavailable(node);
            }
        }
        if let Some(search) = search {
            // Shards and slices are not what "a GPU" means, unless they were asked for by name.
            let named = |item: &Item| self.types.iter().any(|typed| is_qualified_as(item, typed));
            node.types.retain(|availability| availability.item.is_device() || named(&availability.item));
            let reaches = |partition: &&PartitionView| match (&node.partitions, &partition.name) {
                (Some(names), Some(name)) => names.contains(name),
                (Some(_), None) => false,
                (None, name) => name.is_none() == self.partitions.is_empty(),
            };
            let (mut types, mut open) = (Vec::new(), BTreeSet::new());
            for availability in &node.types {
                let mut fitting = (partitions.iter().filter(reaches))
                    .filter(|partition| search.try_node(node, availability, partition))
                    .peekable();
                types.extend(fitting.peek().map(|_| availability.clone()));
                open.extend(fitting.filter_map(|partition| partition.name.clone()));
            }
            node.types = types;
            if let Some(names) = &mut node.partitions {
                *names = Vec::from_iter(open);
            }
        }
        !node.types.is_empty()
    }
}

/// Marks a node as unavailable, for when it takes jobs only through a partition that the filter left out.
fn make_unavailable(node: &mut NodeView) {
    node.unavailable = Some("its partitions are down".to_owned());
    for availability in &mut node.types {
        let allocated = availability.states[State::Allocated];
        availability.states = ByState::default();
        availability.states[State::Allocated] = allocated;
        availability.states[State::Unavailable] = availability.total.saturating_sub(allocated);
    }
}

/// Whether `typed` is the item's type, MIG profile, MIG size or name in the tables. Like schedulers, ignores case.
fn is_called(item: &Item, typed: &str) -> bool {
    let profile = item.mig_profile.as_deref();
    let size = profile.and_then(|profile| profile.split('.').next());
    [Some(item.gpu_type.as_str()), profile, size]
        .into_iter()
        .flatten()
        .any(|name| name.eq_ignore_ascii_case(typed))
        || is_qualified_as(item, typed)
}

fn is_qualified_as(item: &Item, typed: &str) -> bool {
    item.qualifier().is_some_and(|qualifier| {
        qualifier.eq_ignore_ascii_case(typed) || item.to_string().eq_ignore_ascii_case(typed)
    })
}
