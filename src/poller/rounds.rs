//! The loop behind `serve`: start every source, wait a little for them, publish.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::counter_store::CounterStore;
use super::source_health::SourceHealth;
use super::workers::{Task, TaskOutput, TaskResult, Worker};
use super::{LatestPoll, Published, Settings};
use crate::ledger::{Ledger, Moment};
use crate::metrics::{Figures, render};
use crate::model::Source;
use crate::scheduler::{Batch, Cluster, Rejects};
use crate::state::StateError;

/// How long a round waits for its slowest source. One that takes longer is published when it comes.
const MAX_WAIT: Duration = Duration::from_secs(3);

/// Between the batches of a catch-up, to leave the accounting server room for others.
const CATCH_UP_PAUSE: Duration = Duration::from_millis(500);

/// A source runs at most this many commands, each under its own deadline. One that takes longer is stuck in a file.
const TIMEOUTS_UNTIL_STUCK: u32 = 4;

/// Polls for ever, unless the saved state cannot be used.
pub fn run(settings: Settings, latest_poll: &LatestPoll) -> Result<Infallible, StateError> {
    let (reports, inbox) = channel();
    let mut poller = Poller {
        workers: Source::ALL.map(|source| Worker::spawn(settings.cluster.clone(), source, reports.clone())),
        sources_health: Source::ALL.map(SourceHealth::new),
        settings,
        latest_poll,
        started: Instant::now(),
        counter_store: None,
        unentered: None,
        last: None,
        save_problem: None,
        refused: Vec::new(),
    };
    let mut next_round = Instant::now();
    let mut publish_by = None;
    let mut catch_up_at = None;
    loop {
        let now = Instant::now();
        if now >= next_round {
            next_round = now + poller.settings.interval;
            publish_by = publish_by.or(Some(now + MAX_WAIT.min(poller.settings.interval * 3 / 4)));
            Cluster::LIVE_SOURCES
                .into_iter()
                .for_each(|source| poller.workers[source as usize].start(Task::Refresh));
            catch_up_at = Some(now);
        }
        if catch_up_at.take_if(|at| now >= *at).is_some() {
            poller.start_accounting();
        }
        let wake =
            [Some(next_round), publish_by, catch_up_at].into_iter().flatten().min().unwrap_or(next_round);
        if let Ok(report) = inbox.recv_timeout(wake.saturating_duration_since(now)) {
            poller.take(report)?;
            publish_by = publish_by.or(Some(now));
        }
        let all_in = poller.workers.iter().all(|worker| worker.busy_since.is_none());
        if publish_by.take_if(|by| all_in || Instant::now() >= *by).is_some() {
            if poller.enter_batch() {
                catch_up_at = Some(Instant::now() + CATCH_UP_PAUSE);
            }
            poller.publish();
        }
    }
}

struct Poller<'a> {
    settings: Settings,
    latest_poll: &'a LatestPoll,
    started: Instant,
    /// Both are in the order of `Source::ALL`.
    workers: [Worker; 4],
    sources_health: [SourceHealth; 4],
    /// `None` until the scheduler has named its cluster.
    counter_store: Option<CounterStore>,
    /// It waits for the end of the round, when the nodes are in.
    unentered: Option<(Batch, Rejects)>,
    last: Option<Seen>,
    save_problem: Option<String>,
    refused: Vec<&'static str>,
}

/// What was last published.
struct Seen {
    ledger: Arc<Ledger>,
    at: Instant,
    nodes_up: bool,
    jobs_up: bool,
}

impl Poller<'_> {
    fn source_health(&mut self, source: Source) -> &mut SourceHealth {
        &mut self.sources_health[source as usize]
    }

    fn start_accounting(&mut self) {
        let task = match &self.counter_store {
            None => Task::OpenCounters(self.settings.state_dir.clone(), self.settings.scheduler),
            Some(counter_store) if self.settings.accounting && self.unentered.is_none() => {
                counter_store.next_reading(&self.settings)
            }
            Some(_) => return,
        };
        self.workers[Source::Accounting as usize].start(task);
    }

    fn take(&mut self, report: TaskResult) -> Result<(), StateError> {
        let TaskResult { source, result, rejects, duration } = report;
        self.workers[source as usize].busy_since = None;
        self.source_health(source).health.duration = Some(duration);
        match result {
            Ok(TaskOutput::Refreshed) => self.source_health(source).succeed(rejects),
            Ok(TaskOutput::Batch(batch)) => self.unentered = Some((batch, rejects)),
            Ok(TaskOutput::CounterStore(counter_store)) => {
                self.counter_store = Some(*counter_store?);
                self.start_accounting();
            }
            Err(error) if source != Source::Accounting || self.settings.accounting => {
                self.source_health(source).fail(error.to_string())
            }
            Err(error) => tracing::debug!("the cluster's name is not known yet: {error}"),
        }
        Ok(())
    }

    /// Says whether there is more to catch up with.
    fn enter_batch(&mut self) -> bool {
        let (Some(counter_store), Some((batch, rejects))) = (&mut self.counter_store, self.unentered.take())
        else {
            return false;
        };
        let more = batch.more;
        // Any nodes that were ever read will do, as types seldom change.
        let inventory =
            if batch.runs.is_empty() { None } else { self.settings.cluster.snapshot(|_| true).inventory };
        let entered = counter_store.enter(batch, inventory.as_deref(), &self.settings);
        match &entered {
            Ok(()) => self.source_health(Source::Accounting).succeed(rejects),
            Err(error) => self.source_health(Source::Accounting).fail(error.to_string()),
        }
        more && entered.is_ok()
    }

    fn now(&self) -> Moment {
        Moment { uptime: self.started.elapsed(), scrapes: self.latest_poll.scrapes() }
    }

    fn publish(&mut self) {
        self.notice_stuck_sources();
        let usable = |source: Source| self.sources_health[source as usize].is_usable(self.settings.max_age);
        let ledger = Arc::new(Ledger::new(self.settings.cluster.snapshot(usable), &self.settings.rules));
        self.count_time(&ledger);
        self.save();

        let mut health: Vec<_> =
            self.sources_health.iter().map(|source_health| source_health.health.clone()).collect();
        let accounting = &mut health[Source::Accounting as usize];
        accounting.problem = self.save_problem.clone().or(accounting.problem.take());
        health.retain(|health| health.source != Source::Accounting || self.settings.accounting);
        let figures = Arc::new(Figures {
            scheduler: self.settings.scheduler,
            ledger,
            usage: self.counter_store.as_ref().map(CounterStore::saved),
            health,
            published: Timestamp::now(),
            recorded: self.settings.recorded,
        });
        let exposition = render(&figures, self.settings.collectors);
        if exposition.refused != self.refused {
            exposition.log_refusals();
            self.refused.clone_from(&exposition.refused);
        }
        self.latest_poll.publish(Published::new(figures, exposition));

        let now = self.now();
        if let Some(counter_store) = &mut self.counter_store {
            counter_store.mark_shown(now);
        }
    }

    fn notice_stuck_sources(&mut self) {
        let limit = self.settings.timeout * TIMEOUTS_UNTIL_STUCK;
        for (worker, source_health) in self.workers.iter().zip(&mut self.sources_health) {
            if worker.busy_since.is_some_and(|since| since.elapsed() > limit) {
                source_health.fail(format!("no answer for over {limit:?}; check the mounts that hold the scheduler's commands and logs, and --state-dir"));
            }
        }
    }

    /// Only time in which the figures were known counts: not an outage, nor a machine that slept.
    fn count_time(&mut self, ledger: &Arc<Ledger>) {
        let (nodes_up, jobs_up) =
            (self.source_health(Source::Nodes).is_up(), self.source_health(Source::Jobs).is_up());
        let seen = Seen { ledger: Arc::clone(ledger), at: Instant::now(), nodes_up, jobs_up };
        if let Some(counter_store) = &mut self.counter_store {
            if let Some(last) = &self.last {
                let elapsed = seen.at - last.at;
                let is_known = last.nodes_up && elapsed <= self.settings.interval + self.settings.max_age;
                let counted = |known: bool| if known { elapsed } else { Duration::ZERO };
                counter_store.observe(&last.ledger, counted(is_known), counted(is_known && last.jobs_up));
            }
            // This creates the series of a kind that is new.
            counter_store.observe(ledger, Duration::ZERO, Duration::ZERO);
        }
        self.last = Some(seen);
    }

    fn save(&mut self) {
        let now = self.now();
        let problem = self
            .counter_store
            .as_mut()
            .and_then(|counter_store| counter_store.save(now, &self.settings).err())
            .map(|error| error.to_string());
        match (&self.save_problem, &problem) {
            (None, Some(problem)) => tracing::warn!(source = "accounting", "source is down: {problem}"),
            (Some(_), None) => tracing::info!("the counters are being saved again"),
            _ => {}
        }
        self.save_problem = problem;
    }
}
