//! The ledger of one snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::demand::Demand;
use super::fit::Matcher;
use super::inventory::{InventoryLookup, Overrides};
use super::running::{Allocations, Allowance};
use super::supply::Supply;
use crate::model::{Partition, Snapshot, Unmodelled};

/// Each gap is a series, so their number is bounded.
const MAX_SETTING_GAPS: usize = 50;

/// Every figure that follows from one snapshot. A part is `None` when a source that it needs is not known.
#[derive(Debug, Default)]
pub struct Ledger {
    pub snapshot: Snapshot,
    pub supply: Option<Arc<Supply>>,
    pub matcher: Option<Matcher>,
    pub demand: Option<Demand>,
    pub allocations: Option<Allocations>,
}

impl Ledger {
    pub fn new(mut snapshot: Snapshot, overrides: &Overrides) -> Self {
        let Some(inventory) = &snapshot.inventory else {
            return Self { snapshot, ..Self::default() };
        };
        let of_nodes = inventory.nodes.iter().flat_map(|node| &node.unmodelled);
        let of_partitions = inventory.partitions.iter().flat_map(|partition| &partition.unmodelled);
        let settings =
            BTreeMap::from_iter(of_nodes.chain(of_partitions).map(|found| (&found.setting, found)));
        snapshot.gaps.extend(settings.into_values().take(MAX_SETTING_GAPS).map(Unmodelled::gap));
        let queue = snapshot.queue.as_deref();
        let lookup = InventoryLookup::new(inventory);
        let supply = Arc::new(Supply::new(&snapshot, inventory, &lookup, overrides));
        let allocations = queue.map(|queue| Allocations::new(&queue.running, &lookup, overrides));
        let matcher = Matcher::new(&snapshot, inventory, lookup, &supply);
        let demand = queue.map(|_| Demand::new(&matcher, snapshot.limits.as_deref()));
        Self { snapshot, supply: Some(supply), matcher: Some(matcher), demand, allocations }
    }

    /// What the partition's QOS leaves for a new job; `None` if that is not known.
    pub fn allowance(&self, partition: &Partition) -> Option<Allowance> {
        let allowance =
            self.matcher.as_ref()?.limit_usage.allowance(&partition.name).cloned().unwrap_or_default();
        let sees_all_jobs = self.snapshot.queue.is_some() && !self.snapshot.partial;
        let is_known = self.snapshot.limits.is_some() && (sees_all_jobs || allowance.headroom().is_none());
        (partition.qos.is_none() || is_known).then_some(allowance)
    }
}
