//! A thread for each source, so that one that is stuck holds up no other.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::books::Books;
use crate::model::Source;
use crate::scheduler::{Batch, Cluster, Cursor, Position, Rejects};
use crate::source::SourceError;
use crate::state::StateError;

pub enum Task {
    Refresh,
    /// In this state directory, if any, for this scheduler.
    OpenBooks(Option<PathBuf>, &'static str),
    /// From the cursor or, on a first start, from the time.
    ReadAccounting(Option<Cursor>, Option<Timestamp>),
}

pub enum Finding {
    Refreshed,
    Books(Result<Box<Books>, StateError>),
    Batch(Batch),
}

pub struct Report {
    pub source: Source,
    pub result: Result<Finding, SourceError>,
    pub rejects: Rejects,
    pub duration: Duration,
}

pub fn perform(cluster: &Cluster, source: Source, task: &Task) -> Report {
    let started = Instant::now();
    let mut rejects = Rejects::default();
    let work = AssertUnwindSafe(|| match task {
        Task::Refresh => cluster.refresh(source, &mut rejects).map(|()| Finding::Refreshed),
        Task::OpenBooks(state_dir, scheduler) => {
            let name = cluster.history().cluster_name()?;
            let books =
                state_dir.as_ref().map_or(Ok(Books::in_memory()), |dir| Books::open(dir, scheduler, &name));
            Ok(Finding::Books(books.map(Box::new)))
        }
        Task::ReadAccounting(cursor, since) => {
            let position = cursor.as_ref().map(Position::After).or(since.map(Position::Since));
            cluster
                .history()
                .finished_since(position.unwrap_or(Position::Now), &mut rejects)
                .map(Finding::Batch)
        }
    });
    let result = catch_unwind(work).unwrap_or_else(|_| {
        Err(SourceError::unusable("the exporter has a bug", "please report it, with the output of `capture`"))
    });
    Report { source, result, rejects, duration: started.elapsed() }
}

pub struct Worker {
    tasks: Sender<Task>,
    pub busy_since: Option<Instant>,
}

impl Worker {
    pub fn spawn(cluster: Cluster, source: Source, reports: Sender<Report>) -> Self {
        let (tasks, inbox) = channel();
        std::thread::spawn(move || {
            inbox.iter().try_for_each(|task| reports.send(perform(&cluster, source, &task)).ok())
        });
        Self { tasks, busy_since: None }
    }

    /// Does nothing while the last task is under way, so that a slow scheduler is never asked twice at once.
    pub fn start(&mut self, task: Task) {
        if self.busy_since.is_none() && self.tasks.send(task).is_ok() {
            self.busy_since = Some(Instant::now());
        }
    }
}
