//! `capture` and `--replay`.

use std::collections::BTreeMap;
use std::path::Path;

use crate::site::{Site, fixture, replay};
use crate::support::{Printed, exporter, read, run};

fn metrics(capture: &Path) -> Printed {
    run(exporter().args(["metrics", "--collector.users", "--collector.jobs", "--replay"]).arg(capture)).ok()
}

/// How often each line occurs, once the labels that name someone or something are blanked.
fn figures(metrics: &Printed) -> BTreeMap<String, u32> {
    let names =
        regex::Regex::new(r#"\b(node|user|account|reservation|scheduler_reason)="(?:[^"\\]|\\.)*""#).unwrap();
    let mut lines = BTreeMap::new();
    for line in metrics
        .stdout
        .lines()
        .filter(|line| line.starts_with("hpc_gpu_") && !line.contains("_seconds{source="))
    {
        *lines.entry(names.replace_all(line, "").into_owned()).or_default() += 1;
    }
    lines
}

#[test]
fn capture_replays_to_the_figures_of_the_cluster() {
    let site = Site::new();
    run(site.live().arg("capture").arg(site.path("saved"))).ok();
    let (replayed, live) = (metrics(&site.path("saved")), run(site.live().arg("metrics")).ok());
    for family in ["node_devices", "partition_pending_devices", "reservation_devices"] {
        assert_eq!(replayed.series(family, &[]), live.series(family, &[]));
        assert!(replayed.sum(family, &[]) > Some(0));
    }
    run(site.live().arg("capture").arg(site.path("saved"))).failed().saying("is not empty");
}

#[test]
fn anonymized_capture_has_no_names_and_the_same_figures() {
    for name in ["22.05-no-gpu-tres", "24.11-untyped-tres", "26.05-typed-tres", "26.05-private-data"] {
        let folder = tempfile::tempdir().unwrap();
        run(replay(name).args(["capture", "--anonymize"]).arg(folder.path())).ok();
        let everything: String =
            folder.path().read_dir().unwrap().map(|file| read(file.unwrap().path())).collect();
        for secret in [
            "alice",
            "bob",
            "monitor",
            "physics",
            "chem",
            "a100-1",
            "resv1",
            "two-gpus",
            "head",
            "127.0.0.1",
            "firmware",
        ] {
            assert!(!everything.contains(secret), "{secret} is in {name}");
        }
        assert_eq!(figures(&metrics(folder.path())), figures(&metrics(&fixture(name))), "{name}");
    }
}

#[test]
fn newer_or_damaged_capture_is_refused() {
    let site = Site::new();
    let manifest = read(site.path("capture.json"));
    for (text, complaint) in [
        (manifest.replace("\"format\": 1", "\"format\": 2"), "has format 2"),
        (manifest[..50].to_owned(), "is damaged"),
    ] {
        run(site.write("capture.json", text).replay().arg("metrics")).failed().saying(complaint);
    }
}
