//! What other people have published of PBS Professional. None of it is kept in this repository.

use serde_json::{Value, json};

use crate::accounting::jobs;
use crate::recording::Recording;
use crate::support::{in_repository, read};

fn sample(name: &str) -> String {
    read(in_repository("../shared/captures/pbs/public").join(name))
}

/// No sample has its site's queues, so each node gets one that reaches it.
fn cluster(nodes: &str, queue: &str, partition: &str) -> Recording {
    let queues = format!(
        "Queue: {queue}\n    queue_type = Execution\n    started = True\n    partition = {partition}\n\n"
    );
    Recording::busy()
        .set("pbsnodes", &sample(nodes))
        .set("qstat-queues", &queues)
        .set("qstat", "")
        .set("pbs-rstat", "")
}

#[test]
#[ignore = "reads ../shared"]
fn public_nodes_have_their_gpus() {
    for (name, partition, expected) in [
        ("pro-2025.pbsnodes.json", "gpu_batch", json!({ "allocated": 4 })),
        ("pro-2024-vnodes.pbsnodes.json", "cpu_inter", json!({})),
        (
            "pro-2022-exclusive.pbsnodes.json",
            "pbs-default",
            json!({ "free": 4, "unavailable": 4, "stranded": 4 }),
        ),
        ("pro-2021.pbsnodes.json", "pbs-default", json!({ "allocated": 2 })),
    ] {
        let metrics = cluster(name, "test", partition).metrics();
        assert_eq!((metrics.is_up("nodes"), metrics.rejected("nodes")), (true, 0), "{name}");
        assert_eq!(json!(metrics.by("state", "devices", &[])), expected, "{name}");
        assert_eq!(metrics.sum("exporter_gap_info", &[("gap", "setting")]), None, "{name}");
    }
}

/// The sample is JSON, so its attributes are first written as `qstat -f -w` prints them.
#[test]
#[ignore = "reads ../shared"]
fn public_job_holds_its_gpu() {
    let listing: Value = serde_json::from_str(&sample("pro-2021.qstat-f.json")).unwrap();
    let (id, job) = listing["Jobs"].as_object().unwrap().iter().next().unwrap();
    let line = |key: &str, value: &Value| {
        format!("    {key} = {}\n", value.as_str().map_or(value.to_string(), str::to_owned))
    };
    let lines = job.as_object().unwrap().iter().map(|(key, value)| match value.as_object() {
        Some(resources) => {
            resources.iter().map(|(name, value)| line(&format!("{key}.{name}"), value)).collect()
        }
        None => line(key, value),
    });
    let answer = format!("Job Id: {id}\n{}\n", String::from_iter(lines));
    let metrics =
        cluster("pro-2021.pbsnodes.json", "standard", "pbs-default").set("qstat", &answer).metrics();
    assert_eq!(metrics.holdings(), ["3472664 khas024 running 1 []"]);
}

#[test]
#[ignore = "reads ../shared"]
fn public_records_have_their_gpu_time() {
    let fields = |name| {
        let rows = jobs(&sample(name)).ok().rows();
        json!(Vec::from_iter(rows.iter().map(|row| [
            &row["gpu_seconds"],
            &row["nodes"],
            &row["gpus"][0]["gpu_type"]
        ])))
    };
    assert_eq!(fields("pro-vnodes.accounting"), json!([[144_288, 1, "unknown"]]));
    assert_eq!(fields("pro-mixed-records.accounting"), json!([[3330, 1, "gp100"]]));
}
