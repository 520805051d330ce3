//! The `History` of a scheduler that writes its finished jobs to a log.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::timeout::{Timeout, within};
use super::{read_bytes, read_files};
use crate::model::Run;
use crate::scheduler::{Batch, Cursor, LogParser, Position, Rejects, RunSink, Selection};
use crate::source::follow::{Follower, LogPosition, archives};
use crate::source::{Exit, Host, SourceError};

/// How far the clock of a file server may be behind that of the scheduler.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(24);

type NewParser = Arc<dyn Fn() -> Box<dyn LogParser> + Send + Sync>;
type Outcome = Result<(Batch, Vec<(String, String)>), SourceError>;

/// Each method takes a function that finds the log, which is not called in a replay.
pub struct AccountingLog {
    host: Arc<Host>,
    new_parser: NewParser,
    follower: Arc<Mutex<Option<Follower>>>,
    timeout_guard: Mutex<Timeout<Option<Saved>, Outcome>>,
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

impl AccountingLog {
    /// What a capture files the end of the log under.
    pub const QUERY: &'static str = "accounting-log";

    /// Every batch gets a new parser, which sees neither blank lines nor those that begin with `#`.
    pub fn new(host: Arc<Host>, new_parser: impl Fn() -> Box<dyn LogParser> + Send + Sync + 'static) -> Self {
        Self {
            host,
            new_parser: Arc::new(new_parser),
            follower: Arc::default(),
            timeout_guard: Mutex::new(Timeout::new()),
            failed_start: OnceLock::new(),
        }
    }

    pub fn finished_since(
        &self,
        log: impl FnOnce() -> Result<PathBuf, SourceError>,
        position: Position<'_>,
        rejects: &mut Rejects,
    ) -> Result<Batch, SourceError> {
        if let Some(capture) = self.host.replayed() {
            return Ok(self.replay(capture.answer(Self::QUERY)?.0, position, rejects));
        }
        let now = self.host.now();
        let saved = match position {
            Position::Now | Position::After(Cursor::Null) => {
                self.failed_start.get().copied().map(Saved::since)
            }
            Position::Since(time) => Some(Saved::since(time)),
            Position::After(cursor) => Some(Saved::deserialize(cursor).map_err(|cause| {
                let cause = format!("the saved position in the accounting log is damaged: {cause}");
                SourceError::unusable(cause, "restore the state file, or remove it to count from now")
            })?),
        };
        let is_first_start = saved.is_none();
        let (batch, rejected) = log().and_then(|log| self.follow(log, saved, now)).inspect_err(|_| {
            if is_first_start {
                self.failed_start.get_or_init(|| Timestamp::from_second(now.as_second()).unwrap_or(now));
            }
        })?;
        rejected.into_iter().for_each(|(place, cause)| rejects.add(place, cause));
        Ok(batch)
    }

    fn follow(&self, log: PathBuf, saved: Option<Saved>, now: Timestamp) -> Outcome {
        let timeout = self.host.timeout();
        let hung = SourceError::Hung { what: log.display().to_string(), timeout };
        let (follower, new_parser) = (self.follower.clone(), self.new_parser.clone());
        let mut timeout_guard = self.timeout_guard.lock().unwrap_or_else(PoisonError::into_inner);
        let answer = timeout_guard.ask(saved.clone(), timeout, move || {
            let mut kept = follower.lock().unwrap_or_else(PoisonError::into_inner);
            let same_log = kept.take().filter(|follower| follower.log() == log);
            let follower = kept.insert(same_log.unwrap_or_else(|| Follower::new(log)));
            match saved {
                Some(saved) => saved.advance(follower, &mut *new_parser(), now),
                None => {
                    let saved = Saved { log: follower.end()?, count_from: None, latest_end: Some(now) };
                    Ok((
                        Batch { runs: Vec::new(), cursor: serde_json::json!(saved), more: false },
                        Vec::new(),
                    ))
                }
            }
        });
        answer.unwrap_or(Err(hung))
    }

    /// A capture does not grow, so its runs come in the first batch or never.
    fn replay(&self, records: &[u8], position: Position<'_>, rejects: &mut Rejects) -> Batch {
        let mut sink = Collected { runs: Vec::new(), rejects };
        if let Position::Since(since) = position {
            read_bytes(Self::QUERY, records, &|_| Some((self.new_parser)()), &mut sink);
            sink.runs.retain(|run| run.over_at() >= Some(since));
        }
        let cursor = if let Position::After(cursor) = position { cursor.clone() } else { Cursor::Null };
        Batch { runs: sink.runs, cursor, more: false }
    }

    pub fn runs(
        &self,
        log: impl FnOnce() -> Result<PathBuf, SourceError>,
        selection: &Selection,
        sink: &mut dyn RunSink,
    ) -> Result<(), SourceError> {
        let recognise = |_: &[u8]| Some((self.new_parser)());
        match self.host.replayed() {
            Some(capture) => read_bytes(Self::QUERY, capture.answer(Self::QUERY)?.0, &recognise, sink),
            None => {
                let since = selection.since;
                let files = self.in_time(log()?, move |log| files_since(&log, since))?;
                read_files(&files, self.host.timeout(), &recognise, sink);
            }
        }
        Ok(())
    }

    pub fn record_history(
        &self,
        log: impl FnOnce() -> Result<PathBuf, SourceError>,
    ) -> Result<(), SourceError> {
        if self.host.replayed().is_none() {
            let tail = self.in_time(log()?, |log| Follower::new(log).tail())?;
            self.host.keep(Self::QUERY, tail, Exit::SUCCESS);
        }
        Ok(())
    }

    fn in_time<T: Send + 'static>(
        &self,
        log: PathBuf,
        work: impl FnOnce(PathBuf) -> Result<T, SourceError> + Send + 'static,
    ) -> Result<T, SourceError> {
        let timeout = self.host.timeout();
        let hung = SourceError::Hung { what: log.display().to_string(), timeout };
        within(timeout, move || work(log)).unwrap_or(Err(hung))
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

    fn advance(mut self, follower: &mut Follower, parser: &mut dyn LogParser, now: Timestamp) -> Outcome {
        let mut runs = Vec::new();
        let step = follower
            .read(&self.log, &mut |line| parser.parse(line, &mut runs).map_err(|cause| cause.to_string()))?;
        if step.may_repeat {
            let after = self.latest_end.and_then(|end| end.checked_add(SignedDuration::from_nanos(1)).ok());
            self.count_from = self.count_from.max(after);
        }
        // One record from the far future must not hide all that follow it.
        let latest_end = runs.iter().filter_map(|run| run.end).max().map(|end| end.min(now));
        self.latest_end = self.latest_end.max(latest_end);
        self.log = step.position;
        runs.retain(|run| run.uses_gpus() && run.over_at() >= self.count_from);
        Ok((Batch { runs, cursor: serde_json::json!(self), more: step.more }, step.rejected))
    }
}

struct Collected<'a> {
    runs: Vec<Run>,
    rejects: &'a mut Rejects,
}

impl RunSink for Collected<'_> {
    fn run(&mut self, run: Run) -> ControlFlow<()> {
        self.runs.push(run);
        ControlFlow::Continue(())
    }

    fn reject(&mut self, problem: String) {
        self.rejects.add("the capture", problem);
    }

    fn advise(&mut self, _advice: String) {}

    fn progress(&mut self, _done: u64, _total: u64) {}
}
