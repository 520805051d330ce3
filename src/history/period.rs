//! Gathers every run that waited or held devices in a period, be it over or not.

use std::sync::Arc;

use anyhow::ensure;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::read::{self, Files, Missing, Origin, Reporter};
use super::types::RunTypes;
use crate::ledger::Ledger;
use crate::ledger::period::{ALWAYS, Grouping, Period, QueueRuns, TimeSpan};
use crate::model::{Gap, GapKind, Inventory, Name, Run, Source};
use crate::poller::{Settings, poll_once};
use crate::scheduler::{Horizon, Selection};

/// The period as far as it is known before the runs are read. An open end is settled by them.
#[derive(Clone, Copy, Default)]
pub struct Bounds {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl Bounds {
    pub fn or(&self, open: &Period) -> Period {
        self.since.map_or(open.start, Timestamp::as_second)..self.until.map_or(open.end, Timestamp::as_second)
    }

    /// Files are saved by the month or longer, so they are not taken to cover the months before their first job.
    pub fn horizon_of_files(&self, span_of_runs: &TimeSpan, zone: &TimeZone) -> Option<Horizon> {
        let months = Grouping::months(zone);
        let time = Timestamp::from_second(months.span(span_of_runs.0.as_ref()?.start).start).ok()?;
        let cause = "the files have no job before that month".to_owned();
        (self.since? < time).then_some(Horizon { time, cause, is_certain: false })
    }

    pub fn settled(&self, span_of_runs: &TimeSpan) -> anyhow::Result<Period> {
        let period = self.or(span_of_runs.0.as_ref().unwrap_or(&ALWAYS));
        let is_closed = period.start != ALWAYS.start && period.end != ALWAYS.end;
        ensure!(
            is_closed && !period.is_empty(),
            "no job ran or waited in that time; check the input, or give both --since and --until"
        );
        Ok(period)
    }
}

pub struct PeriodRuns<'a> {
    /// With no paths, the runs come from the scheduler.
    pub files: Files<'a>,
    pub bounds: Bounds,
    pub settings: Option<Settings>,
    /// The gaps of today's cluster.
    pub gaps: Vec<Gap>,
    today: Arc<Ledger>,
    /// Whether the jobs that are not over have to come from today's queue.
    needs_queue: bool,
    queue_is_whole: bool,
}

/// What could not be read.
#[derive(Default)]
#[must_use]
pub struct Unread {
    pub missing: Missing,
    lacks_queue: bool,
}

impl Unread {
    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.missing.gaps().chain(self.lacks_queue.then(|| Gap {
            gap: GapKind::Records,
            detail: "queue".into(),
            effect: "Some running or waiting jobs, or their start times, could not be read, so their time is missing."
                .to_owned(),
            remedy: Some("`check` names the cause.".to_owned()),
        }))
    }

    /// The gaps as sentences, with the horizon in local time.
    pub fn notes(&self, zone: &TimeZone) -> impl Iterator<Item = String> {
        let others = self.gaps().filter(|gap| gap.gap != GapKind::Purge).map(|gap| gap.to_string());
        self.missing.notes(zone).chain(others)
    }

    pub fn into_result(self) -> anyhow::Result<()> {
        ensure!(
            !self.lacks_queue,
            "the output is incomplete, as some running or waiting jobs, or their start times, could not be read"
        );
        self.missing.into_result()
    }
}

impl<'a> PeriodRuns<'a> {
    /// Reads today's nodes if there are `settings`, and today's queue if the runs need it.
    pub fn open(files: Files<'a>, settings: Option<Settings>, bounds: Bounds, counts_waits: bool) -> Self {
        let paths = files.paths;
        let needs_queue = paths.is_empty()
            && settings.as_ref().is_some_and(|settings| !settings.cluster.history().has_unfinished_runs());
        let reads_queue = needs_queue || counts_waits && paths.is_empty();
        let sources: &[Source] = if reads_queue { &[Source::Nodes, Source::Jobs] } else { &[Source::Nodes] };
        let figures = settings.as_ref().map(|settings| poll_once(settings, sources)).unwrap_or_default();
        let queue_is_whole = figures.ledger.allocations.is_some()
            && (figures.ledger.snapshot.queue.iter().flat_map(|queue| &queue.running))
                .all(|run| run.start.is_some() || !run.uses_gpus())
            && figures
                .health
                .iter()
                .all(|health| health.source != Source::Jobs || health.rejected_records == 0);
        let gaps = figures.gaps().collect();
        Self { files, bounds, settings, gaps, today: figures.ledger, needs_queue, queue_is_whole }
    }

    pub fn inventory(&self) -> Option<&Inventory> {
        self.today.snapshot.inventory.as_deref()
    }

    /// The name of the cluster whose scheduler is asked, if it can be had.
    pub fn cluster_name(&self) -> Option<Name> {
        self.settings.as_ref()?.cluster.history().cluster_name().ok()
    }

    /// Replaces the accounts that users made up, as is done before the exporter counts a run.
    pub fn check_accounts(&self, runs: &mut [Run]) -> anyhow::Result<()> {
        match &self.settings {
            Some(settings) if !runs.is_empty() => Ok(settings.cluster.history().prepare(runs)?),
            _ => Ok(()),
        }
    }

    pub fn read(&self, reporter: impl Reporter, take: &mut dyn FnMut(Run)) -> anyhow::Result<Unread> {
        let Bounds { since, until } = self.bounds;
        let origin = match self.settings.as_ref().filter(|_| self.files.paths.is_empty()) {
            Some(settings) => Origin::Scheduler(settings, Selection { since, until, overlapping: true }),
            None => Origin::Files(&self.files),
        };
        let mut queue = QueueRuns::new(&self.today, self.needs_queue);
        let scheduler = self.inventory().zip(self.settings.as_ref());
        let types =
            scheduler.map(|(inventory, settings)| RunTypes::new(inventory, settings.cluster.history()));
        let own = self.cluster_name();
        let missing = read::read(origin, types, reporter, &mut |run| {
            if let Some((cluster, own)) = run.cluster.as_ref().zip(own.as_ref()) {
                ensure!(
                    cluster.eq_ignore_ascii_case(own),
                    "the files have runs of the cluster {cluster:?}, and the scheduler is that of {own:?}; choose one \
                    with --slurm.cluster, or leave out --scheduler"
                );
            }
            queue.merge(run).into_iter().for_each(&mut *take);
            Ok(())
        })?;
        queue.rest().for_each(take);
        Ok(Unread { missing, lacks_queue: self.needs_queue && !self.queue_is_whole })
    }
}
