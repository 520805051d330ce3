//! What released versions wrote still opens, with what it lacks unknown.

use std::fs;

use serde_json::{Value, json};

use crate::site::{Site, released};
use crate::support::{copy_capture, exporter, read, replay_flag, run};

#[test]
fn captures_give_what_was_submitted() {
    // The jobs are given six hours, which not every form shows.
    for (name, workload, seconds) in [
        ("capture-27-fields", "capture-27-fields", Value::Null),
        ("capture-rest", "capture-27-fields", json!(6 * 3600)),
        ("capture-rest-anonymized", "capture-27-fields", Value::Null),
        ("capture-39-fields", "capture-39-fields", json!(6 * 3600)),
    ] {
        println!("{name}");
        let folder = copy_capture(released(name));
        let replay = |args: &[&str]| run(exporter().args(args).arg(replay_flag(&folder))).ok();
        let truth: Value = serde_json::from_str(&read(released(workload).join("truth.json"))).unwrap();
        let pending = truth["pending"].as_array().unwrap();
        // Without the size of its partition, nothing shows that this job would get GPUs.
        let shows = |job: &&Value| job["label"] != "p-exclusive-no-gres" || name != "capture-rest-anonymized";
        let tasks = pending.iter().filter(shows).map(|job| job["tasks"].as_u64()).sum();
        let nodes = truth["nodes"].as_object().unwrap().values();
        let gpus = nodes.flat_map(|node| node["gpus"].as_object().unwrap().values());
        let held = gpus.map(|gpus| gpus["allocated"].as_u64()).sum();

        let metrics = replay(&["metrics", "--collector.jobs"]);
        assert_eq!((metrics.sum("pending_jobs", &[]), metrics.sum("job_devices", &[])), (tasks, held));
        assert_eq!(metrics.sum("source_up", &[]), Some(4));
        assert_eq!(metrics.sum("source_rejected_records_total", &[]), Some(0));
        assert_eq!(metrics.sum("exporter_gap_info", &[("gap", "limits")]), None);
        assert_eq!(replay(&["jobs", "--pending", "--format=json"]).rows()[0]["time_limit_seconds"], seconds);
    }
}

#[test]
fn state_opens_with_its_changes() {
    let (site, state) = (Site::new(), copy_capture(released("state-1-with-changes")));
    fs::create_dir_all(site.path("state/slurm-lab")).unwrap();
    for file in ["state.json", "changes.json"] {
        fs::copy(state.path().join(file), site.path("state/slurm-lab").join(file)).unwrap();
    }
    let server = site.set_runs(&[]).serve(&["--collector.users", "--accounting.forget-after=36500d"]);
    let metrics = server.scrape_until("the counters", |metrics| metrics.is_up("accounting"));
    assert_eq!(
        metrics.by("account", "account_finished_device_seconds_total", &[]),
        [("chem".into(), 200), ("physics".into(), 700 * 200)].into()
    );
    assert_eq!(metrics.by("user", "user_finished_device_seconds_total", &[]).len(), 701);
}
