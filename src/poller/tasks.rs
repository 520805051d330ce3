//! One reading of one source.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::counter_store::CounterStore;
use super::settings::Settings;
use crate::model::{Name, Source};
use crate::scheduler::{Batch, Cursor, Position, RecordCounts};
use crate::source::SourceError;
use crate::state::StateError;

pub enum Task {
    Refresh,
    OpenCounters,
    /// A first start has no cursor.
    ReadAccounting(Option<Cursor>),
    /// Reads the last runs only to find out whether they can be read.
    TryAccounting,
}

pub enum TaskOutput {
    Refreshed,
    /// The opened counters, and the cluster's name.
    CounterStore(Result<Box<CounterStore>, StateError>, Option<Name>),
    Batch(Batch),
}

pub struct TaskResult {
    pub source: Source,
    pub result: Result<TaskOutput, SourceError>,
    pub counts: RecordCounts,
    pub duration: Duration,
}

/// How long a task may make no progress, and the problem to report then. Every command ends within the timeout, so a
/// task that is silent for twice as long is stuck on a file.
pub fn stuck_after(settings: &Settings) -> (Duration, String) {
    let limit = settings.timeout * 2;
    (
        limit,
        format!(
            "no answer for over {limit:?}; check the mounts that hold the scheduler's commands and logs, and --state-dir"
        ),
    )
}

pub fn perform(settings: &Settings, source: Source, task: Task) -> TaskResult {
    let (started, cluster, mut counts) = (Instant::now(), &settings.cluster, RecordCounts::default());
    let work = || match (task, &settings.state_dir) {
        (Task::Refresh, _) => cluster.refresh(source, &mut counts).map(|()| TaskOutput::Refreshed),
        (Task::OpenCounters, None) => {
            Ok(TaskOutput::CounterStore(Ok(Box::default()), cluster.history().cluster_name().ok()))
        }
        (Task::OpenCounters, Some(folder)) => {
            let name = cluster.history().cluster_name()?;
            let opened = CounterStore::open(folder, settings.scheduler, &name);
            Ok(TaskOutput::CounterStore(opened.map(Box::new), Some(name)))
        }
        (Task::TryAccounting, _) => match cluster.recent_runs(Timestamp::MAX, &mut counts) {
            // This reading is larger than a poll's, so its size says nothing of the source's health.
            Ok(_) | Err(SourceError::Hung { .. } | SourceError::TooLarge { .. }) => {
                counts.check().map(|()| TaskOutput::Refreshed)
            }
            Err(error) => Err(error),
        },
        (Task::ReadAccounting(cursor), _) => {
            read_accounting(settings, cursor, &mut counts).map(TaskOutput::Batch)
        }
    };
    let result = catch_unwind(AssertUnwindSafe(|| {
        if source == Source::Accounting && settings.withholds {
            cluster.read_privacy();
        }
        work()
    }));
    let result = result.unwrap_or_else(|_| {
        Err(SourceError::unusable("the exporter has a bug", "please report it, with the output of `capture`"))
    });
    TaskResult { source, result, counts, duration: started.elapsed() }
}

fn read_accounting(
    settings: &Settings,
    cursor: Option<Cursor>,
    counts: &mut RecordCounts,
) -> Result<Batch, SourceError> {
    let (cluster, since) = (&settings.cluster, settings.accounting_since);
    let mut batch = match (settings.recorded, &cursor) {
        (None, _) => {
            let position = cursor.as_ref().map(Position::After).or(since.map(Position::Since));
            cluster.history().finished_since(position.unwrap_or(Position::Now), counts)?
        }
        // Nothing ends after a recording was made, so its runs are one batch.
        (Some(_), None) => {
            let runs = cluster.recent_runs(since.unwrap_or(Timestamp::UNIX_EPOCH), counts)?;
            Batch { runs, cursor: true.into(), more: false, period: None }
        }
        (Some(_), Some(_)) => Batch { runs: Vec::new(), cursor: true.into(), more: false, period: None },
    };
    cluster.history().prepare(&mut batch.runs)?;
    // Only `hpc_gpu_account_info` needs the tree, so the counting goes on without it.
    _ = cluster.history().account_tree();
    Ok(batch)
}
