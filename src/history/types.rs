//! Finds the types of GPU that a past run's record leaves out.

use crate::ledger::InventoryLookup;
use crate::model::{Inventory, Run};
use crate::scheduler::History;

pub struct RunTypes<'a> {
    #[expect(dead_code)]
    history: &'a dyn History,
    lookup: InventoryLookup,
}

impl<'a> RunTypes<'a> {
    pub fn new(inventory: &Inventory, history: &'a dyn History) -> Self {
        Self { history, lookup: InventoryLookup::new(inventory) }
    }

    pub fn settle(&mut self, run: &mut Run) {
        run.gpus = self.lookup.settle(run);
    }
}
