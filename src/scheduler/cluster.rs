//! One connected scheduler of any kind, with the last good answer of each of its sources.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;

use super::{BadRecord, History, RecordCounts, RunSink, Scheduler};
use crate::model::{Privacy, Run, Snapshot, Source};
use crate::source::{SourceError, lock};

#[derive(Clone)]
pub struct Cluster(Arc<dyn AnyScheduler>);

impl Cluster {
    /// The sources that make up a snapshot.
    pub const LIVE_SOURCES: [Source; 3] = [Source::Nodes, Source::Jobs, Source::Reservations];

    pub fn new<S: Scheduler>(scheduler: S) -> Self {
        let (nodes, jobs, reservations) = Default::default();
        Self(Arc::new(LastAnswers { scheduler, nodes, jobs, reservations }))
    }

    /// Reads one of the live sources. After a failure its last good answer stays.
    pub fn refresh(&self, source: Source, counts: &mut RecordCounts) -> Result<(), SourceError> {
        self.0.refresh(source, counts)
    }

    /// Joins the last good answers of the sources that are still `usable`.
    pub fn snapshot(&self, usable: impl Fn(Source) -> bool) -> Snapshot {
        self.0.snapshot(&usable)
    }

    pub fn privacy(&self) -> Privacy {
        self.0.privacy()
    }

    /// Reads the privacy settings. This may wait for the accounting database, so the live sources never call it.
    pub fn read_privacy(&self) {
        self.0.read_privacy();
    }

    pub fn history(&self) -> &dyn History {
        self.0.history()
    }

    /// The GPU runs that were over at or after `since`, from the answer that a capture keeps.
    pub fn recent_runs(&self, since: Timestamp, counts: &mut RecordCounts) -> Result<Vec<Run>, SourceError> {
        let mut collected = (Vec::new(), counts);
        self.history().recent_runs(&mut collected)?;
        let (mut runs, _) = collected;
        runs.retain(|run| run.uses_gpus() && run.over_at() >= Some(since));
        Ok(runs)
    }
}

impl RunSink for (Vec<Run>, &mut RecordCounts) {
    fn run(&mut self, run: Run) -> ControlFlow<()> {
        self.0.push(run);
        self.1.count("a run", String::new, Ok(()));
        ControlFlow::Continue(())
    }

    fn reject(&mut self, problem: String) {
        self.1.count("a run", || "accounting".to_owned(), Err(BadRecord::new(problem)));
    }
}

trait AnyScheduler: Send + Sync {
    fn refresh(&self, source: Source, counts: &mut RecordCounts) -> Result<(), SourceError>;
    fn snapshot(&self, usable: &dyn Fn(Source) -> bool) -> Snapshot;
    fn privacy(&self) -> Privacy;
    fn read_privacy(&self);
    fn history(&self) -> &dyn History;
}

struct LastAnswers<S: Scheduler> {
    scheduler: S,
    nodes: Last<S::Nodes>,
    jobs: Last<S::Jobs>,
    reservations: Last<S::Reservations>,
}

impl<S: Scheduler> AnyScheduler for LastAnswers<S> {
    fn refresh(&self, source: Source, counts: &mut RecordCounts) -> Result<(), SourceError> {
        fn keep<T>(
            last: &Last<T>,
            read: Result<T, SourceError>,
            counts: &RecordCounts,
        ) -> Result<(), SourceError> {
            let value = read?;
            counts.check()?;
            *lock(last) = Some(Arc::new(Answer { value, has_rejects: !counts.rejected.is_empty() }));
            Ok(())
        }
        match source {
            Source::Nodes => {
                let nodes = self.scheduler.nodes(counts).and_then(|nodes| {
                    // Fail if some nodes are unreadable and no GPU node is left, even if nodes without GPUs were read.
                    let inventory = || self.scheduler.assemble(Some(&nodes), None, None).inventory;
                    let has_none =
                        counts.unreadable() > 0 && inventory().is_none_or(|found| found.nodes.is_empty());
                    if has_none { Err(counts.refusal("a GPU node")) } else { Ok(nodes) }
                });
                keep(&self.nodes, nodes, counts)
            }
            Source::Jobs => keep(&self.jobs, self.scheduler.jobs(counts), counts),
            Source::Reservations => keep(&self.reservations, self.scheduler.reservations(counts), counts),
            Source::Accounting => Ok(()),
        }
    }

    fn snapshot(&self, usable: &dyn Fn(Source) -> bool) -> Snapshot {
        let nodes = lock(&self.nodes).clone().filter(|_| usable(Source::Nodes));
        let jobs = lock(&self.jobs).clone().filter(|_| usable(Source::Jobs));
        let reservations = lock(&self.reservations).clone().filter(|_| usable(Source::Reservations));
        let mut snapshot = self.scheduler.assemble(
            nodes.as_ref().map(|answer| &answer.value),
            jobs.as_ref().map(|answer| &answer.value),
            reservations.as_ref().map(|answer| &answer.value),
        );
        snapshot.partial |= nodes.is_some_and(|answer| answer.has_rejects)
            || jobs.is_some_and(|answer| answer.has_rejects)
            || reservations.is_some_and(|answer| answer.has_rejects);
        snapshot
    }

    fn privacy(&self) -> Privacy {
        self.scheduler.privacy()
    }

    fn read_privacy(&self) {
        self.scheduler.read_privacy();
    }

    fn history(&self) -> &dyn History {
        &self.scheduler
    }
}

type Last<T> = Mutex<Option<Arc<Answer<T>>>>;

struct Answer<T> {
    value: T,
    has_rejects: bool,
}
