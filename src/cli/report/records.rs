//! Gathers every run that waited or held devices in a period, be it over or not.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::ensure;

use jiff::Timestamp;

use super::Bounds;
use crate::cli::flags::Flags;
use crate::cli::runs::{self, Missing, Origin};
use crate::ledger::Ledger;
use crate::ledger::period::QueueRuns;
use crate::model::{CapacityHistory, Inventory, Run, Source};
use crate::poller::{Settings, poll_once};
use crate::scheduler::{Context, Selection};
use crate::source::SourceError;

pub struct Records<'a> {
    paths: &'a [PathBuf],
    flags: &'a Flags,
    context: &'a Context,
    pub bounds: Bounds,
    pub settings: Option<Settings>,
    today: Arc<Ledger>,
    /// Whether the jobs that are not over have to come from today's queue.
    needs_queue: bool,
    queue_is_whole: bool,
}

/// What could not be read.
#[must_use]
pub struct Unread {
    pub missing: Missing,
    lacks_queue: bool,
}

impl Unread {
    pub fn into_result(self) -> anyhow::Result<()> {
        ensure!(
            !self.lacks_queue,
            "the output is incomplete, as some running or waiting jobs, or their start times, could not be read"
        );
        self.missing.into_result()
    }
}

impl<'a> Records<'a> {
    /// Files may come from any cluster, so a scheduler is asked beside them only if it was named.
    pub fn open(
        paths: &'a [PathBuf],
        flags: &'a Flags,
        context: &'a Context,
        bounds: Bounds,
        counts_waits: bool,
    ) -> anyhow::Result<Self> {
        let has_scheduler =
            paths.is_empty() || flags.scheduler.is_some() || context.host.replayed().is_some();
        let settings = has_scheduler.then(|| flags.settings(context)).transpose()?;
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
        Ok(Self {
            paths,
            flags,
            context,
            bounds,
            settings,
            today: figures.ledger,
            needs_queue,
            queue_is_whole,
        })
    }

    pub fn inventory(&self) -> Option<&Inventory> {
        self.today.snapshot.inventory.as_deref()
    }

    pub fn capacity_history(&self, now: Timestamp) -> Result<Option<CapacityHistory>, SourceError> {
        let Some(settings) = &self.settings else { return Ok(None) };
        let Bounds { since, until, .. } = self.bounds;
        settings.cluster.history().capacity(since.unwrap_or(Timestamp::UNIX_EPOCH), until.unwrap_or(now))
    }

    pub fn read(&self, take: &mut dyn FnMut(&Run)) -> anyhow::Result<Unread> {
        let Bounds { since, until, .. } = self.bounds;
        let origin = match self.settings.as_ref().filter(|_| self.paths.is_empty()) {
            Some(settings) => Origin::Scheduler(settings, Selection { since, until, overlapping: true }),
            None => Origin::Files { paths: self.paths, flags: self.flags, context: self.context },
        };
        let mut queue = QueueRuns::new(&self.today, self.needs_queue);
        let missing = runs::read(origin, self.inventory(), false, &mut |run| {
            queue.merge(run).inspect(|run| take(run));
            Ok(())
        })?;
        queue.rest().for_each(|run| take(&run));
        Ok(Unread { missing, lacks_queue: self.needs_queue && !self.queue_is_whole })
    }
}
