//! The rounds of `serve`: start every source, wait a little for them, publish. The caller passes in the time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::accounting::Accounting;
use super::counter_store::CounterStore;
use super::gap_log::GapLog;
use super::latest_poll::LatestPoll;
use super::published::Published;
use super::settings::Settings;
use super::source_health::SourceHealth;
use super::tasks::{Task, TaskOutput, TaskResult, stuck_after};
use crate::ledger::Ledger;
use crate::ledger::usage::Moment;
use crate::metrics::{Figures, render};
use crate::model::{Gap, Name, Privacy, Source};
use crate::scheduler::{Batch, Cluster, RecordCounts};
use crate::source::{Progress, lock};
use crate::state::StateError;

/// How long a round waits for its slowest source. One that takes longer is published when it comes.
const MAX_WAIT: Duration = Duration::from_secs(3);

/// The least pause between the batches of a catch-up, to leave the accounting server room for others.
const CATCH_UP_PAUSE: Duration = Duration::from_millis(500);
const CATCH_UP_LOG_INTERVAL: Duration = Duration::from_secs(60);

pub struct Poller<'a> {
    settings: Settings,
    web_gap: Option<Gap>,
    latest_poll: &'a LatestPoll,
    started: Instant,
    next_round: Instant,
    publish_by: Option<Instant>,
    read_accounting_at: Option<Instant>,
    /// The progress of each source's running task. `busy` and `sources_health` are in the order of `Source::ALL`.
    busy: [Option<Progress>; 4],
    sources_health: [SourceHealth; 4],
    /// `None` until the scheduler has named its cluster.
    counter_store: Option<CounterStore>,
    cluster_name: Option<Name>,
    accounting: Accounting,
    /// An accounting batch that is not counted until the end of the round, when the nodes have been read.
    unentered: Option<(Batch, RecordCounts)>,
    logged_catch_up: Option<Instant>,
    last: Option<Seen>,
    save_problem: Option<String>,
    refused: Vec<&'static str>,
    gap_log: GapLog,
}

/// What was last published.
struct Seen {
    ledger: Arc<Ledger>,
    at: Instant,
    nodes_up: bool,
    jobs_up: bool,
}

impl<'a> Poller<'a> {
    pub fn new(settings: Settings, web_gap: Option<Gap>, latest_poll: &'a LatestPoll, now: Instant) -> Self {
        Self {
            settings,
            web_gap,
            latest_poll,
            started: now,
            next_round: now,
            publish_by: None,
            read_accounting_at: None,
            busy: Default::default(),
            sources_health: Source::ALL.map(SourceHealth::new),
            counter_store: None,
            cluster_name: None,
            accounting: Accounting::default(),
            unentered: None,
            logged_catch_up: None,
            last: None,
            save_problem: None,
            refused: Vec::new(),
            gap_log: GapLog::default(),
        }
    }

    /// Publishes if it is time, and gives the tasks to start. A source that is busy or resting is not asked.
    pub fn tick(&mut self, now: Instant) -> Vec<(Source, Task, Progress)> {
        let all_in =
            self.busy.iter().all(Option::is_none) && self.read_accounting_at.is_none_or(|at| at > now);
        if self.publish_by.take_if(|by| all_in || now >= *by).is_some() {
            self.enter_batch(now);
            self.publish(now);
        }
        let mut tasks = Vec::new();
        if now >= self.next_round {
            self.next_round = now + self.settings.interval;
            self.publish_by.get_or_insert(now + MAX_WAIT.min(self.settings.interval * 3 / 4));
            self.read_accounting_at = Some(now);
            let mut poll = lock(&self.settings.poll);
            (poll.number, poll.uptime) = (poll.number + 1, now - self.started);
            tasks.extend(Cluster::LIVE_SOURCES.map(|source| (source, Task::Refresh)));
        }
        if self.read_accounting_at.take_if(|at| now >= *at).is_some() {
            let task = match &self.counter_store {
                None => Some(Task::OpenCounters),
                Some(_) if !self.settings.accounting => Some(Task::Refresh),
                Some(store) => {
                    self.unentered.is_none().then(|| Task::ReadAccounting(self.accounting.cursor(store)))
                }
            };
            tasks.extend(task.map(|task| (Source::Accounting, task)));
        }
        tasks.retain(|&(source, _)| {
            self.busy[source as usize].is_none() && self.sources_health[source as usize].rested_at(now) == now
        });
        let start =
            |(source, task)| (source, task, self.busy[source as usize].insert(Progress::since(now)).clone());
        tasks.into_iter().map(start).collect()
    }

    pub fn next_tick(&self) -> Instant {
        [self.publish_by, self.read_accounting_at].into_iter().flatten().fold(self.next_round, Instant::min)
    }

    pub fn take(&mut self, report: TaskResult, now: Instant) -> Result<(), StateError> {
        let TaskResult { source, result, counts, duration } = report;
        self.busy[source as usize] = None;
        self.publish_by.get_or_insert(now);
        self.source_health(source).health.duration = Some(duration);
        // Once the counters are open, accounting is read in the same round.
        if !matches!(result, Ok(TaskOutput::CounterStore(..))) {
            self.sources_health[source as usize].rest(duration, self.settings.interval, now);
        }
        match result {
            Ok(TaskOutput::Batch(batch)) => self.unentered = Some((batch, counts)),
            Ok(TaskOutput::CounterStore(counter_store, cluster_name)) => {
                self.cluster_name = cluster_name;
                (self.counter_store, self.read_accounting_at) =
                    (Some(*counter_store?), Some(now).filter(|_| self.settings.accounting));
            }
            Err(error) if source == Source::Accounting && !self.settings.accounting => {
                tracing::debug!("the cluster's name is not known yet: {error}");
            }
            result => self.source_health(source).record(result.map(drop), counts, now),
        }
        Ok(())
    }

    fn source_health(&mut self, source: Source) -> &mut SourceHealth {
        &mut self.sources_health[source as usize]
    }

    fn enter_batch(&mut self, now: Instant) {
        let (Some(store), Some((batch, mut counts))) = (&mut self.counter_store, self.unentered.take())
        else {
            return;
        };
        // Any nodes that were ever read will do, as types seldom change.
        let inventory =
            if batch.runs.is_empty() { None } else { self.settings.cluster.snapshot(|_| true).inventory };
        let more = self.accounting.enter(store, batch, &mut counts, inventory.as_deref(), &self.settings);
        if let (Ok(more), Some(position)) = (&more, store.working.position) {
            if *more && self.logged_catch_up.is_none_or(|at| now - at >= CATCH_UP_LOG_INTERVAL) {
                self.logged_catch_up = Some(now);
                tracing::info!(
                    "accounting is catching up, and has counted the runs that ended before {position:.0}"
                );
            } else if !more && self.logged_catch_up.take().is_some() {
                tracing::info!("accounting has caught up");
            }
        }
        let next_batch = self.source_health(Source::Accounting).rested_at(now + CATCH_UP_PAUSE);
        self.read_accounting_at = matches!(more, Ok(true)).then_some(next_batch);
        self.source_health(Source::Accounting).record(more.map(drop), counts, now);
    }

    fn publish(&mut self, now: Instant) {
        let (limit, problem) = stuck_after(&self.settings);
        for (progress, source_health) in self.busy.iter().zip(&mut self.sources_health) {
            if progress
                .as_ref()
                .is_some_and(|progress| now.saturating_duration_since(progress.last()) > limit)
            {
                source_health.fail_as_stuck(problem.clone());
            }
        }
        self.count_time(now);
        let usable =
            |source: Source| self.sources_health[source as usize].is_usable(self.settings.max_age, now);
        let ledger = Arc::new(self.settings.ledger(usable));
        let [nodes_up, jobs_up] =
            [Source::Nodes, Source::Jobs].map(|source| self.source_health(source).is_up());
        self.last = Some(Seen { ledger: Arc::clone(&ledger), at: now, nodes_up, jobs_up });
        if let Some(counter_store) = &mut self.counter_store {
            // Adding no time creates the series of any new kind of device.
            counter_store.observe(&ledger, Duration::ZERO, Duration::ZERO);
        }
        self.save(self.moment(now));

        let mut health: Vec<_> =
            self.sources_health.iter().map(|source_health| source_health.health.clone()).collect();
        let accounting = &mut health[Source::Accounting as usize];
        accounting.problem = self.save_problem.clone().or(accounting.problem.take());
        health.retain(|health| health.source != Source::Accounting || self.settings.accounting);
        let saved = self.counter_store.as_ref().map(|store| &store.saved);
        let accounting_saved = saved.filter(|_| self.settings.accounting);
        let figures = Arc::new(Figures {
            scheduler: self.settings.scheduler,
            cluster_name: self.cluster_name.clone(),
            ledger,
            usage: saved.map(|saved| Arc::clone(&saved.usage)),
            accounting_start: accounting_saved.and_then(|saved| saved.began),
            accounting_position: accounting_saved.and_then(|saved| saved.position),
            accounts: self.settings.cluster.history().last_account_tree(),
            health,
            published: Timestamp::now(),
            recorded: self.settings.recorded,
            other_gaps: (self.sources_health.iter().filter_map(SourceHealth::gap))
                .chain(self.settings.cluster.history().gaps())
                .chain(self.web_gap.clone())
                .collect(),
            withheld: Privacy::default(),
        });
        self.render(figures);

        let shown = self.moment(now);
        if let Some(counter_store) = &mut self.counter_store {
            counter_store.mark_shown(shown);
        }
    }

    /// Renders and publishes the figures. Private data is withheld only here, after everything has been counted.
    fn render(&mut self, figures: Arc<Figures>) {
        let exposition = render(&figures, self.settings.collectors);
        if exposition.refused != self.refused {
            exposition.log_refusals();
            self.refused.clone_from(&exposition.refused);
        }
        let withheld =
            if self.settings.withholds { self.settings.cluster.privacy() } else { Privacy::default() };
        self.gap_log.update(figures.gaps().chain(withheld.gaps()));
        let public =
            (!withheld.is_empty()).then(|| Arc::new(Figures { withheld, ..Figures::clone(&figures) }));
        let public = public.map(|public| Published::new(&render(&public, self.settings.collectors), public));
        self.latest_poll.publish(Published::new(&exposition, figures), public);
    }

    fn moment(&self, now: Instant) -> Moment {
        Moment { uptime: now - self.started, scrapes: self.latest_poll.scrapes() }
    }

    /// Adds the time since the last publication to the counters, except during an outage or if the machine slept.
    fn count_time(&mut self, now: Instant) {
        let (Some(last), Some(counter_store)) = (self.last.take(), &mut self.counter_store) else { return };
        let elapsed = now - last.at;
        let is_known = last.nodes_up && elapsed <= self.settings.interval + self.settings.max_age;
        let counted = |known: bool| if known { elapsed } else { Duration::ZERO };
        counter_store.observe(&last.ledger, counted(is_known), counted(is_known && last.jobs_up));
    }

    fn save(&mut self, now: Moment) {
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
