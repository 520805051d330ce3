//! How the bytes of an accounting file may arrive, on every scheduler.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::support::{exporter, gzip, in_repository, read, run, run_on, wait_for};

/// For each scheduler, a file with one record, and the job of that record.
fn files() -> [(String, Value); 4] {
    let first_record = |capture: &str, separator: char, is_record: fn(&str) -> bool, job_field: usize| {
        let log = read(in_repository("tests/fixtures").join(capture).join("accounting-log.txt"));
        let line = log.lines().find(|line| is_record(line)).unwrap();
        (format!("{line}\n"), json!([line.split(separator).nth(job_field).unwrap()]))
    };
    let sacct = "JobID|State|Start|End|AllocTRES\n\
        7|COMPLETED|2026-03-01T10:00:00|2026-03-01T11:00:00|gres/gpu:a100=2,node=1\n";
    let pbs = "03/01/2026 11:00:00;E;7.pbs01;user=bob queue=gpu ctime=1 qtime=1 etime=1 start=1772359200 \
        exec_vnode=(gpu01:ngpus=2) end=1772362800\n";
    [
        (pbs.to_owned(), json!(["7"])),
        (sacct.to_owned(), json!(["7"])),
        first_record("lsf/cluster", ' ', |line| line.starts_with("\"JOB_FINISH\""), 3),
        first_record("gridengine/busy", ':', |line| !line.starts_with('#'), 5),
    ]
}

fn jobs(file: &str) -> Command {
    let mut command = exporter();
    command.args(["jobs", "--all", "--format=json", "--bin-dir=/nonexistent", file]);
    command
}

#[test]
fn line_of_17_mib_is_one_bad_record_and_the_reading_goes_on() {
    for (file, job) in files() {
        let last_line = file.trim_end().rfind('\n').map_or(0, |newline| newline + 1);
        let (header, record) = file.split_at(last_line);
        let text = [header, &"x".repeat(17 << 20), "\n", record].concat();
        let problem = format!("-:{}: the line is longer than the limit", header.lines().count() + 1);
        let printed = run_on(jobs("-"), text.as_bytes()).failed().saying(&problem);
        assert_eq!(printed.saying("as 1 of the records").column("job_id"), job);
    }
}

#[test]
fn stream_without_a_line_end_is_given_up() {
    run(&mut jobs("/dev/zero")).failed().saying("line 1 has no end");
}

#[test]
fn byte_order_mark_and_utf_16_change_nothing() {
    for (file, job) in files() {
        let marked = format!("\u{feff}{}", file.replace('\n', "\r\n"));
        let utf_16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        let joined = format!("\u{feff}# an earlier file\n{marked}").into_bytes();
        for bytes in [joined, utf_16(u16::to_be_bytes), gzip(&utf_16(u16::to_le_bytes))] {
            assert_eq!(run_on(jobs("-"), &bytes).ok().column("job_id"), job);
        }
    }
}

#[test]
fn gzip_is_recognised_in_a_pipe_that_gives_one_byte_first() {
    for ((file, job), path) in files().into_iter().zip(["-", "-", "/dev/stdin", "-"]) {
        let mut child = jobs(path).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut pipe, packed) = (child.stdin.take().unwrap(), gzip(file.as_bytes()));
        pipe.write_all(&packed[..1]).unwrap();
        wait_for("the first byte to be read", || (rustix::io::ioctl_fionread(&pipe) == Ok(0)).then_some(()));
        pipe.write_all(&packed[1..]).unwrap();
        drop(pipe);
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success());
        assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["job_id"], job[0]);
    }
}
