//! `jobs`, on the scheduler.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::site::{Fields, Site, replay};
use crate::support::{Printed, run};

const JSON: [&str; 5] = ["jobs", "--format", "json", "--since", "2023-01-01"];

fn jobs(runs: &[Fields<'_>], flags: &[&str]) -> Printed {
    run(Site::new().set_runs(runs).replay().args(JSON).args(flags))
}

#[test]
fn record_has_the_billing_fields() {
    let tres = "billing=12,cpu=4,gres/gpu=3,gres/gpu:nvidia_a100_3g.20gb=2,gres/shard=5,node=1";
    let run =
        [("id", "4_1"), ("hosts", "mig2"), ("tres", tres), ("state", "CANCELLED by 0"), ("reservation", "r")];
    let expected = json!({
        "job_id": "4", "task": 1, "user": "alice", "account": "physics", "partition": "gpu", "qos": "normal",
        "reservation": "r", "outcome": "cancelled", "submit": "2023-11-14T22:13:20Z", "eligible": "2023-11-14T22:13:20Z",
        "start": "2023-11-14T22:15:00Z", "end": "2023-11-14T22:16:40Z", "seconds": 100, "nodes": 1, "nodes_basis": "exact",
        "billing": 12, "shares": [{"kind": "shard", "count": 5}],
        "gpus": [
            {"gpu_type": "nvidia_a100-sxm4-40gb", "mig_profile": null, "count": 1},
            {"gpu_type": "nvidia_a100_3g.20gb", "mig_profile": "3g.20gb", "count": 2},
        ],
        "gpu_seconds": 100, "mig_slice_seconds": 600, "hosts": ["mig2"],
    });
    assert_eq!(jobs(&[&run], &[]).ok().rows(), [expected]);
}

#[test]
fn seconds_follow_each_versions_way_of_recording() {
    let runs: [Fields<'_>; 4] = [
        &[("raw-id", "1"), ("submit", "1700000170")],
        &[
            ("raw-id", "2"),
            ("state", "CANCELLED"),
            ("start", "None"),
            ("tres", ""),
            ("hosts", "None assigned"),
        ],
        &[
            ("raw-id", "3"),
            ("state", "CANCELLED"),
            ("start", "1700000200"),
            ("tres", ""),
            ("partition", "short,gpu"),
        ],
        &[("raw-id", "4"), ("hosts", "mig1")],
    ];
    let printed = jobs(&runs, &[]).ok();
    assert_eq!(printed.column("gpu_seconds"), json!([60, 0, 0, null]));
    assert_eq!(printed.column("nodes"), json!([1, null, null, 1]));
    assert_eq!(printed.column("partition"), json!(["gpu", "gpu", "short", "gpu"]));
}

#[test]
fn filters_choose_the_runs() {
    let runs: [Fields<'_>; 3] = [
        &[("raw-id", "1")],
        &[("raw-id", "2"), ("user", "bob"), ("account", "chem"), ("end", "1700003600")],
        &[("raw-id", "3"), ("tres", "cpu=1,node=1")],
    ];
    for (flags, ids) in [
        (&[][..], json!(["1", "2"])),
        (&["--all"], json!(["1", "2", "3"])),
        (&["--user", "bob,carol"], json!(["2"])),
        (&["--account", "physics"], json!(["1"])),
        (&["--until", "2023-11-14 23:13:20"], json!(["1"])),
        (&["--until", "2023-11-14 23:13:21"], json!(["1", "2"])),
    ] {
        assert_eq!(jobs(&runs, flags).ok().column("job_id"), ids, "{flags:?}");
    }
    let in_tokyo = run(Site::new()
        .set_runs(&runs)
        .replay()
        .env("TZ", "JST-9")
        .args(JSON)
        .args(["--until", "2023-11-15 08:00"]));
    assert_eq!(in_tokyo.column("job_id"), json!(["1"]));
}

#[test]
fn bad_record_is_named_and_the_rest_is_printed() {
    let printed = jobs(&[&[("id", "9"), ("end", "soon")], &[("raw-id", "2")]], &[])
        .failed()
        .saying("job 9: cannot read a time");
    assert_eq!(printed.rows().len(), 1);
}

#[test]
fn users_text_stays_text_in_a_spreadsheet_and_a_terminal() {
    let site = Site::new();
    site.set_runs(&[&[("account", "=1+1,\"x\"\u{1b}[2J")]]);
    let printed =
        |format| run(site.replay().args(["jobs", "--since", "2023-01-01", "--format", format])).ok().stdout;
    assert!(printed("csv").contains(",alice,\"'=1+1,\"\"x\"\""), "{}", printed("csv"));
    assert!(!printed("table").contains('\u{1b}'));
}

#[test]
fn jobs_and_the_counters_agree_on_every_recording() {
    for name in ["22.05", "24.11", "26.05"]
        .into_iter()
        .flat_map(|version| ["typed", "untyped"].map(|tres| format!("{version}-{tres}-tres")))
    {
        let rows = run(replay(&name).args(JSON)).ok().rows();
        let seconds = |row: &Value| {
            let devices: u64 =
                row["gpus"].as_array().unwrap().iter().map(|gpus| gpus["count"].as_u64().unwrap()).sum();
            devices * row["seconds"].as_u64().unwrap()
        };
        let counted = run(replay(&name).arg("metrics")).sum("account_finished_device_seconds_total", &[]);
        assert_eq!(counted, Some(rows.iter().map(seconds).sum()), "{name}");
        for (outcome, runs) in [("preempted", 2), ("requeued", 1), ("other", 1)] {
            assert_eq!(rows.iter().filter(|row| row["outcome"] == outcome).count(), runs, "{name} {outcome}");
        }
    }
}

#[test]
fn running_job_on_a_mixed_node_is_asked_for_its_types() {
    let site = Site::new();
    site.set_jobs(&[&[("state", "RUNNING"), ("hosts", "mixed1"), ("per-job", "gres/gpu:1")]]);
    for (details, gpu_type) in [
        ("JobName=x\n   JOB_GRES=gpu:v100:1\n", "v100"),
        ("JobName=\n   JOB_GRES=gpu:t4:1\n   JOB_GRES=gpu:v100:1\n", "unknown"),
    ] {
        let printed =
            run(site.write("1.txt", details).live().args(["jobs", "--running", "--format", "json"])).ok();
        assert_eq!(printed.rows()[0]["gpus"][0]["gpu_type"], gpu_type);
    }
}

#[test]
fn closed_pipe_is_a_quiet_end() {
    let site = Site::new();
    let indices: Vec<_> = (0..2000).map(|index| index.to_string()).collect();
    let runs: Vec<_> = indices.iter().map(|index| [("raw-id", index.as_str())]).collect();
    site.set_runs(&runs.iter().map(|run| &run[..]).collect::<Vec<_>>());
    for format in ["table", "json", "csv"] {
        let mut command = site.replay();
        command.args(["jobs", "--since", "2023-01-01", "--log.level", "warn", "--format", format]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{format}: {output:?}");
    }
}
