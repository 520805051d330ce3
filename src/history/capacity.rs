//! Chooses where the capacity of a past period comes from.

use jiff::Timestamp;

use super::period::PeriodRuns;
use super::types::node_changes;
use crate::ledger::period::{Capacity, NodeChanges};
use crate::model::{CapacityHistory, GpuCount};

pub enum CapacityBasis {
    Events { has_memberships: bool, gaps: Vec<String> },
    Inventory { events_problem: Option<String> },
    Declared { with_inventory: bool },
    Unknown,
}

impl CapacityBasis {
    pub fn word(&self) -> Option<&'static str> {
        match self {
            Self::Events { .. } => Some("events"),
            Self::Inventory { .. } => Some("inventory"),
            Self::Declared { .. } => Some("declared"),
            Self::Unknown => None,
        }
    }
}

fn has_nameless_gpus(history: &CapacityHistory) -> bool {
    history
        .memberships
        .iter()
        .flat_map(|membership| &membership.gpus)
        .any(|gpus| gpus.kind.has_unknown_type())
}

/// The capacity that the user `declared`, or else that of the scheduler's events, or else today's nodes.
pub fn capacity(runs: &PeriodRuns<'_>, declared: &[GpuCount], now: Timestamp) -> (Capacity, CapacityBasis) {
    let inventory = runs.inventory();
    let mut events_problem = None;
    if let Some((inventory, settings)) = inventory.zip(runs.settings.as_ref()).filter(|_| declared.is_empty())
    {
        let since = runs.bounds.since.unwrap_or(Timestamp::UNIX_EPOCH);
        let scheduler = settings.cluster.history();
        match scheduler.capacity(since, runs.bounds.until.unwrap_or(now)) {
            Ok(Some(mut history)) => {
                // GPUs without a type get that of today's nodes, and only later events show whether those changed.
                let of_all_time = has_nameless_gpus(&history).then(|| node_changes(inventory, scheduler));
                let changes = of_all_time.transpose().unwrap_or_else(|error| {
                    history.gaps.push(error.to_string());
                    None
                });
                let changes = changes.unwrap_or_else(|| NodeChanges::new(inventory, &history));
                let basis = CapacityBasis::Events {
                    has_memberships: !history.memberships.is_empty(),
                    gaps: history.gaps.clone(),
                };
                return (Capacity::recorded(inventory, &history, changes), basis);
            }
            Ok(None) => {}
            Err(error) => events_problem = Some(error.to_string()),
        }
    }
    let capacity = Capacity::constant(inventory, declared);
    let basis = match (capacity.is_unknown(), declared.is_empty()) {
        (true, _) => CapacityBasis::Unknown,
        (false, true) => CapacityBasis::Inventory { events_problem },
        (false, false) => CapacityBasis::Declared { with_inventory: inventory.is_some() },
    };
    (capacity, basis)
}
