//! Keeps the counters: adds to a working copy, and shows only what has been saved.

use std::sync::Arc;
use std::time::Duration;

use super::Settings;
use super::workers::Task;
use crate::ledger::{Ledger, Moment, Types, Usage};
use crate::model::Inventory;
use crate::scheduler::Batch;
use crate::source::SourceError;
use crate::state::{StateError, Store, Totals};

pub struct Books {
    store: Option<Store>,
    working: Totals,
    saved: Arc<Usage>,
}

impl Books {
    pub fn in_memory() -> Self {
        Self { store: None, working: Totals::default(), saved: Arc::default() }
    }

    pub fn open(settings: &Settings, cluster: &str) -> Result<Self, StateError> {
        let Some(state_dir) = &settings.state_dir else { return Ok(Self::in_memory()) };
        let (store, totals) = Store::open(state_dir, settings.scheduler, cluster)?;
        tracing::info!(path = %store.path().display(), "keeping the counters");
        Ok(Self { store: Some(store), saved: Arc::new(totals.usage.clone()), working: totals })
    }

    pub fn next_reading(&self, settings: &Settings) -> Task {
        Task::ReadAccounting(self.working.cursor.clone(), settings.accounting_since)
    }

    /// Takes the whole batch, or leaves the cursor where it was so that the batch is read again.
    pub fn enter(
        &mut self,
        batch: Batch,
        inventory: Option<&Inventory>,
        settings: &Settings,
    ) -> Result<(), SourceError> {
        let needs_nodes =
            batch.runs.iter().flat_map(|run| &run.gpus).any(|held| held.kind.has_unknown_type());
        if needs_nodes && inventory.is_none() {
            let cause = "finished runs take their GPU types from the nodes, which have not been read";
            return Err(SourceError::unusable(cause, "mend the nodes source, and they will be counted"));
        }
        if !batch.runs.is_empty() {
            let types = inventory.map(Types::new);
            let mut usage = self.working.usage.clone();
            for mut run in batch.runs {
                if let Some(types) = &types {
                    run.gpus = types.settle(&run);
                }
                usage.add_run(&run, settings.collectors.users);
            }
            let limit = settings.collectors.max_series;
            if usage.largest_family() > limit {
                let cause = format!("a counter would have more than {limit} series");
                return Err(SourceError::unusable(cause, "raise --max-series, and the runs will be counted"));
            }
            self.working.usage = usage;
        }
        self.working.cursor = Some(batch.cursor);
        Ok(())
    }

    /// Counts how long the devices, and those that were idle and wanted, were seen as the ledger has them.
    pub fn observe(&mut self, ledger: &Ledger, devices: Duration, idle_wanted: Duration) {
        self.working.usage.add_devices(ledger, devices);
        self.working.usage.add_idle_wanted(ledger, idle_wanted);
    }

    /// If the write fails, the working copy waits for the next one, and nothing that is shown can fall after a restart.
    pub fn save(&mut self, now: Moment, hold: Duration) -> Result<(), StateError> {
        self.working.usage.release(now, hold);
        if let Some(store) = &self.store {
            store.save(&self.working)?;
        }
        self.saved = Arc::new(self.working.usage.clone());
        Ok(())
    }

    /// To be called once what was saved has been published.
    pub fn mark_shown(&mut self, now: Moment) {
        self.working.usage.mark_shown(now);
    }

    pub fn saved(&self) -> Arc<Usage> {
        Arc::clone(&self.saved)
    }
}
