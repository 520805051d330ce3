//! Recording, anonymizing and replaying.

use std::fs;

use serde_json::json;

use crate::record::{Record, compat, job};
use crate::site::{Site, fixture};
use crate::support::{Printed, exporter, read, run};

fn replay(folder: &std::path::Path, args: &[&str]) -> Printed {
    run(exporter().args(args).arg("--replay").arg(folder)).ok()
}

/// The series that neither time nor a private name bears on.
fn figures(metrics: &Printed) -> Vec<String> {
    let families = ["devices", "mig_slices", "pending_", "idle_wanted_devices", "finished_", "source_up"];
    let is_kept = |line: &&str| families.iter().any(|family| line.starts_with(&format!("hpc_gpu_{family}")));
    let queue = regex::Regex::new(r#"partition="[^"]+""#).unwrap();
    metrics.stdout.lines().filter(is_kept).map(|line| queue.replace(line, "").into_owned()).collect()
}

#[test]
fn recorded_cluster_replays_with_no_lsf() {
    let metrics = replay(&fixture("cluster"), &["metrics"]);
    assert_eq!(metrics.sum("source_up", &[]), Some(4));
    assert_eq!(metrics.states("devices", &[]), "allocated=6 unavailable=2 planned=1 free=5");
    assert_eq!(metrics.sum("finished_device_seconds_total", &[("mig_profile", "")]), Some(1000 + 4 * 3600));
    assert_eq!(
        replay(&fixture("cluster"), &["jobs", "--format=json"]).column("job_id"),
        json!(["501", "502", "503"])
    );
}

#[test]
fn capture_replays_to_the_same_figures_and_can_lose_its_names() {
    let site = Site::new();
    site.configure("LSF_MANAGE_MIG=Y");
    let older = r#"GPU_ALLOC="hostB{0[0:2]}"GPU_MODELS="TeslaT4-15360{0[2]}""#.to_owned();
    let records = [compat("mig"), compat("two_hosts"), Some(("1", older)), None];
    fs::write(site.log(), records.map(|gpu_usage| Record { gpu_usage, ..job(1) }.line()).concat()).unwrap();
    let live = site.run(&["metrics", "--accounting.since=2025-01-01"]).ok();
    assert_eq!(live.sum("finished_device_seconds_total", &[]), Some(700));

    for (folder, args) in [("plain", &[][..]), ("anonymous", &["--anonymize"])] {
        run(site.exporter().arg("capture").arg(site.path(folder)).args(args)).ok();
        assert_eq!(figures(&replay(&site.path(folder), &["metrics"])), figures(&live), "{folder}");
    }
    let saved: String =
        site.path("anonymous").read_dir().unwrap().map(|file| read(file.unwrap().path())).collect();
    for private in [
        "gpu0", "mig01", "login1", "hostA", "hostB", "hopper", "ann", "optics", "train", "upgrade", "alpha",
        "rhel",
    ] {
        assert!(!saved.contains(private), "{private} is in {saved}");
    }
}

#[test]
fn anonymous_capture_of_an_idle_cluster_still_has_zero_jobs() {
    let site = Site::new();
    site.script("bjobs", "echo No unfinished job found >&2; exit 255");
    site.script("brsvs", "echo No reservation found >&2; exit 255");
    run(site.exporter().args(["capture", "--anonymize"]).arg(site.path("saved"))).ok();
    let metrics = replay(&site.path("saved"), &["metrics"]);
    assert_eq!((metrics.sum("source_up", &[]), metrics.sum("pending_jobs", &[])), (Some(4), Some(0)));
}
