//! A single poll, for the commands that print and exit. It leaves the state directory alone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Settings;
use super::books::Books;
use super::watch::Watch;
use super::workers::{Finding, Report, Task, perform};
use crate::ledger::Ledger;
use crate::metrics::Figures;
use crate::model::Source;
use crate::scheduler::{Cluster, Rejects};
use crate::source::SourceError;

/// Reads `sources` side by side. Accounting is read if it is among them.
pub fn poll_once(settings: &Settings, sources: &[Source]) -> Figures {
    let cluster = &settings.cluster;
    let live = Cluster::LIVE_SOURCES.into_iter().filter(|source| sources.contains(source));
    let mut watches: Vec<Watch> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            live.map(|source| scope.spawn(move || perform(cluster, source, &Task::Refresh))).collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).map(watched).collect()
    });
    let ledger = Ledger::new(cluster.snapshot(|_| true), &settings.rules);

    let mut books = Books::in_memory();
    if sources.contains(&Source::Accounting) {
        let started = Instant::now();
        let mut rejects = Rejects::default();
        let result = catch_up(&mut books, &ledger, settings, &mut rejects).map(|()| Finding::Refreshed);
        watches.push(watched(Report {
            source: Source::Accounting,
            result,
            rejects,
            duration: started.elapsed(),
        }));
    }
    books.observe(&ledger, Duration::ZERO, Duration::ZERO);
    let all_read = watches.iter().all(|watch| watch.is_up() || watch.health.source != Source::Accounting);
    Figures {
        scheduler: settings.scheduler,
        ledger: Arc::new(ledger),
        // Part of a catch-up would pass for the whole.
        usage: all_read.then(|| Arc::new(books.into_totals())),
        health: watches.into_iter().map(|watch| watch.health).collect(),
        published: Timestamp::now(),
        recorded: settings.recorded,
    }
}

fn watched(report: Report) -> Watch {
    let mut watch = Watch::new(report.source);
    watch.health.duration = Some(report.duration);
    match report.result {
        Ok(_) => watch.succeed(report.rejects),
        Err(error) => watch.fail(error.to_string()),
    }
    watch
}

fn catch_up(
    books: &mut Books,
    ledger: &Ledger,
    settings: &Settings,
    rejects: &mut Rejects,
) -> Result<(), SourceError> {
    loop {
        let report = perform(&settings.cluster, Source::Accounting, &books.next_reading(settings));
        let Finding::Batch(batch) = report.result? else { return Ok(()) };
        rejects.count += report.rejects.count;
        rejects.examples.extend(report.rejects.examples);
        let more = batch.more;
        books.enter(batch, ledger.snapshot.inventory.as_deref(), settings)?;
        if !more {
            return Ok(());
        }
    }
}
