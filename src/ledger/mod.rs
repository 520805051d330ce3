//! Pure arithmetic on the model: what state each device is in, who waits for it, and who used it.

mod allocations;
mod allowance;
mod arithmetic;
mod asks;
mod by_name;
mod by_state;
mod causes;
mod demand;
mod fit;
mod holdings;
mod idle_nodes;
mod idle_wanted;
pub mod maintenance;
mod node_set;
mod node_states;
mod partitions;
pub mod period;
mod placement;
mod preemptible;
mod reserved;
mod room;
mod runnable;
mod supply;
#[cfg(test)]
pub mod tests;
mod types;
pub mod usage;
mod why;

pub use allocations::Allocations;
pub use allowance::{Holder, Reached};
pub use by_name::ByName;
pub use by_state::ByState;
pub use demand::Demand;
pub use fit::{Offer, fit};
pub use holdings::{gpu_jobs, holdings};
pub use node_states::NodeStates;
pub use partitions::Rules;
pub use preemptible::Preemptible;
pub use reserved::deadlines;
pub use room::Room;
pub use runnable::{Refusal, admits};
pub use supply::Supply;
pub use types::Types;
pub use why::{Explainer, Explanation, NodeReport, Wait, WaitCause, explain};

use crate::model::Snapshot;
use arithmetic::add;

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
