//! The recorded server gives what was submitted to it.

use std::collections::BTreeMap;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::recording::{Recording, fixture};
use crate::support::{exporter, in_repository, run};

fn truth() -> Value {
    serde_json::from_str(&fixture("truth.json")).unwrap()
}

/// `32[1]` as the exporter writes it.
fn job_id(id: &str) -> String {
    id.replace("[]", "").replace('[', "_").replace(']', "")
}

#[test]
fn each_host_has_its_states_type_and_jobs() {
    let (truth, metrics) = (truth(), Recording::busy().metrics());
    assert_eq!(json!(metrics.by("state", "devices", &[])), truth["totals"]);
    for (host, expected) in truth["nodes"].as_object().unwrap() {
        let node = [("node", host.as_str())];
        assert_eq!(json!(metrics.by("state", "node_devices", &node)), expected["states"], "{host}");
        let gpu_type = expected["gpu_type"].as_str().unwrap_or("untyped");
        assert_eq!(
            json!(metrics.by("gpu_type", "node_devices", &node)),
            json!({ gpu_type: expected["gpus"] }),
            "{host}"
        );
        let jobs = expected["jobs"].as_object().unwrap().iter().filter(|(_, gpus)| **gpus != 0);
        let jobs = BTreeMap::from_iter(jobs.map(|(id, gpus)| (job_id(id), gpus.as_u64().unwrap())));
        assert_eq!(metrics.by("job_id", "job_node_devices", &node), jobs, "{host}");
    }
    let causes = metrics.by("cause", "node_stranded_devices", &[]);
    assert_eq!(json!(causes), json!({ "cpus": 2, "memory": 3, "exclusive": 10 }));
    assert_eq!(metrics.sum("source_rejected_records_total", &[]), Some(0));
}

#[test]
fn each_waiting_job_has_its_gpus_and_reason() {
    let (truth, busy) = (truth(), Recording::busy());
    assert_eq!(json!(busy.metrics().by("reason", "pending_devices", &[])), truth["pending_gpus_by_reason"]);
    for (id, expected) in truth["pending"].as_object().unwrap() {
        let answer = busy.run(&format!("why {id}.pbs01 --format=json")).ok().rows().remove(0);
        let each: u64 =
            answer["gpus"].as_array().unwrap().iter().map(|gpus| gpus["count"].as_u64().unwrap()).sum();
        let found = json!([answer["user"], answer["reason"], each * answer["tasks"].as_u64().unwrap()]);
        assert_eq!(found, json!([expected["user"], expected["reason"], expected["gpus"]]), "{id}");
    }
}

#[test]
fn free_lists_the_hosts_on_which_a_job_of_each_length_starts() {
    let (truth, busy) = (truth(), Recording::busy());
    for (length, time) in [("5min", "5m"), ("1h_default", "1h"), ("72h", "72h")] {
        let listed = busy.run(&format!("free --gpus=1 --time={time} --format=json")).ok().rows().remove(0);
        let listed = Vec::from_iter(
            listed["nodes"].as_array().unwrap().iter().map(|node| node["name"].as_str().unwrap()),
        );
        // A coming reservation closes the whole host to longer jobs, though that of gpu10 leaves one GPU.
        let starts = |(host, node): &(&String, &Value)| {
            node["one_gpu_jobs_that_start"][length] != 0 && (*host != "gpu10" || length == "5min")
        };
        let expected =
            truth["nodes"].as_object().unwrap().iter().filter(starts).map(|(host, _)| host.as_str());
        assert_eq!(listed, Vec::from_iter(expected), "{length}");
    }
}

#[test]
fn each_run_has_its_gpu_time_and_outcome_from_the_server_and_from_the_file() {
    let (truth, busy) = (truth(), Recording::busy());
    let outcome = |run: &Value| match run["outcome"].as_str().unwrap() {
        "node failed" => "node_failure".to_owned(),
        words => words.split(' ').next().unwrap().to_owned(),
    };
    let expected = BTreeMap::from_iter(truth["finished_runs"].as_array().unwrap().iter().map(|run| {
        let key = (
            job_id(run["job"].as_str().unwrap()),
            run["end"].as_i64().unwrap(),
            outcome(run),
            run["user"].to_string(),
        );
        (key, run["gpu_seconds_by_log"].as_u64().unwrap())
    }));
    let log = in_repository("tests/fixtures/pbs/busy/accounting-log.txt");
    for printed in [
        busy.run("jobs --all --format=json"),
        run(exporter().args(["jobs", "--all", "--format=json"]).arg(log)),
    ] {
        let mut found = BTreeMap::new();
        for row in printed.ok().rows() {
            let id = row["job_id"].as_str().unwrap().to_owned()
                + &row["task"].as_u64().map_or(String::new(), |task| format!("_{task}"));
            let end = row["end"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
            *found.entry((id, end, outcome(&row), row["user"].to_string())).or_default() +=
                row["gpu_seconds"].as_u64().unwrap();
        }
        assert_eq!(found, expected);
    }
    let metrics = busy.metrics();
    assert_eq!(
        metrics.sum("finished_device_seconds_total", &[]),
        truth["finished_gpu_seconds_by_log"].as_u64()
    );
    // Job 7 has no GPU. A run that released nodes or was suspended is one job, with one wait.
    let runs = expected.len() as u64 - 1;
    assert_eq!(metrics.sum("finished_jobs_total", &[]), Some(runs));
    assert_eq!(metrics.sum("finished_device_seconds_total", &[("gpu_type", "h100")]), Some(27));
}

#[test]
fn report_and_backfill_have_the_same_seconds_as_the_counters() {
    // `backfill` refuses the last hours, so the log is moved a year into the past.
    let earlier = |time: &Captures<'_>| format!("={}", time[1].parse::<u64>().unwrap() - 365 * 86_400);
    let text = fixture("busy/accounting-log.txt").replace("/2026 ", "/2025 ");
    let log = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&log, &*Regex::new(r"=(1798\d{6})").unwrap().replace_all(&text, earlier)).unwrap();
    let seconds = truth()["finished_gpu_seconds_by_log"].clone();
    let report =
        run(exporter().args(["report", "--by=user", "--format=json"]).arg(log.path())).ok().rows().remove(0);
    assert_eq!(report["totals"][0]["seconds"]["gpu"], seconds);

    let folder = tempfile::TempDir::new().unwrap();
    let args = ["backfill", "--since=2025-12-29T22:00Z", "--until=2025-12-29T22:10Z", "--output"];
    run(exporter().args(args).arg(folder.path()).arg(log.path())).ok();
    let text = String::from_iter(
        folder.path().read_dir().unwrap().map(|file| crate::support::read(file.unwrap().path())),
    );
    let last = |family: &str| -> u64 {
        let samples = text.lines().filter(|line| line.starts_with(family) && line.ends_with(" 1767046200"));
        samples.map(|line| line.rsplit(' ').nth(1).unwrap().parse::<u64>().unwrap()).sum()
    };
    assert_eq!(
        (json!(last("hpc_gpu_finished_device_seconds_total")), last("hpc_gpu_finished_jobs_total")),
        (seconds, 17)
    );
}
