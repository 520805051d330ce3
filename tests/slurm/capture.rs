//! `capture` and `--replay`.

use std::path::Path;

use crate::site::{Site, node};
use crate::support::{Printed, exporter, read, run};

fn metrics(capture: &Path) -> Printed {
    run(exporter().args(["metrics", "--collector.users", "--collector.jobs", "--replay"]).arg(capture)).ok()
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
fn anonymized_capture_keeps_the_select_type_and_drops_what_users_typed() {
    let site = Site::new();
    let owned = [("AvailableFeatures", "smithlab,nvlink")];
    site.write("nodes.txt", node(&owned) + &node(&[("NodeName", "n2")]));
    site.set_jobs(&[
        &[("per-node", "gres/gpu:A100:4"), ("features", "[smithlab*1&nvlink*1]")],
        &[("id", "2"), ("per-node", "gres/gpu:thesis-of-ann:2,gres/ann:1")],
    ]);
    // Only select/linear would count the request of a run that got no GPU.
    site.set_runs(&[&[("tres", "cpu=16,node=1")], &[("id", "2"), ("raw-id", "2")]]);
    run(site.replay().args(["capture", "--anonymize"]).arg(site.path("saved"))).ok();

    let saved = ["nodes.txt", "jobs.txt"].map(|file| read(site.path("saved").join(file))).concat();
    assert!(!saved.contains("smith") && !saved.contains("ann"), "{saved}");
    let metrics = metrics(&site.path("saved"));
    assert_eq!(metrics.sum("finished_device_seconds_total", &[]), Some(200));
    let pending = metrics.by("gpu_type", "pending_devices", &[]);
    assert_eq!(Vec::from_iter(pending), [("a100".to_owned(), 4), ("unknown".to_owned(), 2)]);
    // The four GPUs of the one node that has the features.
    assert_eq!(metrics.sum("idle_wanted_devices", &[]), Some(4));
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
