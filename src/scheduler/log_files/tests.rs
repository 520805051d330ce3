use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::AccountingLog;
use super::timeout::Timeout;
use crate::model::{GpuCount, GpuKind, Run};
use crate::scheduler::{BadRecord, Batch, Cursor, LogParser, Position, Rejects, RunSink, Selection};
use crate::source::command::Runner;
use crate::source::{Host, SourceError};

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

impl RunSink for Vec<String> {
    fn run(&mut self, run: Run) -> ControlFlow<()> {
        self.push(run.job_id.into());
        ControlFlow::Continue(())
    }
    fn reject(&mut self, problem: String) {
        self.push(problem);
    }
    fn advise(&mut self, _: String) {}
    fn progress(&mut self, _: u64, _: u64) {}
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn runner() -> Runner {
    Runner { bin_dir: None, timeout: Duration::from_secs(60) }
}

fn on(host: impl Into<Arc<Host>>) -> AccountingLog {
    AccountingLog::new(host.into(), || Box::new(Pairs))
}

fn batch(log: &AccountingLog, path: &Path, position: Position<'_>) -> Result<Batch, SourceError> {
    log.finished_since(|| Ok(path.to_owned()), position, &mut Rejects::default())
}

fn jobs(batch: &Batch) -> Vec<&str> {
    batch.runs.iter().map(|run| run.job_id.as_str()).collect()
}

#[test]
fn cursor_of_the_first_release_is_still_read() {
    let cursor: Cursor =
        serde_json::from_str(include_str!("../../../tests/fixtures/lsf/log_cursor.json")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    fs::write(&path, "a 10\nb 20\nearly 14\nc 16\n").unwrap();
    assert_eq!(jobs(&batch(&on(Host::Live(runner())), &path, Position::After(&cursor)).unwrap()), ["c"]);
}

#[test]
fn log_that_was_cut_back_counts_only_later_runs() {
    let folder = tempfile::tempdir().unwrap();
    let (path, log) = (folder.path().join("log"), on(Host::Live(runner())));
    fs::write(&path, "a 10\nb 20\nc 30\n").unwrap();
    let first = batch(&log, &path, Position::Since(at(20))).unwrap();
    assert_eq!(jobs(&first), ["b", "c"]);
    fs::write(&path, "a 10\nb 20\nd 31\n").unwrap();
    assert_eq!(jobs(&batch(&log, &path, Position::After(&first.cursor)).unwrap()), ["d"]);
}

#[test]
fn first_start_before_the_log_exists_misses_no_run() {
    let folder = tempfile::tempdir().unwrap();
    let (path, log) = (folder.path().join("log"), on(Host::Live(runner())));
    assert!(batch(&log, &path, Position::Now).is_err());
    fs::write(&path, format!("old 10\nnew {}\n", Timestamp::now().as_second())).unwrap();
    assert_eq!(jobs(&batch(&log, &path, Position::Now).unwrap()), ["new"]);
}

#[test]
fn runs_come_from_the_archives_too_and_a_capture_has_the_newest() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("log.10", "a 1\n"), ("log.2", "b 2\n"), ("log", "c 3\n")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let path = || Ok(folder.path().join("log"));
    let host = Arc::new(Host::recording(runner()));
    let mut seen = Vec::new();
    on(host.clone()).runs(path, &Selection::default(), &mut seen).unwrap();
    assert_eq!(seen, ["a", "b", "c"]);

    on(host.clone()).record_history(path).unwrap();
    let replay = on(Host::Replay(host.recorded().unwrap()));
    let first = batch(&replay, Path::new("nowhere"), Position::Since(at(0))).unwrap();
    assert_eq!(jobs(&first), ["c"]);
    assert!(batch(&replay, Path::new("nowhere"), Position::After(&first.cursor)).unwrap().runs.is_empty());
}

#[test]
fn hung_read_is_given_up_on_and_its_late_answer_is_used() {
    let (release, gate) = std::sync::mpsc::channel();
    let mut timeout_guard = Timeout::new();
    assert_eq!(timeout_guard.ask("q", Duration::ZERO, move || gate.recv().unwrap()), None);
    assert_eq!(timeout_guard.ask("other", Duration::ZERO, || 0), None);
    release.send(7).unwrap();
    assert_eq!(timeout_guard.ask("q", Duration::from_secs(60), || 0), Some(7));
}
