//! Each recording of the lab against `truth.json`, which comes from what was submitted to it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::site::{fixture, replay};
use crate::support::{LAB, Printed, exporter, read, run};

type Counts = BTreeMap<String, u64>;

/// The jobs that name no type, but whose partition, nodes or reservation have only one.
const NARROWED: [(&str, &str); 7] = [
    ("p-planned", "a100"),
    ("p-behind-suspended", "a100"),
    ("preempt-requeue", "a100"),
    ("p-no-cpus-left", "a100"),
    ("p-hidden", "a100"),
    ("array-limited", "h100"),
    ("p-later-reservation", "untyped"),
];

fn each_recording(scenarios: &[&str], check: impl Fn(&str, &Printed, &Value)) {
    for version in ["22.05", "24.11", "26.05"] {
        for name in scenarios.iter().map(|scenario| format!("{version}-{scenario}")) {
            println!("{name}");
            let truth = serde_json::from_str(&read(fixture(&name).join("truth.json"))).unwrap();
            check(
                &name,
                &run(replay(&name).args(["metrics", "--collector.users", "--collector.jobs"])).ok(),
                &truth,
            );
        }
    }
}

const OPEN: [&str; 3] = ["typed-tres", "untyped-tres", "no-gpu-tres"];
const ALL: [&str; 4] = ["typed-tres", "untyped-tres", "no-gpu-tres", "private-data"];

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn label(gpu_type: &str) -> &str {
    if gpu_type.is_empty() { "untyped" } else { gpu_type }
}

#[test]
fn nodes_have_their_true_totals_and_allocations() {
    each_recording(&ALL, |name, metrics, truth| {
        let (mut totals, mut allocated) = (Counts::new(), Counts::new());
        for (node, facts) in truth["nodes"].as_object().unwrap() {
            // 22.05 hides a cloud node that is powered down.
            if facts["state"] == "future" || (name.starts_with("22.05") && node == "cloud1") {
                continue;
            }
            for (gpu_type, counts) in facts["gpus"].as_object().unwrap() {
                // Only the TRES show a GPU that is configured and missing.
                let total =
                    counts.get("present").filter(|_| truth["tres"] == "none").unwrap_or(&counts["total"]);
                let under_shares = u64::from(facts.get("shard").or(facts.get("mps")).is_some());
                totals.insert(format!("{node} {}", label(gpu_type)), number(total));
                allocated.insert(
                    format!("{node} {}", label(gpu_type)),
                    number(&counts["allocated"]) + under_shares,
                );
            }
        }
        let found = |wanted| {
            let mut counts = Counts::new();
            for (labels, value) in metrics.series("node_devices", wanted) {
                *counts.entry(format!("{} {}", labels["node"], labels["gpu_type"])).or_default() +=
                    value as u64;
            }
            counts
        };
        assert_eq!(found(&[]), totals);
        assert_eq!(found(&[("state", "allocated")]), allocated);
        assert_eq!(metrics.rejected("nodes"), 0);
    });
}

#[test]
fn idle_devices_are_in_the_state_of_their_node() {
    each_recording(&ALL, |_, metrics, truth| {
        for (node, facts) in truth["nodes"].as_object().unwrap() {
            let expected = match (facts["state"].as_str().unwrap(), node.as_str()) {
                (_, "cpufull1" | "memfull1") => "stranded",
                ("up", "orphan1") => "unavailable",
                ("up" | "future", _) | (_, "cloud1") => continue,
                ("powered-down", _) => "powered_down",
                (state @ ("reserved" | "planned"), _) => state,
                _ => "unavailable",
            };
            let mut states = metrics.by("state", "node_devices", &[("node", node)]);
            states.remove("allocated");
            assert_eq!(Vec::from_iter(states.keys()), [expected], "{node}");
        }
    });
}

#[test]
fn shares_have_their_true_units_or_are_missing() {
    each_recording(&ALL, |name, metrics, truth| {
        for (node, kind) in [("shard1", "shard"), ("mps1", "mps")] {
            let is_shown = !name.starts_with("22.05") || truth["tres"] == "typed";
            let expected = |figure: &str| is_shown.then(|| number(&truth["nodes"][node][kind][figure]));
            assert_eq!(metrics.sum("node_shares", &[("node", node), ("kind", kind)]), expected("total"));
            assert_eq!(
                metrics.sum("node_shares", &[("node", node), ("state", "allocated")]),
                expected("allocated")
            );
        }
    });
}

#[test]
fn pending_demand_is_what_was_submitted() {
    each_recording(&OPEN, |_, metrics, truth| {
        let (mut by_type, mut by_user, mut shares, mut jobs) =
            (Counts::new(), Counts::new(), Counts::new(), 0);
        // Without GPUs in the TRES, nothing shows this request.
        let visible = |job: &&Value| job["label"] != "p-ntasks-per-gpu" || truth["tres"] != "none";
        for job in items(&truth["pending"]).filter(visible).filter(|job| items(&job["asks"]).count() > 0) {
            jobs += number(&job["tasks"]);
            for ask in items(&job["asks"]) {
                let each = if job["label"] == "p-exclusive" { 4 } else { number(&ask["count_per_task"]) };
                let count = each * number(&job["tasks"]);
                if ask["gres"] != "gpu" {
                    *shares.entry(ask["gres"].as_str().unwrap().into()).or_default() += count;
                    continue;
                }
                let narrowed =
                    NARROWED.iter().find(|(name, _)| job["label"] == *name).map(|&(_, gpu_type)| gpu_type);
                let gpu_type = if job["label"] == "p-awkward-type" {
                    Some("unknown")
                } else {
                    ask["type"].as_str().or(narrowed)
                };
                *by_type.entry(gpu_type.unwrap_or("any").into()).or_default() += count;
                *by_user.entry(job["user"].as_str().unwrap().into()).or_default() += count;
            }
        }
        // It asks for no GPU, and gets the four of the smallest node of its partition.
        let exclusive = items(&truth["pending"]).find(|job| job["label"] == "p-exclusive-no-gres").unwrap();
        *by_type.entry("any".into()).or_default() += 4;
        *by_user.entry(exclusive["user"].as_str().unwrap().into()).or_default() += 4;
        jobs += 1;
        assert_eq!(metrics.by("gpu_type", "pending_devices", &[]), by_type);
        assert_eq!(metrics.by("user", "user_pending_devices", &[]), by_user);
        assert_eq!(metrics.by("kind", "pending_shares", &[]), shares);
        assert_eq!((metrics.sum("pending_jobs", &[]), metrics.rejected("jobs")), (Some(jobs), 0));
    });
}

#[test]
fn demand_beyond_a_limit_is_not_runnable() {
    each_recording(&OPEN, |_, metrics, truth| {
        let beyond = items(&truth["pending"]).filter_map(|job| {
            let tasks = number(&job["tasks"]) - job["allowed_tasks"].as_u64()?;
            Some(tasks * number(&job["asks"][0]["count_per_task"]))
        });
        assert_eq!(metrics.sum("pending_devices", &[("reason", "limit")]), Some(beyond.sum()));
        assert_eq!(metrics.sum("exporter_gap_info", &[("gap", "limits")]), None);
    });
}

/// What the workload has set in the way of a job's tasks that are within its limits.
fn cause_set_up(job: &Value) -> &'static str {
    match job["label"].as_str().unwrap() {
        _ if job["options"].as_str().unwrap().contains("--hold") => "held",
        "p-dependency" => "dependency",
        // Slurm makes a requeued job wait two minutes.
        "p-begin" | "p-later-reservation" | "preempt-requeue" => "begin_time",
        "p-no-cpus-left" => "cpus",
        // Their nodes have idle GPUs, but too few.
        "p-planned" | "p-behind-suspended" | "p-two-types" | "p-hidden" => "fragmented",
        _ => "gpus",
    }
}

#[test]
fn why_and_the_list_give_each_job_the_cause_that_was_set_up() {
    each_recording(&["typed-tres"], |name, _, truth| {
        let printed = |args: &[&str]| run(replay(name).args(args)).ok();
        let mut expected = Counts::new();
        for job in items(&truth["pending"]) {
            let (id, tasks) = (job["id"].to_string(), number(&job["tasks"]));
            let allowed = job["allowed_tasks"].as_u64().unwrap_or(tasks);
            let causes = [(cause_set_up(job), allowed), ("limit", tasks - allowed)];
            let causes = Vec::from_iter(causes.into_iter().filter(|&(_, tasks)| tasks > 0));
            assert_eq!(printed(&["why", &id, "--format=json"]).rows()[0]["cause"], causes[0].0, "{job}");
            let text = printed(&["why", &id]).stdout;
            assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
            expected.extend(causes.into_iter().map(|(cause, tasks)| (format!("{id} {cause}"), tasks)));
        }
        let listed = printed(&["jobs", "--pending", "--format=json"]).rows();
        let found = listed.iter().map(|row| {
            let id = row["job_id"].as_str().unwrap().split('_').next().unwrap();
            (format!("{id} {}", row["cause"].as_str().unwrap()), number(&row["tasks"]))
        });
        assert_eq!(Counts::from_iter(found), expected);
        assert_eq!(printed(&["jobs", "--pending", "--format=csv"]).stdout.lines().count(), listed.len() + 1);
    });
}

#[test]
fn running_jobs_hold_what_they_were_given() {
    each_recording(&OPEN, |_, metrics, truth| {
        for user in ["alice", "bob"] {
            let mut held = Counts::new();
            let running = |job: &&Value| {
                ["RUNNING", "SUSPENDED", "RUNNING+PENDING"].iter().any(|state| job["state"] == *state)
            };
            for job in items(&truth["started"]).filter(running).filter(|job| job["user"] == user) {
                for hold in items(&job["holds"]).filter(|hold| hold["gres"] == "gpu") {
                    let count = number(&hold["count"]) * number(&job["tasks"]);
                    *held.entry(label(hold["type"].as_str().unwrap()).into()).or_default() += count;
                }
            }
            assert_eq!(metrics.by("gpu_type", "user_allocated_devices", &[("user", user)]), held, "{user}");
        }
        let total = metrics.sum("user_allocated_devices", &[]);
        for family in ["account_allocated_devices", "qos_allocated_devices", "job_devices"] {
            assert_eq!(metrics.sum(family, &[]), total, "{family}");
        }
    });
}

#[test]
fn reservations_hold_their_true_devices() {
    each_recording(&OPEN, |_, metrics, truth| {
        for reservation in items(&truth["reservations"]) {
            let name = [("reservation", reservation["name"].as_str().unwrap())];
            let held = reservation["gpus_reserved_now"]
                .as_object()
                .unwrap()
                .values()
                .map(number)
                .reduce(|a, b| a + b);
            assert_eq!(metrics.sum("reservation_devices", &name), held, "{name:?}");
            let [start, end] = ["start", "end"]
                .map(|edge| metrics.sum(&format!("reservation_{edge}_timestamp_seconds"), &name));
            assert_eq!(end.unwrap() - start.unwrap(), 600 * 60);
        }
    });
}

#[test]
fn hidden_data_is_missing_and_never_zero() {
    each_recording(&["private-data"], |_, metrics, _| {
        assert_eq!(metrics.by("source", "source_up", &[]), [("nodes".into(), 1)].into());
        assert_eq!(metrics.stderr.matches("AdminLevel=Operator").count(), 4, "{}", metrics.stderr);
        assert_eq!(metrics.sum("exporter_gap_info", &[("gap", "limits"), ("detail", "hidden")]), Some(1));
        for family in [
            "pending_devices",
            "pending_jobs",
            "idle_wanted_devices",
            "reservation_devices",
            "finished_jobs_total",
        ] {
            assert_eq!(metrics.sum(family, &[]), None, "{family}");
        }
    });
}

#[test]
fn accounting_without_gpus_is_down_and_names_the_setting() {
    each_recording(&["no-gpu-tres"], |_, metrics, _| {
        assert!(!metrics.is_up("accounting") && metrics.is_up("jobs"));
        assert!(metrics.stderr.contains("add gres/gpu to AccountingStorageTRES"));
    });
}

/// The figures are those that the live test's flood of jobs finds.
#[test]
fn replay_says_that_it_is_a_recording_and_has_thirty_usable_devices() {
    let metrics = run(exporter().current_dir("/").args(["metrics", LAB])).ok().saying("this is a recording");
    let states = metrics.by("state", "devices", &[]);
    assert_eq!((states["free"], states["planned"]), (20, 10));
    let manifest: Value =
        serde_json::from_str(&read(fixture("26.05-typed-tres").join("capture.json"))).unwrap();
    let clock: jiff::Timestamp = manifest["clock"].as_str().unwrap().parse().unwrap();
    assert_eq!(metrics.sum("recording_timestamp_seconds", &[]), Some(clock.as_second() as u64));
}
