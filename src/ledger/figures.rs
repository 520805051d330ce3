//! The ledger of one snapshot.

use super::demand::Demand;
use super::inventory::{Rules, Types};
use super::running::Allocations;
use super::supply::Supply;
use crate::model::Snapshot;

/// Every figure that follows from one snapshot. A part is `None` when a source that it needs is.
#[derive(Debug, Default)]
pub struct Ledger {
    pub snapshot: Snapshot,
    pub supply: Option<Supply>,
    pub demand: Option<Demand>,
    pub allocations: Option<Allocations>,
}

impl Ledger {
    pub fn new(snapshot: Snapshot, rules: &Rules) -> Self {
        let Some(inventory) = snapshot.inventory.as_deref() else {
            return Self { snapshot, ..Self::default() };
        };
        let queue = snapshot.queue.as_deref();
        let types = Types::new(inventory);
        let supply = Supply::new(&snapshot, inventory, &types, rules);
        let demand = queue.map(|queue| Demand::new(&snapshot, (inventory, queue), &types, &supply));
        let allocations = queue.map(|queue| Allocations::new(&queue.running, &types, rules));
        Self { snapshot, supply: Some(supply), demand, allocations }
    }
}
