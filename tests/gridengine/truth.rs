//! Compares figures with what was submitted to a lab cluster.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::recording::Recording;
use crate::support::Exposition;

fn entries(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    object.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

fn sum<'a>(amounts: impl Iterator<Item = &'a Value>) -> u64 {
    amounts.map(|amount| amount.as_f64().unwrap()).sum::<f64>() as u64
}

/// What a run held of the resources that `counts` chooses. A pool of the whole cluster is no GPU.
fn held(run: &Value, counts: impl Fn(&str) -> bool) -> u64 {
    let resources = entries(&run["held"]).filter(|&(name, _)| name != "gpu_global" && counts(name));
    sum(resources.flat_map(|(_, hosts)| entries(hosts)).map(|(_, amount)| amount))
}

fn job_number(row: &Value) -> u64 {
    row["job_id"].as_str().unwrap().parse().unwrap()
}

fn true_run<'a>(truth: &'a Value, row: &Value) -> Option<&'a Value> {
    let job = truth["jobs"].as_array().unwrap().iter().find(|job| job["job"] == job_number(row))?;
    job["runs"].as_array().unwrap().iter().find(|run| run["task"] == row["task"])
}

fn count_in(row: &Value) -> u64 {
    sum(row["gpus"].as_array().unwrap().iter().map(|gpus| &gpus["count"]))
}

pub fn check_hosts(metrics: &Exposition, truth: &Value) {
    for (host, pools) in entries(&truth["hosts"]) {
        let of = |field: &str| sum(entries(pools).map(|(_, pool)| &pool[field]));
        let found =
            |family, more: &[_]| metrics.sum(family, &[&[("node", host)], more].concat()).unwrap_or(0);
        assert_eq!(found("node_devices", &[]), of("total"), "{host}");
        let claims =
            found("node_devices", &[("state", "allocated")]) + found("node_oversubscribed_devices", &[]);
        assert_eq!(claims, of("used"), "{host}");
    }
}

pub fn check_pending(metrics: &Exposition, truth: &Value) {
    let mut expected = BTreeMap::<String, u64>::new();
    for (cause, demand) in entries(&truth["pending"]) {
        for (resource, amount) in entries(demand) {
            let reason = match cause {
                // Only the disabled host and the lost one have it.
                "waiting" if resource == "gpu_job" => "unavailable",
                "waiting" => "resources",
                "error" => "other",
                "array_limit" => "limit",
                "start_time" => "begin_time",
                same => same,
            };
            *expected.entry(reason.to_owned()).or_default() += amount.as_u64().unwrap();
        }
    }
    assert!(metrics.is_up("jobs"));
    assert_eq!(metrics.by("reason", "pending_devices", &[]), expected);
}

pub fn check_live(recording: &Recording) {
    let metrics = recording.metrics();
    check_hosts(&metrics, &recording.truth);
    check_pending(&metrics, &recording.truth);
    let rows = recording.run("jobs --running --all --format=json").ok().rows();
    let by_job = recording.run("metrics --collector.jobs").ok();
    assert_eq!(by_job.sum("job_device_info", &[]), None);
    let runs =
        recording.truth["jobs"].as_array().unwrap().iter().flat_map(|job| job["runs"].as_array().unwrap());
    assert_eq!(rows.len(), runs.count());
    for row in rows {
        let run = true_run(&recording.truth, &row).unwrap();
        assert_eq!((&row["nodes"], count_in(&row)), (&run["nodes"], held(run, |_| true)), "{row}");
        let id = job_number(&row).to_string()
            + &row["task"].as_u64().map_or(String::new(), |task| format!("_{task}"));
        let mut on_hosts = BTreeMap::new();
        for (host, amount) in entries(&run["held"])
            .filter(|&(name, _)| name != "gpu_global")
            .flat_map(|(_, hosts)| entries(hosts))
        {
            *on_hosts.entry(host.to_owned()).or_default() += amount.as_f64().unwrap().ceil() as u64;
        }
        on_hosts.retain(|_, count| *count > 0);
        assert_eq!(by_job.by("node", "job_node_devices", &[("job_id", &id)]), on_hosts, "{row}");
    }
}

/// Returns the jobs for each basis of their node count.
pub fn check_finished(rows: &[Value], truth: &Value) -> BTreeMap<String, Vec<u64>> {
    let mut by_basis = BTreeMap::<String, Vec<u64>>::new();
    for row in rows {
        let Some(run) = true_run(truth, row) else {
            assert_eq!((&row["start"], &row["gpu_seconds"]), (&Value::Null, &0.into()), "{row}");
            continue;
        };
        let basis = row["nodes_basis"].as_str().unwrap();
        match basis {
            "exact" => assert_eq!(row["nodes"], run["nodes"], "{row}"),
            "at_least" => assert!(row["nodes"].as_u64().unwrap() <= run["nodes"].as_u64().unwrap(), "{row}"),
            _ => assert!(row["nodes"].is_null(), "{row}"),
        }
        let time = |field: &str| row[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        let seconds = time("end").duration_since(time("start")).as_secs_f64().round() as u64;
        assert_eq!(row["slots"], sum(entries(&run["slots"]).map(|(_, slots)| slots)), "{row}");
        assert_eq!(count_in(row), held(run, |_| true), "{row}");
        assert_eq!(row["gpu_seconds"], held(run, |name| !name.starts_with("mig")) * seconds, "{row}");
        by_basis.entry(basis.to_owned()).or_default().push(job_number(row));
    }
    by_basis.values_mut().for_each(|jobs| jobs.sort_unstable());
    by_basis
}

/// The lab's history has 26 jobs that ran: one is an array of three, and one ran twice.
pub fn check_history(rows: &[Value], truth: &Value) {
    let by_basis = check_finished(rows, truth);
    assert_eq!(by_basis["at_least"], [16, 17]);
    assert_eq!(by_basis["unknown"], [14, 15, 19, 22]);
    assert_eq!(by_basis["exact"].len(), 23);
    let outcomes = |job: &str| -> Vec<_> {
        rows.iter().filter(|row| row["job_id"] == job).map(|row| row["outcome"].as_str().unwrap()).collect()
    };
    assert_eq!(
        ["2", "20", "23", "24", "25", "27"].map(|job| outcomes(job).join(" ")),
        ["completed", "cancelled", "timeout", "failed", "requeued completed", "failed"]
    );
}
