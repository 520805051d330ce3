//! A bill is exact, or it says that it is not.

use std::process::Command;

use serde_json::json;

use crate::record::{Record, START, job};
use crate::site::{Site, jobs, waiting};
use crate::support::{Printed, exporter, run_on};

/// Four tasks on one host, with no record of their GPUs.
fn asking(requirement: &'static str) -> String {
    Record { requirement, gpu_usage: None, ..job(1) }.line()
}

fn bill_by(mut command: Command, log: &str, flags: &str) -> Printed {
    command.args("report --by=account --since=2025-06 --until=2025-07 --format=csv -".split(' '));
    command.args(flags.split_whitespace());
    run_on(command, log.as_bytes())
}

/// The bill as CSV, so with its notes on standard error.
fn bill(log: &str, flags: &str) -> Printed {
    bill_by(exporter(), log, flags)
}

#[track_caller]
fn assert_bills(printed: Printed, gpus: u32) {
    let printed = printed.ok();
    let hours = format!("optics,{:.6},", f64::from(gpus * 100) / 3600.0);
    assert!(printed.stdout.contains(&hours), "{}", printed.stdout);
}

#[test]
fn request_with_one_reading_is_counted_and_noted() {
    for (requirement, gpus) in [
        ("rusage[mem=4096.00,ngpus_excl_p=2.00/host]", 2),
        ("rusage[ngpus_excl_t=1/task]", 4),
        ("rusage[ngpus_shared=1/job]", 1),
    ] {
        assert_bills(bill(&asking(requirement), "").saying("by their requests"), gpus);
    }
    let serial =
        Record { hosts: r#"1 "hostB""#, requirement: "rusage[ngpus_excl_p=2]", gpu_usage: None, ..job(1) };
    assert_bills(bill(&serial.line(), ""), 2);
}

#[test]
fn bare_number_of_a_job_with_several_tasks_needs_a_flag() {
    for log in ["rusage[ngpus_excl_p=2.00]", "rusage[ngpus_physical=2.00]"].map(asking) {
        bill(&log, "").failed().saying("--lsf.gpus-per-host or --lsf.gpus-per-task");
        assert_bills(bill(&log, "--lsf.gpus-per-host"), 2);
        assert_bills(bill(&log, "--lsf.gpus-per-task"), 8);
    }
}

#[test]
fn bparams_settles_a_bare_number_for_files_and_counters() {
    let (site, log) = (Site::new(), asking("rusage[ngpus_physical=1.00]"));
    std::fs::write(site.log(), &log).unwrap();
    for (setting, gpus) in [("N", 1), ("Y", 4)] {
        site.answer("bparams", &format!("RESOURCE_RESERVE_PER_TASK = {setting}\n"));
        assert_bills(bill_by(site.exporter(), &log, "--scheduler lsf"), gpus);
        let metrics = site.run(&["metrics", "--accounting.since=2025"]).ok();
        assert_eq!(metrics.sum("finished_device_seconds_total", &[]), Some(u64::from(gpus) * 100));
        assert_eq!(metrics.rejected("accounting"), 0);
    }
}

#[test]
fn shared_units_are_no_gpus_until_the_flag_says_how_many() {
    let log = asking("rusage[ngpus_shared=20.00/host]");
    bill(&log, "").failed().saying("--lsf.shared-per-gpu");
    assert_bills(bill(&log, "--lsf.shared-per-gpu 10"), 2);
}

#[test]
fn waiting_job_wants_the_gpus_of_an_elim() {
    let site = Site::new();
    site.records("bjobs", &[waiting("rusage[ngpus_excl_p=2.00] span[ptile=2]", json!({ "NREQ_SLOT": "6" }))]);
    assert_eq!(site.metrics().sum("pending_devices", &[]), Some(6));
}

#[test]
fn resized_job_is_a_guess() {
    let resized_at =
        |time: u64| job(1).line().replace(r#"0 "" 0 "" "" 1 1042"#, &format!(r#"0 "" {time} "" "" 1 1042"#));
    let resize = |id: u64| format!("\"JOB_RESIZE\" \"10.1\" {START} {id} 0\n");
    for log in [resized_at(START + 90), resize(1) + &job(1).line()] {
        bill(&log, "").failed().saying("grew or shrank");
    }
    assert_bills(bill(&(resize(2) + &resized_at(START)), ""), 1);
}

#[test]
fn forwarded_job_is_noted() {
    let forwarded = Record { destination: "beta", ..job(2) }.line();
    assert_bills(bill(&(job(1).line() + &forwarded), "").saying("other clusters"), 1);
}

fn with_times(start: u64, end: u64, run_time: u64) -> String {
    let line = job(1).line().replace(&format!(" {START} "), &format!(" {start} "));
    line.replace(&format!(" {} ", START + 100), &format!(" {end} "))
        .replace(" 100 ", &format!(" {run_time} "))
}

#[test]
fn times_that_contradict_each_other_count_for_the_run_time() {
    for (start, end, run_time, seconds) in [
        (START, START - 500, 100, 100),
        (START, u32::MAX.into(), 100, 100),
        (START, u32::MAX.into(), u64::from(u32::MAX) - START, 0),
        (START, START + 100, 1_000_000_000, 0),
        (START, START + 9000, 0, 0),
        (1, START + 100, 100, 100),
        (0, START + 100, 100, 100),
    ] {
        let line = with_times(start, end, run_time);
        bill(&line, "").failed().saying("contradict");
        assert_eq!(jobs(&line).column("seconds"), json!([seconds]), "{line}");
    }
}

#[test]
fn suspension_is_no_contradiction() {
    assert_bills(bill(&with_times(START, START + 9000, 100), ""), 1);
}
