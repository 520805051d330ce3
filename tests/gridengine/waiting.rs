//! `why` and `jobs --pending` on the jobs that the busy cluster was given.

use serde_json::{Value, json};

use crate::recording::Recording;

#[test]
fn each_waiting_job_has_the_cause_that_it_was_submitted_with() {
    let listed = Recording::of("busy").run("jobs --pending --format=json").ok().rows();
    let causes = |id: &str| -> Value {
        let parts = listed.iter().filter(|job| job["job_id"].as_str().unwrap().split('_').next() == Some(id));
        parts.map(|job| job["cause"].clone()).collect()
    };
    for (id, expected) in [
        ("39", json!(["unknown"])),
        ("40", json!(["limit"])),
        ("41", json!(["gpus", "held"])),
        ("42", json!(["fragmented"])),
        ("45", json!(["held"])),
        ("46", json!(["dependency"])),
        ("47", json!(["begin_time"])),
        ("48", json!(["begin_time"])),
        ("49", json!([])),
    ] {
        assert_eq!(causes(id), expected, "job {id}");
    }
}

#[test]
fn why_names_the_jobs_in_the_way() {
    let busy = Recording::of("busy");
    let blocking =
        |job| busy.run(&format!("why {job} --format=json")).ok().rows()[0]["blocking_jobs"].clone();
    assert_eq!([blocking("46"), blocking("41")], [json!(["29"]), json!(["29", "31", "30"])]);
    assert!(busy.run("why 40.7").ok().stdout.contains("The array allows itself 2 tasks at a time."));
    busy.run("why 40.8").failed();
}
