//! A thread for each source, so that one that is stuck holds up no other.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::counter_store::CounterStore;
use crate::model::Source;
use crate::scheduler::{Batch, Cluster, Cursor, Position, Rejects};
use crate::source::SourceError;
use crate::state::StateError;

pub enum Task {
    Refresh,
    /// In this state directory, if any, for this scheduler.
    OpenCounters(Option<PathBuf>, &'static str),
    /// From the cursor or, on a first start, from the time.
    ReadAccounting(Option<Cursor>, Option<Timestamp>),
}

pub enum TaskOutput {
    Refreshed,
    CounterStore(Result<Box<CounterStore>, StateError>),
    Batch(Batch),
}

pub struct TaskResult {
    pub source: Source,
    pub result: Result<TaskOutput, SourceError>,
    pub rejects: Rejects,
    pub duration: Duration,
}

pub fn perform(cluster: &Cluster, source: Source, task: &Task) -> TaskResult {
    let started = Instant::now();
    let mut rejects = Rejects::default();
    let work = AssertUnwindSafe(|| match task {
        Task::Refresh => cluster.refresh(source, &mut rejects).map(|()| TaskOutput::Refreshed),
        Task::OpenCounters(state_dir, scheduler) => {
            let name = cluster.history().cluster_name()?;
            let counter_store = state_dir
                .as_ref()
                .map_or(Ok(CounterStore::in_memory()), |dir| CounterStore::open(dir, scheduler, &name));
            Ok(TaskOutput::CounterStore(counter_store.map(Box::new)))
        }
        Task::ReadAccounting(cursor, since) => {
            let position = cursor.as_ref().map(Position::After).or(since.map(Position::Since));
            cluster
                .history()
                .finished_since(position.unwrap_or(Position::Now), &mut rejects)
                .map(TaskOutput::Batch)
        }
    });
    let result = catch_unwind(work).unwrap_or_else(|_| {
        Err(SourceError::unusable("the exporter has a bug", "please report it, with the output of `capture`"))
    });
    TaskResult { source, result, rejects, duration: started.elapsed() }
}

pub struct Worker {
    tasks: Sender<Task>,
    pub busy_since: Option<Instant>,
}

impl Worker {
    pub fn spawn(cluster: Cluster, source: Source, reports: Sender<TaskResult>) -> Self {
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
