//! Keeps the counters: adds to a working copy, and shows only what has been saved.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::settings::Settings;
use crate::ledger::usage::{AccountLabels, AccountLimits, Moment, Usage};
use crate::ledger::{InventoryLookup, Ledger};
use crate::model::Inventory;
use crate::scheduler::Batch;
use crate::source::{Background, SourceError};
use crate::state::{StateError, Store, Totals};

/// The default store keeps the counters only in memory.
#[derive(Default)]
pub struct CounterStore {
    store: Option<Arc<Store>>,
    pub working: Totals,
    /// Runs have been counted since the last write began.
    has_new_runs: bool,
    has_warned_of_accounts: bool,
    pub saved: Saved,
    /// A write that is slow, or stuck on a dead mount.
    writing: Option<Background<Result<Totals, StateError>>>,
}

/// The totals that have been saved, and so may be shown.
#[derive(Default)]
pub struct Saved {
    pub usage: Arc<Usage>,
    pub began: Option<Timestamp>,
    pub position: Option<Timestamp>,
}

impl From<Totals> for Saved {
    fn from(totals: Totals) -> Self {
        Self { usage: Arc::new(totals.usage), began: totals.began, position: totals.position }
    }
}

/// How long a write may hold up the gauges.
const MAX_WAIT: Duration = Duration::from_secs(2);

impl CounterStore {
    pub fn open(state_dir: &Path, scheduler: &str, cluster: &str) -> Result<Self, StateError> {
        let (store, totals) = Store::open(state_dir, scheduler, cluster)?;
        tracing::info!(path = %store.path().display(), "keeping the counters");
        Ok(Self {
            store: Some(Arc::new(store)),
            saved: totals.clone().into(),
            working: totals,
            ..Self::default()
        })
    }

    /// Counts the whole batch or, on an error, leaves the cursor where it was so that the batch is read again.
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
            return Err(SourceError::unusable(cause, "fix the nodes source, and they will be counted"));
        }
        if !batch.runs.is_empty() {
            let lookup = inventory.map(InventoryLookup::new);
            let mut usage = self.working.usage.clone();
            let limit = settings.collectors.max_series;
            let limits = AccountLimits { max_accounts: settings.max_accounts, max_series: limit };
            let mut accounts = AccountLabels::new(limits, &usage);
            for mut run in batch.runs {
                accounts.label_run(&mut run, &usage);
                if let Some(lookup) = &lookup {
                    run.gpus = lookup.settle(&run);
                }
                usage.add_run(&run, settings.collectors.users);
            }
            if accounts.is_full && !std::mem::replace(&mut self.has_warned_of_accounts, true) {
                tracing::warn!(
                    "new accounts are counted as \"other\"; to name more than {}, raise --accounting.max-accounts or --max-series",
                    accounts.named_count()
                );
            }
            if usage.largest_family() > limit {
                let cause = format!("a counter would have more than {limit} series");
                return Err(SourceError::unusable(cause, "raise --max-series, and the runs will be counted"));
            }
            (self.working.usage, self.has_new_runs) = (usage, true);
        }
        if let Some(period) = batch.period {
            self.working.began = self.working.began.or(self.working.cursor.is_none().then_some(period.start));
            self.working.position = Some(period.end);
        }
        self.working.cursor = Some(batch.cursor);
        Ok(())
    }

    /// Counts the time `devices` for each device in its state, and `idle_wanted` for those that are idle and wanted.
    pub fn observe(&mut self, ledger: &Ledger, devices: Duration, idle_wanted: Duration) {
        self.working.usage.add_devices(ledger, devices);
        self.working.usage.add_idle_wanted(ledger, idle_wanted);
    }

    /// Saves the working copy. If the write fails, its totals are not shown until a later write succeeds, so that no
    /// counter that was shown can fall after a restart.
    pub fn save(&mut self, now: Moment, settings: &Settings) -> Result<(), StateError> {
        self.working.usage.release(now, settings.hold);
        self.working.usage.forget(Timestamp::now(), settings.forget_after);
        let Some(store) = self.store.clone() else {
            self.saved = self.working.clone().into();
            return Ok(());
        };
        self.finish_writing()?;
        if self.writing.is_none() {
            let (store, totals) = (Arc::clone(&store), self.working.clone());
            let has_new_runs = std::mem::take(&mut self.has_new_runs);
            self.writing =
                Some(Background::start(move || store.save(&totals, has_new_runs).map(|()| totals)));
            self.finish_writing()?;
        }
        let is_stuck =
            self.writing.as_ref().is_some_and(|writing| writing.progress.last().elapsed() > settings.timeout);
        if is_stuck { Err(StateError::Stuck(store.path())) } else { Ok(()) }
    }

    fn finish_writing(&mut self) -> Result<(), StateError> {
        if let Some(written) = self.writing.as_ref().and_then(|writing| writing.wait(MAX_WAIT)) {
            self.writing = None;
            self.saved = written?.into();
        }
        Ok(())
    }

    /// Notes that the saved series are being served. Call it once they have been published.
    pub fn mark_shown(&mut self, now: Moment) {
        self.working.usage.mark_shown(&self.saved.usage, now);
    }

    /// The totals of a single poll, in which no series is held at 0.
    pub fn into_totals(mut self) -> Usage {
        self.working.usage.release(Moment { uptime: Duration::ZERO, scrapes: 0 }, Duration::ZERO);
        self.working.usage
    }
}
