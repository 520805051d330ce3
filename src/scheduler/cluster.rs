//! One connected scheduler of any kind, with the last good answer of each of its sources.

use std::sync::{Arc, Mutex, PoisonError};

use super::{History, Rejects, Scheduler};
use crate::model::{Snapshot, Source};
use crate::source::SourceError;

#[derive(Clone)]
pub struct Cluster(Arc<dyn AnyScheduler>);

impl Cluster {
    /// The sources that make up a snapshot.
    pub const LIVE_SOURCES: [Source; 3] = [Source::Nodes, Source::Jobs, Source::Reservations];

    pub fn new<S: Scheduler>(scheduler: S) -> Self {
        Self(Arc::new(LastAnswers {
            scheduler,
            nodes: Last::none(),
            jobs: Last::none(),
            reservations: Last::none(),
        }))
    }

    /// Reads one of the live sources. After a failure its last good answer stays.
    pub fn refresh(&self, source: Source, rejects: &mut Rejects) -> Result<(), SourceError> {
        self.0.refresh(source, rejects)
    }

    /// Joins the last good answers of the sources that are still `usable`.
    pub fn snapshot(&self, usable: impl Fn(Source) -> bool) -> Snapshot {
        self.0.snapshot(&usable)
    }

    pub fn history(&self) -> &dyn History {
        self.0.history()
    }
}

trait AnyScheduler: Send + Sync {
    fn refresh(&self, source: Source, rejects: &mut Rejects) -> Result<(), SourceError>;
    fn snapshot(&self, usable: &dyn Fn(Source) -> bool) -> Snapshot;
    fn history(&self) -> &dyn History;
}

struct LastAnswers<S: Scheduler> {
    scheduler: S,
    nodes: Last<S::Nodes>,
    jobs: Last<S::Jobs>,
    reservations: Last<S::Reservations>,
}

impl<S: Scheduler> AnyScheduler for LastAnswers<S> {
    fn refresh(&self, source: Source, rejects: &mut Rejects) -> Result<(), SourceError> {
        match source {
            Source::Nodes => self.nodes.set(self.scheduler.nodes(rejects)?),
            Source::Jobs => self.jobs.set(self.scheduler.jobs(rejects)?),
            Source::Reservations => self.reservations.set(self.scheduler.reservations(rejects)?),
            Source::Accounting => {}
        }
        Ok(())
    }

    fn snapshot(&self, usable: &dyn Fn(Source) -> bool) -> Snapshot {
        self.scheduler.assemble(
            self.nodes.get().filter(|_| usable(Source::Nodes)).as_deref(),
            self.jobs.get().filter(|_| usable(Source::Jobs)).as_deref(),
            self.reservations.get().filter(|_| usable(Source::Reservations)).as_deref(),
        )
    }

    fn history(&self) -> &dyn History {
        &self.scheduler
    }
}

struct Last<T>(Mutex<Option<Arc<T>>>);

impl<T> Last<T> {
    fn none() -> Self {
        Self(Mutex::new(None))
    }

    fn set(&self, value: T) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(value));
    }

    fn get(&self) -> Option<Arc<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
