//! Accounting files that would take all memory, or for ever.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::record::{Record, job};
use crate::site::Site;
use crate::support::{Printed, exporter, gzip, run};

/// `jobs` with 64 MB of data at most, past which it would abort.
fn jobs_in_little_memory(log: &[u8]) -> Printed {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("lsb.acct"), log).unwrap();
    let script = r#"ulimit -d 65536 && exec "$0" jobs --all --format json lsb.acct"#;
    let mut shell = Command::new("/bin/sh");
    run(shell.env_clear().current_dir(&folder).args(["-c", script]).arg(exporter().get_program()))
}

/// 40 GB from 40 MB, after one good record.
fn bomb(filler: u8) -> Vec<u8> {
    [gzip(job(1).line().as_bytes()), gzip(&vec![filler; 4 << 20]).repeat(10_000)].concat()
}

fn make_pipe(path: &Path) {
    fs::remove_file(path).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, path, rustix::fs::Mode::RWXU).unwrap();
}

#[test]
fn record_that_announces_more_entries_than_there_could_be_is_refused() {
    for hosts in ["9223372036854775808 \"a\"", "9223372036854775807 \"a\"", "-1 \"a\""] {
        let log = Record { hosts, ..job(1) }.line() + &job(2).line();
        let printed =
            jobs_in_little_memory(log.as_bytes()).failed().saying("lsb.acct:1: execHosts announces");
        assert_eq!(printed.saying("the limit is 1000000").column("job_id"), json!(["2"]));
    }
    let gpu_usage = Some(("GPU_ALLOC_COMPAT", "22:0,9223372036854775808,".to_owned()));
    let printed = jobs_in_little_memory(Record { gpu_usage, ..job(1) }.line().as_bytes());
    printed.failed().saying("cannot decode GPU_ALLOC_COMPAT");
}

#[test]
fn gzip_bomb_is_refused_and_what_came_before_stands() {
    for filler in [b'\n', 0, b'x'] {
        assert_eq!(
            jobs_in_little_memory(&bomb(filler)).failed().saying("expands over 900-fold").column("job_id"),
            json!(["1"])
        );
    }
}

#[test]
fn gzip_bomb_among_the_archives_puts_only_accounting_down() {
    let site = Site::new();
    for filler in [b'\n', 0] {
        fs::write(site.log().with_extension("acct.1.gz"), bomb(filler)).unwrap();
        let metrics = site.run(&["metrics", "--accounting.since=2025-01-01", "--timeout=100s"]).ok();
        assert!(!metrics.saying("lsb.acct.1.gz: it expands over 900-fold").is_up("accounting"));
    }
}

#[test]
fn damaged_gzip_and_other_files_are_named() {
    let packed = gzip(job(1).line().as_bytes());
    jobs_in_little_memory(&packed[..packed.len() - 20])
        .failed()
        .saying("the gzip data is damaged or cut off");
    jobs_in_little_memory(b"job,gpus\n1,2\n").failed().saying("no accounting record was recognised");
}

#[test]
fn pipe_without_a_writer_is_refused_by_every_command() {
    let site = Site::new();
    make_pipe(&site.log());
    run(exporter().arg("jobs").arg(site.log())).failed().saying("lsb.acct: nothing writes to this pipe");
    assert!(!site.metrics().saying("lsb.acct is not a regular file").is_up("accounting"));
    run(site.exporter().arg("capture").arg(site.path("saved"))).ok().saying("is not a regular file");
}

#[test]
fn file_that_stops_answering_is_given_up_on() {
    let site = Site::new();
    make_pipe(&site.log());
    let mut writer = File::options().read(true).write(true).open(site.log()).unwrap();
    writer.write_all(job(1).line().as_bytes()).unwrap();
    let printed = run(exporter().args(["jobs", "--format=json", "--timeout=2s"]).arg(site.log()));
    assert_eq!(printed.failed().saying("gave no answer within 2s").column("job_id"), json!(["1"]));
}

#[test]
fn server_recovers_once_the_pipe_is_replaced_by_the_log() {
    let site = Site::new();
    make_pipe(&site.log());
    let server = site.serve(&["--accounting.since=2025-01-01"]);
    server.scrape_until("the log line", |_| server.log().contains("is not a regular file"));
    server.scrape_until("nodes to be up", |scrape| scrape.is_up("nodes"));
    fs::write(site.path("real"), job(1).line()).unwrap();
    fs::rename(site.path("real"), site.log()).unwrap();
    server.scrape_until("the jobs to be counted", |scrape| {
        scrape.sum("finished_device_seconds_total", &[]) == Some(100)
    });
}
