//! The `History` of a scheduler that writes its finished jobs to a log.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{read_bytes, read_files};
use crate::model::{Name, Run};
use crate::scheduler::{
    BadRecord, Batch, Cursor, History, Horizon, LogParser, Position, RecordCounts, RunSink, Selection,
};
use crate::source::follow::{
    Archive, Dated, EndTime, Follower, LogPosition, archives, missing_between, oldest_first,
};
use crate::source::{Backend, SourceError, lock, within};

/// The name of the answer in which a capture keeps the end of the log.
pub const QUERY: &str = "accounting-log";

/// How far the clock of a file server may be behind that of the scheduler.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(24);

/// What a scheduler provides so that its accounting log can be read.
pub trait AccountingLog: Send + Sync {
    fn reader(&self) -> &LogReader;

    /// This method and `prepare` mean the same as in `History`.
    fn cluster_name(&self) -> Result<Name, SourceError>;

    fn prepare(&self, _runs: &mut [Run]) -> Result<(), SourceError> {
        Ok(())
    }

    /// The log's path, or several if a setting of the scheduler decides which is written.
    fn paths(&self) -> Result<Vec<PathBuf>, SourceError>;

    /// How long before its end a run's other records are looked for, if it may have several.
    const LOOK_BACK: SignedDuration = SignedDuration::ZERO;

    /// Removes from the end of the log what must never be saved in a capture.
    fn redact(&self, tail: Vec<u8>) -> Vec<u8> {
        tail
    }

    /// Each batch and file gets a new parser, which sees neither blank lines nor those that begin with `#`.
    fn parser(&self) -> Result<Box<dyn LogParser>, SourceError>;
}

pub struct LogReader {
    backend: Arc<Backend>,
    end_time: EndTime,
    follower: Mutex<Option<Follower>>,
    /// The time of a first start that could not go to the log's end. Runs that have ended since then still count.
    first_start: OnceLock<Timestamp>,
}

/// The cursor. It is saved, so fields may only be added.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Saved {
    log: LogPosition,
    /// Runs that ended before this are left out.
    count_from: Option<Timestamp>,
    /// The latest end seen. If the position in the log is lost, this tells new runs from counted ones.
    latest_end: Option<Timestamp>,
    /// From `LogParser::memory`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    memory: Option<String>,
}

impl LogReader {
    pub fn new(backend: &Arc<Backend>, end_time: EndTime) -> Self {
        Self {
            backend: Arc::clone(backend),
            end_time,
            follower: Mutex::default(),
            first_start: OnceLock::new(),
        }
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
        let LogReader { backend, end_time, follower, first_start } = self.reader();
        let now = backend.now();
        let start = || *first_start.get_or_init(|| Timestamp::from_second(now.as_second()).unwrap_or(now));
        let since = |time| Saved::since(time, L::LOOK_BACK);
        let saved = match position {
            Position::Now | Position::After(Cursor::Null) => {
                (first_start.get().is_some() || !L::LOOK_BACK.is_zero()).then(|| since(start()))
            }
            Position::Since(time) => Some(since(time)),
            Position::After(cursor) => Some(Saved::deserialize(cursor).map_err(damaged_cursor)?),
        };
        if let Some(saved) = saved {
            let (mut parser, paths, mut kept) = (self.parser()?, self.paths()?, lock(follower));
            let (may_switch, path) = (paths.len() > 1, written(paths));
            let same_log = kept.take().filter(|follower| follower.log() == path);
            let follower = kept.insert(same_log.unwrap_or_else(|| Follower::new(path, *end_time)));
            return saved.advance(follower, &mut *parser, now, may_switch, counts);
        }
        let end = self
            .paths()
            .and_then(|paths| Follower::new(written(paths), *end_time).end())
            .inspect_err(|_| _ = start())?;
        let saved = Saved { log: end, count_from: None, latest_end: Some(now), memory: None };
        Ok(Batch { runs: Vec::new(), cursor: serde_json::json!(saved), more: false, period: Some(now..now) })
    }

    fn runs(&self, selection: &Selection, sink: &mut dyn RunSink) -> Result<(), SourceError> {
        self.parser()?;
        let (paths, LogReader { backend, end_time, .. }) = (self.paths()?, self.reader());
        let (timeout, end_time, since) =
            (backend.timeout(), *end_time, selection.since.map(|since| before(since, L::LOOK_BACK)));
        // A run that ended at any later time may overlap the period.
        let until = selection.until.filter(|_| !selection.overlapping);
        let Files { readable, foreign, horizon } =
            within(timeout, name(&paths), move || files_of_period(paths, since, until, end_time))??;
        horizon.into_iter().for_each(|horizon| sink.horizon(horizon));
        for path in foreign {
            let remedy = "decompress it, and compress archives with gzip, xz, zstd or bzip2";
            sink.reject(format!("{}: this format cannot be read; {remedy}", path.display()));
        }
        read_files(&readable, timeout, &|_| self.parser().ok(), sink);
        Ok(())
    }

    fn recent_runs(&self, sink: &mut dyn RunSink) -> Result<(), SourceError> {
        let tail = self.reader().backend.read(QUERY, || {
            let (paths, LogReader { backend, end_time, .. }) = (self.paths()?, self.reader());
            let end_time = *end_time;
            within(backend.timeout(), name(&paths), move || Follower::new(written(paths), end_time).tail())?
                .map(|tail| self.redact(tail))
        })?;
        self.parser()?;
        read_bytes(QUERY, &tail, &|_| self.parser().ok(), sink);
        Ok(())
    }
}

fn damaged_cursor(cause: impl Display) -> SourceError {
    let cause = format!("the saved position in the accounting log is damaged: {cause}");
    SourceError::unusable(cause, "move the state file away, and the counters start again from 0")
}

/// The log's name for a message.
fn name(paths: &[PathBuf]) -> String {
    paths.last().map_or_else(String::new, |path| path.display().to_string())
}

/// When a log or one of its archives last got a record.
fn last_written(log: &Path) -> Option<SystemTime> {
    let files =
        archives(log).unwrap_or_default().into_iter().map(|archive| archive.path).chain([log.to_owned()]);
    files.filter_map(|path| path.metadata().ok().filter(|file| file.len() > 0)?.modified().ok()).max()
}

/// The log that is being written, or else the last of `paths`.
fn written(mut paths: Vec<PathBuf>) -> PathBuf {
    if paths.len() > 1 {
        paths.sort_by_cached_key(|log| last_written(log));
    }
    paths.pop().unwrap_or_default()
}

/// The files that may have runs of a period.
#[derive(Default)]
struct Files {
    /// Oldest first.
    readable: Vec<PathBuf>,
    foreign: Vec<PathBuf>,
    horizon: Option<Horizon>,
}

/// The files for the runs that ended from `since` to `until`.
fn files_of_period(
    mut logs: Vec<PathBuf>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    end_time: EndTime,
) -> Result<Files, SourceError> {
    let current = written(logs.clone());
    logs.retain(|log| *log != current && last_written(log).is_some());
    let is_recent =
        |file: &Archive| file.is_log || Some(file.modified) >= since.map(|since| before(since, CLOCK_SKEW));
    let (mut files, mut beginnings) = (Files::default(), Vec::new());
    for log in logs.into_iter().chain([current]) {
        let all = archives(&log)?;
        let log = match log.metadata() {
            Ok(file) => Some(Archive::of_log(log, &file)),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound && !all.is_empty() => None,
            Err(cause) => return Err(SourceError::file(log, cause)),
        };
        let (recent, older): (Vec<_>, Vec<_>) = all.iter().cloned().partition(is_recent);
        files.foreign.extend(recent.iter().filter(|file| file.is_foreign).map(|file| file.path.clone()));
        // The last of the older archives shows that the log reaches back to the period.
        let last_older = older.iter().max_by_key(|file| file.modified);
        let mut dated = oldest_first(&Vec::from_iter(recent.iter().chain(last_older).cloned()), end_time);
        dated.extend(log.iter().filter_map(|log| Dated::of(log, end_time)));
        let archives = dated.iter().map(|dated| &dated.file).filter(|file| !file.is_log && is_recent(file));
        files.readable.extend(archives.chain(&log).map(|file| file.path.clone()));

        files.horizon = after_missing_archive(&dated, &all, until, end_time).or(files.horizon);
        // A file without records shows only that nothing has ended since it was written.
        beginnings.extend(last_older.into_iter().chain(&log).chain(&recent).map(|file| file.modified));
        beginnings.extend(dated.iter().find_map(|dated| dated.first_times.first()));
    }
    let of_oldest = beginnings.into_iter().min().map(|time| Horizon {
        time,
        cause: "the accounting log and its archives reach no further back".to_owned(),
        is_certain: false,
    });
    files.horizon = files.horizon.or(of_oldest);
    Ok(files)
}

/// The end of the last stretch of time, of those that begin before `until`, whose archive is missing.
fn after_missing_archive(
    files: &[Dated],
    all: &[Archive],
    until: Option<Timestamp>,
    end_time: EndTime,
) -> Option<Horizon> {
    files.iter().zip(files.iter().skip(1)).rev().find_map(|(older, newer)| {
        let missing = missing_between(&older.file, &newer.file, all)?;
        let (from, time) = (older.ends_before(newer, end_time)?, *newer.first_times.first()?);
        let cause = format!("the archive {} is missing", missing.display());
        until.is_none_or(|until| from < until).then_some(Horizon { time, cause, is_certain: true })
    })
}

fn before(time: Timestamp, duration: SignedDuration) -> Timestamp {
    time.checked_sub(duration).unwrap_or(Timestamp::MIN)
}

impl Saved {
    fn since(time: Timestamp, look_back: SignedDuration) -> Self {
        Self {
            log: LogPosition::before_files_since(before(time, CLOCK_SKEW + look_back)),
            count_from: Some(time),
            latest_end: None,
            memory: None,
        }
    }

    fn advance(
        mut self,
        follower: &mut Follower,
        parser: &mut dyn LogParser,
        now: Timestamp,
        may_switch: bool,
        counts: &mut RecordCounts,
    ) -> Result<Batch, SourceError> {
        let mut runs = Vec::new();
        self.memory.iter().try_for_each(|memory| parser.resume(memory)).map_err(damaged_cursor)?;
        let step = follower.read(&self.log, &mut |line, place| {
            let before = runs.len();
            let taken = line.map_err(BadRecord::new).and_then(|line| parser.parse(line, &mut runs));
            let taken = if runs.len() > before { taken.map_err(BadRecord::partly_read) } else { taken };
            counts.count("the accounting log", place, taken);
        })?;
        if !step.more
            && let Err(cause) = parser.flush(&mut runs)
        {
            counts.report("the accounting log", cause);
        }
        self.memory = parser.memory();
        step.problems.iter().for_each(|(place, cause)| counts.report(place, cause));
        // Skip runs already counted. A switch to the other of two logs brings old records, unlike an emptied log.
        if step.may_repeat || step.is_lost && may_switch {
            let after = self.latest_end.and_then(|end| end.checked_add(SignedDuration::from_nanos(1)).ok());
            self.count_from = self.count_from.max(after);
        }
        // One record from the far future must not hide all that follow it.
        let latest_end = runs.iter().filter_map(|run| run.end).max().map(|end| end.min(now));
        self.latest_end = self.latest_end.max(latest_end);
        self.log = step.position;
        runs.retain(|run| (run.uses_gpus() || run.has_doubtful_time()) && run.over_at() >= self.count_from);
        let through = if step.more { self.latest_end } else { Some(now) };
        let period = through.map(|through| self.count_from.unwrap_or(now)..through);
        Ok(Batch { runs, cursor: serde_json::json!(self), more: step.more, period })
    }
}
