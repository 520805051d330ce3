use std::fs;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{AccountingLog, LogReader};
use crate::model::{GpuCount, GpuKind, Name, Run};
use crate::scheduler::{
    BadRecord, Batch, Cursor, History, LogParser, Position, RecordCounts, RunSink, Selection,
};
use crate::source::command::Runner;
use crate::source::{Backend, SourceError};

/// Reads `JOB END`.
struct Pairs;

impl LogParser for Pairs {
    fn parse(&mut self, line: &[u8], runs: &mut Vec<Run>) -> Result<(), BadRecord> {
        let (job, end) = str::from_utf8(line).unwrap().split_once(' ').ok_or(BadRecord::new("no end"))?;
        let gpus = vec![GpuCount { kind: GpuKind::whole("t4"), count: 1 }];
        runs.push(Run { job_id: job.into(), end: Some(at(end.parse().unwrap())), gpus, ..Run::default() });
        Ok(())
    }
}

impl AccountingLog for (LogReader, PathBuf) {
    fn reader(&self) -> &LogReader {
        &self.0
    }
    fn cluster_name(&self) -> Result<Name, SourceError> {
        Err(SourceError::NoData)
    }
    fn paths(&self) -> Result<Vec<PathBuf>, SourceError> {
        Ok(vec![self.1.clone()])
    }
    fn parser(&self) -> Result<Box<dyn LogParser>, SourceError> {
        Ok(Box::new(Pairs))
    }
}

impl RunSink for Vec<String> {
    fn run(&mut self, run: Run) -> ControlFlow<()> {
        self.push(run.job_id.into());
        ControlFlow::Continue(())
    }
    fn reject(&mut self, problem: String) {
        self.push(problem);
    }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn runner() -> Runner {
    Runner { bin_dir: None, timeout: Duration::from_secs(60) }
}

/// A log, which is not there yet.
fn new_log(backend: Backend) -> (tempfile::TempDir, (LogReader, PathBuf)) {
    let folder = tempfile::tempdir().unwrap();
    let log = (
        LogReader::new(&Arc::new(backend), |line| {
            Some(at(str::from_utf8(line).ok()?.split_once(' ')?.1.parse().ok()?))
        }),
        folder.path().join("log"),
    );
    (folder, log)
}

fn batch(log: &dyn History, position: Position<'_>) -> Result<Batch, SourceError> {
    log.finished_since(position, &mut RecordCounts::default())
}

fn jobs(batch: &Batch) -> Vec<&str> {
    batch.runs.iter().map(|run| run.job_id.as_str()).collect()
}

#[test]
fn cursor_of_the_first_release_is_still_read() {
    let cursor: Cursor =
        serde_json::from_str(include_str!("../../../tests/fixtures/lsf/log_cursor.json")).unwrap();
    let (_folder, log) = new_log(Backend::Live(runner()));
    fs::write(&log.1, "a 10\nb 20\nearly 14\nc 16\n").unwrap();
    assert_eq!(jobs(&batch(&log, Position::After(&cursor)).unwrap()), ["c"]);
}

#[test]
fn cursor_of_the_first_release_is_found_in_a_log_that_was_copied_and_trimmed() {
    let cursor: Cursor =
        serde_json::from_str(include_str!("../../../tests/fixtures/lsf/log_cursor.json")).unwrap();
    let (folder, log) = new_log(Backend::Live(runner()));
    fs::write(folder.path().join("log.1"), "a 10\nb 20\n").unwrap();
    fs::write(&log.1, "b 20\nc 16\n").unwrap();
    assert_eq!(jobs(&batch(&log, Position::After(&cursor)).unwrap()), ["c"]);
}

#[test]
fn log_that_was_cut_back_counts_only_later_runs() {
    let (_folder, log) = new_log(Backend::Live(runner()));
    let many: String = (0..40).map(|job| format!("{job} 15\n")).collect();
    fs::write(&log.1, format!("a 10\nb 20\n{many}c 30\n")).unwrap();
    let first = batch(&log, Position::Since(at(20))).unwrap();
    assert_eq!(jobs(&first), ["b", "c"]);
    fs::write(&log.1, "a 10\nb 20\nd 31\n").unwrap();
    assert_eq!(jobs(&batch(&log, Position::After(&first.cursor)).unwrap()), ["d"]);
}

#[test]
fn first_start_before_the_log_exists_misses_no_run() {
    let (_folder, log) = new_log(Backend::Live(runner()));
    assert!(batch(&log, Position::Now).is_err());
    fs::write(&log.1, format!("old 10\nnew {}\n", Timestamp::now().as_second())).unwrap();
    assert_eq!(jobs(&batch(&log, Position::Now).unwrap()), ["new"]);
}

#[test]
fn runs_come_from_the_archives_too_and_a_capture_has_the_newest() {
    let (folder, log) = new_log(Backend::recording(runner()));
    for (name, text) in [("log.10", "a 1\n"), ("log.2", "b 2\n"), ("log", "c 3\n")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let mut seen = Vec::<String>::new();
    log.runs(&Selection::default(), &mut seen).and_then(|()| log.recent_runs(&mut seen)).unwrap();
    assert_eq!(seen, ["a", "b", "c", "c"]);
}
