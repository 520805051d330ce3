//! A single poll, for the commands that print and exit. It leaves the state directory alone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Settings;
use super::counter_store::CounterStore;
use super::source_health::SourceHealth;
use super::workers::{Task, TaskOutput, TaskResult, perform};
use crate::ledger::Ledger;
use crate::metrics::Figures;
use crate::model::Source;
use crate::scheduler::{Cluster, Rejects};
use crate::source::SourceError;

/// Reads `sources` side by side. Accounting is read if it is among them.
pub fn poll_once(settings: &Settings, sources: &[Source]) -> Figures {
    let cluster = &settings.cluster;
    let live = Cluster::LIVE_SOURCES.into_iter().filter(|source| sources.contains(source));
    let mut sources_health: Vec<SourceHealth> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            live.map(|source| scope.spawn(move || perform(cluster, source, &Task::Refresh))).collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).map(health_after).collect()
    });
    let ledger = Ledger::new(cluster.snapshot(|_| true), &settings.rules);

    let mut counter_store = CounterStore::in_memory();
    if sources.contains(&Source::Accounting) {
        let started = Instant::now();
        let mut rejects = Rejects::default();
        let result =
            catch_up(&mut counter_store, &ledger, settings, &mut rejects).map(|()| TaskOutput::Refreshed);
        sources_health.push(health_after(TaskResult {
            source: Source::Accounting,
            result,
            rejects,
            duration: started.elapsed(),
        }));
    }
    counter_store.observe(&ledger, Duration::ZERO, Duration::ZERO);
    let all_read = sources_health
        .iter()
        .all(|source_health| source_health.is_up() || source_health.health.source != Source::Accounting);
    Figures {
        scheduler: settings.scheduler,
        ledger: Arc::new(ledger),
        // Part of a catch-up would pass for the whole.
        usage: all_read.then(|| Arc::new(counter_store.into_totals())),
        health: sources_health.into_iter().map(|source_health| source_health.health).collect(),
        published: Timestamp::now(),
        recorded: settings.recorded,
    }
}

fn health_after(report: TaskResult) -> SourceHealth {
    let mut source_health = SourceHealth::new(report.source);
    source_health.health.duration = Some(report.duration);
    match report.result {
        Ok(_) => source_health.succeed(report.rejects),
        Err(error) => source_health.fail(error.to_string()),
    }
    source_health
}

fn catch_up(
    counter_store: &mut CounterStore,
    ledger: &Ledger,
    settings: &Settings,
    rejects: &mut Rejects,
) -> Result<(), SourceError> {
    loop {
        let report = perform(&settings.cluster, Source::Accounting, &counter_store.next_reading(settings));
        let TaskOutput::Batch(batch) = report.result? else { return Ok(()) };
        rejects.count += report.rejects.count;
        rejects.examples.extend(report.rejects.examples);
        let more = batch.more;
        counter_store.enter(batch, ledger.snapshot.inventory.as_deref(), settings)?;
        if !more {
            return Ok(());
        }
    }
}
