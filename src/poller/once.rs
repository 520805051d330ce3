//! A single poll, for the commands that print and exit. It leaves the state directory alone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::accounting::Accounting;
use super::counter_store::CounterStore;
use super::settings::Settings;
use super::source_health::SourceHealth;
use super::tasks::{Task, TaskOutput, TaskResult, perform, stuck_after};
use crate::metrics::Figures;
use crate::model::Source;
use crate::scheduler::Cluster;
use crate::source::Background;

/// Reads `sources` side by side. Accounting is read if it is among them.
pub fn poll_once(settings: &Settings, sources: &[Source]) -> Figures {
    poll(settings, sources, false)
}

/// Like `poll_once`, but logs no problem, as the caller prints them. A first start leaves out the past, so this also
/// tries the last runs of the accounting.
pub fn check_once(settings: &Settings, sources: &[Source]) -> Figures {
    poll(settings, sources, true)
}

fn poll(settings: &Settings, sources: &[Source], is_check: bool) -> Figures {
    let new_health = |source| {
        let mut health = SourceHealth::new(source);
        health.is_logged = !is_check;
        health
    };
    let start = |source, task| {
        let settings = settings.clone();
        Background::start(move || perform(&settings, source, task))
    };
    let finish = |task: Background<TaskResult>, health: &mut SourceHealth| {
        let (limit, problem) = stuck_after(settings);
        let report = task.wait(limit);
        match &report {
            Some(report) => *health.health.duration.get_or_insert_default() += report.duration,
            None => health.fail(problem),
        }
        report
    };
    let live = Cluster::LIVE_SOURCES.into_iter().filter(|source| sources.contains(source));
    let tasks: Vec<_> = live.map(|source| (new_health(source), start(source, Task::Refresh))).collect();
    let mut all_health = Vec::new();
    for (mut health, task) in tasks {
        if let Some(report) = finish(task, &mut health) {
            health.record(report.result.map(drop), report.counts, Instant::now());
        }
        all_health.push(health);
    }
    let ledger = settings.ledger(|_| true);

    let (mut store, mut accounting, mut is_whole) = (CounterStore::default(), Accounting::default(), true);
    if sources.contains(&Source::Accounting) {
        let (mut health, mut more) = (new_health(Source::Accounting), true);
        while more
            && let Some(mut report) = finish(
                start(Source::Accounting, Task::ReadAccounting(accounting.cursor(&store))),
                &mut health,
            )
        {
            let inventory = ledger.snapshot.inventory.as_deref();
            let entered = report.result.and_then(|output| match output {
                TaskOutput::Batch(batch) => {
                    accounting.enter(&mut store, batch, &mut report.counts, inventory, settings)
                }
                _ => Ok(false),
            });
            more = matches!(entered, Ok(true));
            health.record(entered.map(drop), report.counts, Instant::now());
        }
        if is_check
            && health.is_up()
            && settings.recorded.is_none()
            && let Some(report) = finish(start(Source::Accounting, Task::TryAccounting), &mut health)
        {
            health.record(report.result.map(drop), report.counts, Instant::now());
        }
        is_whole = health.is_up();
        all_health.push(health);
    }
    store.observe(&ledger, Duration::ZERO, Duration::ZERO);
    Figures {
        scheduler: settings.scheduler,
        ledger: Arc::new(ledger),
        // Give no counters if accounting failed midway, as partial totals would look complete.
        usage: is_whole.then(|| Arc::new(store.into_totals())),
        accounts: settings.cluster.history().last_account_tree(),
        other_gaps: all_health
            .iter()
            .filter_map(SourceHealth::gap)
            .chain(settings.cluster.history().gaps())
            .collect(),
        health: all_health.into_iter().map(|source| source.health).collect(),
        published: Timestamp::now(),
        recorded: settings.recorded,
        ..Figures::default()
    }
}
