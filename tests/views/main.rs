//! `free`, `report` and the API, through the real binary.

mod accounting_files;
mod activity;
mod anonymize;
mod backfill;
mod docs;
mod free;
mod histories;
mod periods;
mod privacy;
mod rates;
mod report;
#[path = "../support/mod.rs"]
mod support;
mod why;

use std::fs;

use serde_json::Value;
use support::{LAB, Printed, copy_capture, edit, exporter, in_repository, read, replay_flag, run};
use tempfile::TempDir;

fn command(args: &[&str]) -> Printed {
    run(exporter().args(args))
}

fn json(args: &[&str]) -> Value {
    command(&[args, &["--format=json"]].concat()).ok().rows().remove(0)
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// A copy of a capture in which one file is changed, and the flag that replays it.
fn changed(capture: &str, file: &str, change: impl Fn(String) -> String) -> (TempDir, String) {
    let folder = copy_capture(capture);
    edit(&folder, file, change);
    let flag = replay_flag(&folder);
    (folder, flag)
}

fn lab_where_it_fails(query: &str) -> (TempDir, String) {
    changed("tests/fixtures/slurm/26.05-typed-tres", "capture.json", |text| {
        let mut manifest: Value = serde_json::from_str(&text).unwrap();
        manifest["answers"][query] = serde_json::json!({"status": 1, "stderr": "no answer"});
        manifest.to_string()
    })
}

#[test]
fn every_example_in_the_help_is_accepted() {
    for name in ["free", "report", "backfill"] {
        let help = command(&[name, "--help"]).ok().stdout;
        let examples: Vec<_> =
            help.lines().filter_map(|line| line.strip_prefix("  hpc-gpu-exporter ")).collect();
        assert!(examples.len() >= 4, "{help}");
        for example in examples {
            let words = example.split('"').enumerate().flat_map(|(index, part)| match index % 2 {
                0 => part.split_whitespace().collect(),
                _ => vec![part],
            });
            // Two recordings at once end the run just after its arguments are read, before anything is asked.
            run(exporter().args(words.filter(|&word| word != "--demo")).args(["--demo", "--replay=none"]))
                .failed()
                .saying("give only one");
        }
    }
}

#[test]
fn tables_of_the_demo_fit_in_80_columns_and_have_no_colour_in_a_pipe() {
    let reports = ["", " --by=month", " --by=account,type", " --waits"];
    for line in ["free", "free --nodes"]
        .map(String::from)
        .into_iter()
        .chain(reports.map(|flags| format!("report{flags}")))
    {
        let text = run(exporter().args(line.split(' ')).arg("--demo")).ok().stdout;
        assert!(text.contains("a100") && !text.contains('\x1b'), "{text}");
        assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
    }
}

#[test]
fn demo_says_that_it_is_generated_and_has_one_type_short_and_one_idle() {
    let waits = json(&["report", "--demo", "--waits"]);
    assert!(waits["notes"].to_string().contains("workload is generated"));
    let median = |gpu_type: &str| {
        let row = each(&waits["rows"]).find(|row| row["gpu_type"] == gpu_type).unwrap();
        row["wait_seconds"]["median"].as_u64().unwrap()
    };
    assert!(median("h100") > 4 * 3600 && median("a100") < 3600 && median("l40s") < 60, "{waits}");

    let metrics = command(&["metrics", "--demo", "--collector.jobs"]).ok().saying("this is a recording");
    assert_eq!(metrics.sum("source_up", &[]), Some(4));
    assert_eq!(metrics.sum("source_rejected_records_total", &[]), Some(0));
    let states = metrics.by("state", "devices", &[]);
    for state in ["allocated", "free", "stranded", "reserved", "powered_down", "unavailable"] {
        assert!(states[state] > 0, "{state}");
    }
    let files = fs::read_dir(in_repository("demo")).unwrap();
    assert!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() < 1_200_000);
}
