//! Output of other sites' clusters. Most is in layouts that the exporter never asks for, so each value is
//! moved, unchanged, to its place in the layout that it does ask for.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::site::{Site, node};
use crate::support::{Printed, exporter, in_repository, read, run, run_on};

fn sample(path: &str) -> String {
    read(in_repository("../shared/captures/slurm-public").join(path))
}

fn expected(folder: &str) -> Value {
    serde_json::from_str(&sample(&format!("{folder}/expected.json"))).unwrap()
}

/// As `scontrol -o` prints them.
fn one_a_line(text: &str, first_key: &str) -> Vec<String> {
    let records =
        format!("\n{text}").split(&format!("\n{first_key}")).skip(1).map(String::from).collect::<Vec<_>>();
    records
        .iter()
        .map(|record| format!("{first_key}{}\n", record.split_whitespace().collect::<Vec<_>>().join(" ")))
        .collect()
}

fn counts(value: &Value) -> BTreeMap<String, u64> {
    let count = |(name, count): (&String, &Value)| {
        (if name.is_empty() { "untyped" } else { name }.to_owned(), count.as_u64().unwrap())
    };
    value.as_object().unwrap().iter().map(count).filter(|&(_, count)| count > 0).collect()
}

fn check_nodes(folder: &str, lines: &[String]) -> Printed {
    let site = Site::new();
    site.write("nodes.txt", lines.concat()).write("reservations.txt", "");
    let (metrics, expected) = (site.metrics(), expected(folder));
    assert_eq!(metrics.rejected("nodes"), 0, "{folder}: {}", metrics.stderr);
    let nodes = expected["nodes"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, facts)| (vec![("node", name.as_str())], facts));
    let parts: Vec<_> = nodes.chain(expected.get("cluster").map(|facts| (Vec::new(), facts))).collect();
    assert!(!parts.is_empty());
    for (node, facts) in parts {
        assert_eq!(
            metrics.by("gpu_type", "node_devices", &node),
            counts(&facts["total"]),
            "{folder} {node:?}"
        );
        let allocated = [&node[..], &[("state", "allocated")]].concat();
        assert_eq!(
            metrics.by("gpu_type", "node_devices", &allocated),
            counts(&facts["allocated"]),
            "{folder} {node:?}"
        );
    }
    metrics
}

#[test]
#[ignore = "reads ../shared"]
fn public_scontrol_nodes_give_their_counts() {
    for folder in ["scontrol-node-17.11", "scontrol-20.11", "scontrol-node-26.05"] {
        check_nodes(folder, &one_a_line(&sample(&format!("{folder}/scontrol-node.txt")), "NodeName="));
    }
}

#[test]
#[ignore = "reads ../shared"]
fn public_sinfo_rows_give_their_counts() {
    // The columns of the name, Gres and GresUsed. Without a name, the first is a number of nodes.
    for (folder, name, gres, used) in [
        ("sinfo-20.11-index-lists", Some(0), 5, 6),
        ("sinfo-25.05-four-partitions", Some(0), 6, 7),
        ("sinfo-no-consume-many-partitions", Some(0), 1, 2),
        ("sinfo-shard", Some(1), 4, 5),
        ("sinfo-25.11-mig-and-odd-names", None, 2, 3),
    ] {
        let mut nodes = BTreeMap::new();
        for row in sample(&format!("{folder}/sinfo.txt")).lines().filter(|row| !row.starts_with("PARTITION"))
        {
            let row: Vec<_> = row.split_whitespace().collect();
            for _ in 0..name.map_or_else(|| row[0].parse().unwrap(), |_| 1) {
                let name = name.map_or(format!("n{}", nodes.len()), |column| row[column].to_owned());
                nodes.insert(
                    name.clone(),
                    node(&[("NodeName", &name), ("Gres", row[gres]), ("GresUsed", row[used])]),
                );
            }
        }
        let metrics = check_nodes(folder, &Vec::from_iter(nodes.into_values()));
        for (name, facts) in expected(folder)["nodes"].as_object().unwrap() {
            assert_eq!(
                metrics.sum("node_shares", &[("node", name), ("state", "free")]),
                facts["shards"]["total"].as_u64()
            );
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn public_scontrol_jobs_give_their_counts() {
    for folder in ["scontrol-20.11", "scontrol-job-pending-oneline", "scontrol-job-detail-old"] {
        let expected = expected(folder);
        for record in one_a_line(&sample(&format!("{folder}/scontrol-job.txt")), "JobId=") {
            let value = |keys: &[&str]| {
                let found = keys.iter().find_map(|key| {
                    record.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
                });
                found.unwrap_or("N/A")
            };
            let (id, site) = (value(&["JobId"]), Site::new());
            let is_pending = value(&["JobState"]) == "PENDING";
            let gpus =
                counts(&expected[if is_pending { "pending_jobs" } else { "running_jobs" }][id]["gpus"]);
            // A type shows only if some node has it. The job's own node has untyped GPUs.
            let gres = gpus.keys().map(|name| format!("gpu:{name}:8")).collect::<Vec<_>>().join(",");
            site.write(
                "nodes.txt",
                node(&[("Gres", "gpu:8")]) + &node(&[("NodeName", "n2"), ("Gres", &gres)]),
            );
            site.set_jobs(&[&[
                ("state", value(&["JobState"])),
                ("reason", value(&["Reason"])),
                ("hosts", "n1"),
                ("nodes", value(&["NumNodes"])),
                ("ntasks", value(&["NumTasks"])),
                ("tres", value(&["ReqTRES", "TRES"])),
                ("per-job", value(&["TresPerJob"])),
                ("per-node", value(&["TresPerNode"])),
                ("per-task", value(&["TresPerTask"])),
            ]]);
            let family = if is_pending { "pending_devices" } else { "account_allocated_devices" };
            assert_eq!(site.metrics().by("gpu_type", family, &[]), gpus, "{folder} {id}");
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn public_reservations_hold_their_nodes() {
    let folder = "scontrol-reservation-whole-nodes";
    let dates = regex::Regex::new(r"Time=\d{4}-\S+").unwrap();
    let text = sample(&format!("{folder}/scontrol-reservation.txt"));
    let site = Site::new();
    site.write(
        "reservations.txt",
        one_a_line(&dates.replace_all(&text, "Time=1"), "ReservationName=").concat(),
    );
    let names = (0..200).flat_map(|rack| (1..60).map(move |slot| format!("exp-{rack}-{slot:02}")));
    site.write("nodes.txt", names.map(|name| node(&[("NodeName", &name)])).collect::<String>());
    let metrics = run(site.replay().args(["metrics", "--no-collector.nodes"])).ok();
    for (name, facts) in expected(folder)["reservations"].as_object().unwrap() {
        let devices = (facts["active"] == true).then(|| 4 * facts["node_count"].as_u64().unwrap());
        assert_eq!(metrics.sum("reservation_devices", &[("reservation", name)]), devices, "{name}");
    }
}

#[test]
#[ignore = "reads ../shared"]
fn public_sacct_steps_add_nothing() {
    // These runs had not ended, so each is given the end that its elapsed time implies.
    let mut dump = "JobID|State|Start|End|AllocTRES\n".to_owned();
    for line in sample("sacct-steps/sacct.txt").lines() {
        let fields: Vec<_> = line.split('|').collect();
        let tres = fields.iter().find(|field| field.contains("node=")).unwrap();
        let end = 1_700_000_000 + fields[12].parse::<u64>().unwrap();
        dump += &format!("{}|COMPLETED|1700000000|{end}|{tres}\n", fields[0]);
    }
    let mut command = exporter();
    command.args(["jobs", "--format", "json", "-"]);
    let record = |row: &Value| {
        let gpus = json!({row["gpus"][0]["gpu_type"].as_str().unwrap(): row["gpus"][0]["count"]});
        (row["job_id"].as_str().unwrap().to_owned(), json!({"gpus": gpus, "gpu_seconds": row["gpu_seconds"]}))
    };
    let found: Value = run_on(command, dump.as_bytes()).ok().rows().iter().map(record).collect();
    assert_eq!(found, expected("sacct-steps")["accounting"]);
}
