//! The ledger of one snapshot.

use std::sync::Arc;

use super::demand::Demand;
use super::fit::Matcher;
use super::inventory::{InventoryLookup, Overrides};
use super::running::Allocations;
use super::supply::Supply;
use crate::model::Snapshot;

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
    pub fn new(snapshot: Snapshot, overrides: &Overrides) -> Self {
        let Some(inventory) = &snapshot.inventory else {
            return Self { snapshot, ..Self::default() };
        };
        let queue = snapshot.queue.as_deref();
        let lookup = InventoryLookup::new(inventory);
        let supply = Arc::new(Supply::new(&snapshot, inventory, &lookup, overrides));
        let allocations = queue.map(|queue| Allocations::new(&queue.running, &lookup, overrides));
        let matcher = Matcher::new(&snapshot, inventory, lookup, &supply);
        let demand = queue.map(|_| Demand::new(&matcher, snapshot.limits.as_deref()));
        Self { snapshot, supply: Some(supply), matcher: Some(matcher), demand, allocations }
    }
}
