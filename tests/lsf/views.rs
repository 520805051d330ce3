//! `free` and `report`.

use std::fs;

use serde_json::{Value, json};

use crate::record::{Record, compat, job};
use crate::site::{H100, Site, running, waiting, with};

const ONE_HOUR: [&str; 3] = ["report", "--since=2025-06-15 15:00", "--until=2025-06-15 16:00"];

fn document(site: &Site, args: &[&str]) -> Value {
    site.run(&[args, &["--format=json"]].concat()).ok().rows().remove(0)
}

#[test]
fn free_lists_the_hosts_where_a_job_fits() {
    let site = Site::new();
    let hosts = |args: &[&str]| -> Value {
        let found = document(&site, &[&["free", "--time=1:00:00"], args].concat());
        found["nodes"].as_array().unwrap().iter().map(|node| node["name"].clone()).collect()
    };
    assert_eq!(hosts(&["--gpus=2", "--type", H100]), json!(["gpu02"]));
    assert_eq!(hosts(&["--gpus=1", "--type=2g.10gb"]), json!(["mig01"]));
    site.run(&["free", "--gpus=1", "--type=3g.20gb", "--time=1:00:00"]).failed();
}

#[test]
fn report_counts_running_and_waiting_jobs() {
    let site = Site::new();
    std::fs::File::open(site.log()).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    site.one_host(json!({ "STATUS": "ok" }), &["1 1 0 0", "0 0 0 0", "0 0 0 0"]);
    let since_half_past =
        json!({ "SUBMIT_TIME": "Jun 15 15:30:00 2025", "START_TIME": "Jun 15 15:30:00 2025" });
    let for_ten_minutes = json!({ "JOBID": "8", "SUBMIT_TIME": "Jun 15 15:50:00 2025" });
    let jobs = [
        with(running("gpu01:0"), since_half_past),
        waiting("rusage[ngpus_physical=3.00/host]", for_ten_minutes),
    ];
    site.records("bjobs", &jobs);
    let report = document(&site, &ONE_HOUR);
    let h100 = report["rows"].as_array().unwrap().iter().find(|row| row["gpu_type"] == H100).unwrap();
    let expected = json!({ "capacity": 3 * 3600, "allocated": 1800, "unavailable": null, "powered_down": null,
        "idle_wanted": 2 * 600, "idle": 7800 });
    assert_eq!(h100["seconds"], expected);
}

#[test]
fn report_is_incomplete_without_the_start_of_a_running_job() {
    let site = Site::new();
    site.records("bjobs", &[running("gpu01:0")]);
    site.run(&ONE_HOUR).failed().saying("the output is incomplete");
}

#[test]
fn bill_keeps_mig_slices_apart_from_gpus() {
    let site = Site::new();
    site.records("bjobs", &[]);
    let mig = Record { gpu_usage: compat("mig"), seconds: 700, ..job(2) };
    fs::write(site.log(), job(1).line() + &mig.line()).unwrap();
    let row = &document(&site, &[&ONE_HOUR[..], &["--by=account"]].concat())["rows"][0];
    let billed = [&row["account"], &row["seconds"]["gpu"], &row["seconds"]["mig_slice"]];
    assert_eq!(billed, [&json!("optics"), &json!(100), &json!(700)]);
}
