//! The ledger of one snapshot.

use std::sync::Arc;

use super::demand::Demand;
use super::fit::Matcher;
use super::inventory::{InventoryLookup, Overrides, add_setting_gaps};
use super::running::{Allocations, Allowance};
use super::supply::Supply;
use crate::model::{Partition, Snapshot};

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
        add_setting_gaps(&mut snapshot, &overrides.harmless_settings);
        let Some(inventory) = &snapshot.inventory else {
            return Self { snapshot, ..Self::default() };
        };
        let queue = snapshot.queue.as_deref();
        let lookup = InventoryLookup::new(inventory);
        let supply = Arc::new(Supply::new(&snapshot, inventory, &lookup, overrides));
        let allocations =
            queue.map(|queue| Allocations::new(&queue.running, &inventory.nodes, &lookup, overrides));
        let matcher = Matcher::new(&snapshot, inventory, lookup, &supply);
        let demand = queue.map(|_| Demand::new(&matcher));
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
