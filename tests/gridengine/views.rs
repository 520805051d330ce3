//! `free` and `report`.

use serde_json::{Value, json};

use crate::record::{Record, SERIAL, START};
use crate::recording::Recording;
use crate::support::{exporter, run_on};
use crate::truth;

fn document(recording: &Recording, args: &str) -> Value {
    recording.run(&format!("{args} --format=json")).ok().rows().remove(0)
}

#[test]
fn free_offers_only_the_host_that_is_not_full_reserved_or_closed() {
    let busy = Recording::of("busy");
    let nodes = &document(&busy, "free --gpus=2 --time=1:00:00")["nodes"];
    assert_eq!((&nodes[0]["name"], &nodes[1]), (&json!("gpu03"), &Value::Null));
    assert_eq!(nodes[0]["types"][0]["states"]["free"], 2);
    busy.run("free --gpus=3").failed();
    // An advance reservation of that host starts in three days.
    busy.run("free --gpus=2 --time=2-00:00:00").ok();
    busy.run("free --gpus=2 --time=4-00:00:00").failed();
    busy.run("free --gpus=2").failed();
    busy.with("qconf-scheduler", "default_duration 24:00:00\n").run("free --gpus=2").ok();
}

#[test]
fn bill_adds_up_to_the_history_that_was_submitted() {
    let history = Recording::of("history");
    let runs = history.finished();
    truth::check_history(&runs, &history.truth);
    let seconds: u64 = runs.iter().map(|run| run["gpu_seconds"].as_u64().unwrap()).sum();
    assert_eq!(document(&history, "report --by=account")["totals"][0]["seconds"]["gpu"], seconds);
    assert_eq!(document(&history, "report")["totals"][0]["seconds"]["allocated"], seconds);
}

#[test]
fn report_counts_the_jobs_that_still_run() {
    let busy = Recording::of("busy");
    let last_second = "report --since=2026-12-25T20:32:21Z --until=2026-12-25T20:32:22Z";
    let seconds = &document(&busy, last_second)["totals"][0]["seconds"];
    assert_eq!((&seconds["capacity"], &seconds["allocated"]), (&json!(24), &json!(4 + 3 + 6 + 3 + 1)));
}

#[test]
fn jobs_that_are_alike_each_wait_from_their_own_time() {
    let asks = |time| {
        format!(
            "<slots>1</slots><JB_submission_time>{time}</JB_submission_time><hard_request name='gpu'>1</hard_request>"
        )
    };
    let next =
        "</job_list><job_list><JB_job_number>901</JB_job_number><JB_owner>eve</JB_owner><state>qw</state>";
    let jobs = asks("2026-12-25T20:31:37") + next + &asks("2026-12-25T20:31:34");
    let idle = Recording::of("history").with_pending(&jobs);

    let metrics = idle.metrics();
    let earliest = "2026-12-25T20:31:34Z".parse::<jiff::Timestamp>().unwrap().as_second() as u64;
    assert_eq!(metrics.sum("pending_jobs", &[]), Some(2));
    assert_eq!(
        metrics.sum("partition_oldest_runnable_timestamp_seconds", &[("partition", "gpu.q")]),
        Some(earliest)
    );
    let report = document(&idle, "report --since=2026-12-25T20:31:34Z --until=2026-12-25T20:31:39Z");
    assert_eq!(report["totals"][0]["seconds"]["idle_wanted"], 2 + 5);
}

#[test]
fn wait_in_a_file_is_idle_wanted() {
    let mut command = exporter();
    command.args("report --capacity=2 --format=json --bin-dir=/nonexistent -".split(' '));
    let waited_50_seconds = Record { start: START + 50, ..SERIAL };
    let report = run_on(command, waited_50_seconds.line().as_bytes()).ok().rows().remove(0);
    let expected = json!({ "capacity": 300, "allocated": 100, "unavailable": null, "powered_down": null,
        "idle_wanted": 50, "idle": 150 });
    assert_eq!(report["totals"][0]["seconds"], expected);
}
