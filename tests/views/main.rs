//! `free`, `report` and the API, through the real binary.

mod backfill;
mod free;
mod histories;
mod periods;
mod report;
#[path = "../support/mod.rs"]
mod support;

use std::fs;

use serde_json::Value;
use support::{LAB, Printed, exporter, in_repository, read, run};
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
    let folder = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(in_repository(capture)).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    let path = folder.path().join(file);
    fs::write(&path, change(read(&path))).unwrap();
    let flag = format!("--replay={}", folder.path().display());
    (folder, flag)
}

fn lab_where_it_fails(query: &str) -> (TempDir, String) {
    changed("tests/fixtures/slurm/26.05-with-events", "capture.json", |text| {
        let mut manifest: Value = serde_json::from_str(&text).unwrap();
        manifest["answers"][query] = serde_json::json!({"status": 1, "stderr": "no answer"});
        manifest.to_string()
    })
}

#[test]
fn every_example_in_the_help_is_accepted() {
    for name in ["free", "report"] {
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
            run(exporter().args(words).args(["--demo", "--replay=none"])).failed().saying("give only one");
        }
    }
}

#[test]
fn tables_of_the_demo_fit_in_80_columns_and_have_no_colour_in_a_pipe() {
    for args in [&["free"][..], &["free", "--nodes"], &["report"], &["report", "--by=account,type"]] {
        let text = command(&[args, &["--demo"]].concat()).ok().stdout;
        assert!(text.contains("a100") && !text.contains('\x1b'), "{text}");
        assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
    }
}
