//! The `History` of a scheduler that writes its finished jobs to a log.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{read_bytes, read_files};
use crate::model::{Name, Run};
use crate::scheduler::{
    BadRecord, Batch, Cursor, History, LogParser, Position, RecordCounts, RunSink, Selection,
};
use crate::source::follow::{Follower, LogPosition, archives};
use crate::source::{Host, SourceError, lock, within};

/// What a capture files the end of the log under.
pub const QUERY: &str = "accounting-log";

/// How far the clock of a file server may be behind that of the scheduler.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(24);

/// What a scheduler has to say about its log.
pub trait AccountingLog: Send + Sync {
    fn reader(&self) -> &LogReader;

    /// This and `prepare` are as in `History`.
    fn cluster_name(&self) -> Result<Name, SourceError>;

    fn prepare(&self, _runs: &mut [Run]) -> Result<(), SourceError> {
        Ok(())
    }

    fn path(&self) -> Result<PathBuf, SourceError>;

    /// Every batch and file gets a new one, which sees neither blank lines nor those that begin with `#`.
    fn parser(&self) -> Result<Box<dyn LogParser>, SourceError>;
}

pub struct LogReader {
    host: Arc<Host>,
    follower: Mutex<Option<Follower>>,
    /// When a first start could not read the log. What has ended since then still counts.
    failed_start: OnceLock<Timestamp>,
}

/// The cursor. It is saved, so fields may only be added.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Saved {
    log: LogPosition,
    /// Runs that ended before this are left out.
    count_from: Option<Timestamp>,
    /// Tells the new runs from the counted ones if the position in the log is lost.
    latest_end: Option<Timestamp>,
}

impl LogReader {
    pub fn new(host: &Arc<Host>) -> Self {
        Self { host: Arc::clone(host), follower: Mutex::default(), failed_start: OnceLock::new() }
    }
}

impl<L: AccountingLog> History for L {
    fn cluster_name(&self) -> Result<Name, SourceError> {
        AccountingLog::cluster_name(self)
    }

    fn prepare(&self, runs: &mut [Run]) -> Result<(), SourceError> {
        AccountingLog::prepare(self, runs)
    }

    fn finished_since(
        &self,
        position: Position<'_>,
        counts: &mut RecordCounts,
    ) -> Result<Batch, SourceError> {
        let LogReader { host, follower, failed_start } = self.reader();
        let now = host.now();
        let saved = match position {
            Position::Now | Position::After(Cursor::Null) => failed_start.get().copied().map(Saved::since),
            Position::Since(time) => Some(Saved::since(time)),
            Position::After(cursor) => Some(Saved::deserialize(cursor).map_err(|cause| {
                let cause = format!("the saved position in the accounting log is damaged: {cause}");
                SourceError::unusable(cause, "restore the state file, or remove it to count from now")
            })?),
        };
        if let Some(saved) = saved {
            let (mut parser, path, mut kept) = (self.parser()?, self.path()?, lock(follower));
            let same_log = kept.take().filter(|follower| follower.log() == path);
            let follower = kept.insert(same_log.unwrap_or_else(|| Follower::new(path)));
            return saved.advance(follower, &mut *parser, now, counts);
        }
        let end = self.path().and_then(|path| Follower::new(path).end()).inspect_err(|_| {
            failed_start.get_or_init(|| Timestamp::from_second(now.as_second()).unwrap_or(now));
        })?;
        let saved = Saved { log: end, count_from: None, latest_end: Some(now) };
        Ok(Batch { runs: Vec::new(), cursor: serde_json::json!(saved), more: false })
    }

    fn runs(&self, selection: &Selection, sink: &mut dyn RunSink) -> Result<(), SourceError> {
        self.parser()?;
        let (path, since, timeout) = (self.path()?, selection.since, self.reader().host.timeout());
        let files = within(timeout, path.display().to_string(), move || files_since(&path, since))??;
        read_files(&files, timeout, &|_| self.parser().ok(), sink);
        Ok(())
    }

    fn recent_runs(&self, sink: &mut dyn RunSink) -> Result<(), SourceError> {
        let tail = self.reader().host.read(QUERY, || {
            let path = self.path()?;
            within(self.reader().host.timeout(), path.display().to_string(), || Follower::new(path).tail())?
        })?;
        self.parser()?;
        read_bytes(QUERY, &tail, &|_| self.parser().ok(), sink);
        Ok(())
    }
}

/// Oldest first.
fn files_since(log: &Path, since: Option<Timestamp>) -> Result<Vec<PathBuf>, SourceError> {
    let archives = archives(log)?;
    let log = match log.metadata() {
        Err(cause) if archives.is_empty() || cause.kind() != std::io::ErrorKind::NotFound => {
            return Err(SourceError::file(log, cause));
        }
        found => found.ok().map(|_| log.to_owned()),
    };
    let recent = archives.into_iter().rev().filter(|archive| Some(archive.modified) >= since.map(with_skew));
    Ok(recent.map(|archive| archive.path).chain(log).collect())
}

fn with_skew(time: Timestamp) -> Timestamp {
    time.checked_sub(CLOCK_SKEW).unwrap_or(Timestamp::MIN)
}

impl Saved {
    fn since(time: Timestamp) -> Self {
        Self {
            log: LogPosition::before_files_since(with_skew(time)),
            count_from: Some(time),
            latest_end: None,
        }
    }

    fn advance(
        mut self,
        follower: &mut Follower,
        parser: &mut dyn LogParser,
        now: Timestamp,
        counts: &mut RecordCounts,
    ) -> Result<Batch, SourceError> {
        let mut runs = Vec::new();
        let step = follower.read(&self.log, &mut |line, place| {
            let before = runs.len();
            let taken = line.map_err(BadRecord::new).and_then(|line| parser.parse(line, &mut runs));
            let taken = if runs.len() > before { taken.map_err(BadRecord::partly_read) } else { taken };
            counts.count("the accounting log", place, taken);
        })?;
        step.problems.iter().for_each(|(place, cause)| counts.report(place, cause));
        if step.may_repeat {
            let after = self.latest_end.and_then(|end| end.checked_add(SignedDuration::from_nanos(1)).ok());
            self.count_from = self.count_from.max(after);
        }
        // One record from the far future must not hide all that follow it.
        let latest_end = runs.iter().filter_map(|run| run.end).max().map(|end| end.min(now));
        self.latest_end = self.latest_end.max(latest_end);
        self.log = step.position;
        runs.retain(|run| run.uses_gpus() && run.over_at() >= self.count_from);
        Ok(Batch { runs, cursor: serde_json::json!(self), more: step.more })
    }
}
