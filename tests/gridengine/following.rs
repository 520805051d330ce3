//! The counters, as an accounting file grows. Scripts that print the lab's answers stand in for the commands.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use crate::record::{Record, SERIAL};
use crate::support::{Exposition, Server, exporter, in_repository};

const PARALLEL: Record = Record { job: 2, pe: "mpi2", slots: 4, ..SERIAL };

/// A submit host of the idle cluster, which has no qconf.
struct SubmitHost(TempDir);

impl SubmitHost {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir_all(folder.path().join("cell/common")).unwrap();
        for program in ["qhost", "qstat", "qrstat"] {
            let answer = in_repository(&format!("tests/fixtures/gridengine/history/{program}.txt"));
            let path = folder.path().join(program);
            fs::write(&path, format!("#!/bin/sh\nexec cat '{}'\n", answer.display())).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        Self(folder)
    }

    fn append(&self, file: &str, text: &str) {
        let path = self.0.path().join("cell/common").join(file);
        File::options().append(true).create(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn serve(&self, flags: &[&str]) -> Server {
        let mut command = exporter();
        command.env("SGE_ROOT", self.0.path()).env("SGE_CELL", "cell");
        command.arg("--bin-dir").arg(self.0.path()).arg("--state-dir").arg(self.0.path());
        command.args(["--interval=1s", "--accounting.hold=0s", "--accounting.since=2020-01-01"]);
        Server::start(command.args(flags))
    }
}

fn seconds(metrics: &Exposition) -> Option<u64> {
    metrics.sum("account_finished_device_seconds_total", &[("account", "vision")])
}

#[test]
fn each_run_counts_once_across_restarts_and_tasks_add_nothing() {
    let host = SubmitHost::new();
    host.append(
        "accounting",
        &(SERIAL.line() + &Record { pe_task: "1.gpu02", host: "gpu02", ..PARALLEL }.line()),
    );
    let flags = ["--gridengine.resource=gpu:slot"];
    host.serve(&flags).scrape_until("the first run", |metrics| seconds(metrics) == Some(100));
    host.append("accounting", &format!("broken\n{}", PARALLEL.line()));
    let metrics = host.serve(&flags).scrape_until("the second run", |metrics| seconds(metrics) > Some(100));
    assert_eq!((seconds(&metrics), metrics.rejected("accounting")), (Some(500), 1));
}

#[test]
fn log_waits_for_a_missing_scope_and_loses_nothing() {
    let host = SubmitHost::new();
    host.append("accounting", &(SERIAL.line() + &PARALLEL.line()));
    let server = host.serve(&[]);
    let metrics =
        server.scrape_until("the complaint", |_| server.log().contains("set --gridengine.resource"));
    assert_eq!((metrics.is_up("accounting"), seconds(&metrics)), (false, None));
    drop(server);
    host.serve(&["--gridengine.resource=gpu:job"])
        .scrape_until("both runs", |metrics| seconds(metrics) == Some(200));
}

#[test]
fn json_file_of_open_cluster_scheduler_is_found() {
    let host = SubmitHost::new();
    host.append("accounting", &SERIAL.line());
    let record = r#"{"job_number":1,"owner":"a","project":"vision","hostname":"gpu03","slots":1,
        "category":"-l gpu=2","start_time":1700000000000000,"end_time":1700000007400000}"#;
    host.append("accounting.jsonl", &(record.replace('\n', "") + "\n"));
    let metrics = host.serve(&[]).scrape_until("the run", |metrics| seconds(metrics) > Some(0));
    assert_eq!(metrics.sum("finished_device_seconds_total", &[("gpu_type", "h100")]), Some(14));
}

#[test]
fn run_that_failed_to_start_counts_as_a_job_without_time() {
    let host = SubmitHost::new();
    let failed = Record { job: 2, start: 0, failed: 26, ..SERIAL }.line().replace(":0:100:26:", ":0:0:26:");
    host.append("accounting", &(failed + &SERIAL.line()));
    let metrics = host.serve(&[]).scrape_until("the runs", |metrics| seconds(metrics) > Some(0));
    assert_eq!((metrics.sum("finished_jobs_total", &[]), seconds(&metrics)), (Some(2), Some(100)));
}

#[test]
fn stale_json_file_is_not_followed() {
    let host = SubmitHost::new();
    host.append("accounting.jsonl", "{}\n");
    let stale = File::open(host.0.path().join("cell/common/accounting.jsonl")).unwrap();
    stale.set_modified(std::time::UNIX_EPOCH).unwrap();
    host.append("accounting", &SERIAL.line());
    host.serve(&[]).scrape_until("the run", |metrics| seconds(metrics) == Some(100));
}

#[test]
fn archives_count_once_however_they_are_named() {
    for [older, newer] in
        [["2025", "2026"], ["2611", "2612"], ["30-11-2026", "01-12-2026"], ["1", "2"], ["1", "0"]]
    {
        let host = SubmitHost::new();
        let path = |name: &str| host.0.path().join("cell/common").join(name);
        let line = |job: u64| Record { job, start: SERIAL.start + job * 1000, ..SERIAL }.line();
        host.append(&format!("accounting.{older}"), &line(1));
        host.append("accounting", &line(2));
        host.serve(&[]).scrape_until("both files", |metrics| seconds(metrics) == Some(200));

        host.append("accounting", &line(3));
        fs::rename(path("accounting"), path(&format!("accounting.{newer}"))).unwrap();
        // Compressing the older one makes it the last that was written.
        fs::write(path(&format!("accounting.{older}.gz")), crate::support::gzip(line(1).as_bytes())).unwrap();
        fs::remove_file(path(&format!("accounting.{older}"))).unwrap();
        host.append("accounting", &line(4).replace("vision", "last"));
        let metrics = host.serve(&[]).scrape_until("the last run", |metrics| {
            metrics.sum("account_finished_device_seconds_total", &[("account", "last")]).is_some()
        });
        assert_eq!(seconds(&metrics), Some(300), "{older} and {newer}");
    }
}
