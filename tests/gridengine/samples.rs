//! Open Cluster Scheduler, and what other people have published. None of it is kept in this repository.

use serde_json::{Value, json};

use crate::accounting::LAB_FLAGS;
use crate::capture::check_anonymized;
use crate::record::jobs_of_text;
use crate::recording::{Recording, json_file};
use crate::support::{in_repository, read};
use crate::truth;

const SCHEDULERS: [&str; 2] = ["soge-8.1.9", "ocs-9.1.4"];

fn sample(path: &str) -> String {
    read(in_repository("../shared/captures/gridengine").join(path))
}

#[test]
#[ignore = "reads ../shared"]
fn public_clusters_equal_what_was_submitted() {
    let scenarios =
        SCHEDULERS.into_iter().flat_map(|name| ["idle", "busy", "variants"].map(|at| format!("{name}/{at}")));
    for scenario in scenarios.chain(["ocs-9.1.4/rsmap".to_owned()]) {
        println!("{scenario}");
        let recording = Recording::shared(&scenario);
        truth::check_live(&recording);
        check_anonymized(&recording);
        if scenario.ends_with("busy") {
            assert_eq!(recording.metrics().node("gpu02"), "allocated=3 reserved=1");
            truth::check_live(&recording.without_qconf());
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn public_histories_equal_what_was_submitted() {
    for scheduler in SCHEDULERS {
        let recording = Recording::shared(&format!("{scheduler}/history"));
        truth::check_history(&recording.finished(), &recording.truth);
        let rows = jobs_of_text(recording.answer("accounting-log").as_bytes(), LAB_FLAGS).ok().rows();
        truth::check_history(&rows, &recording.truth);
    }
    for scenario in ["soge-8.1.9/variants", "ocs-9.1.4/variants", "ocs-9.1.4/rsmap"] {
        let recording = Recording::shared(scenario);
        assert_eq!(truth::check_finished(&recording.finished(), &recording.truth)["exact"].len(), 7);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn public_accounting_records_give_their_expected_values() {
    let mut checked = 0;
    for folder in ["public", "public-more"] {
        let expected =
            json_file(in_repository(&format!("../shared/captures/gridengine/{folder}/expected.json")));
        for (file, records) in expected.as_object().unwrap() {
            let text = sample(&format!("{folder}/{file}"));
            let rows = jobs_of_text(text.as_bytes(), "--gridengine.resource gpu:job").ok().rows();
            assert_eq!(rows.len(), records.as_array().unwrap().len(), "{file}");
            rows.iter().zip(records.as_array().unwrap()).for_each(|(row, record)| check_record(row, record));
            checked += rows.len();
        }
    }
    assert_eq!(checked, 32);
}

fn check_record(row: &Value, record: &Value) {
    let time = |field: &str| {
        row[field].as_str().map(|time| time.parse::<jiff::Timestamp>().unwrap().as_microsecond())
    };
    let expected = |field: &str| (record[field].as_f64().unwrap() * 1e6).round() as i64;
    assert_eq!(row["job_id"], record["job"].to_string());
    assert_eq!(row["slots"], record["slots"], "{row}");
    assert_eq!(row["granted_pe"].as_str(), record["pe"].as_str().filter(|pe| *pe != "NONE"), "{row}");
    let seconds = (expected("end") - expected("start") + 500_000) / 1_000_000;
    assert_eq!(row["seconds"], seconds, "{row}");
    assert_eq!(row["gpu_seconds"], seconds * record["gpu_request"].as_i64().unwrap(), "{row}");
    if record["started"] == true {
        assert_eq!((time("start"), time("end")), (Some(expected("start")), Some(expected("end"))), "{row}");
        assert_eq!(row["nodes"], if record["slots"] == 1 { json!(1) } else { Value::Null }, "{row}");
    } else {
        assert_eq!((time("start").or(time("end")), &row["nodes"]), (None, &json!(0)), "{row}");
    }
}

#[test]
#[ignore = "reads ../shared"]
fn public_listings_give_their_expected_values() {
    let on_lab = |file| Recording::of("history").with("qstat", &sample(file));
    let running = |recording: &Recording| recording.run("jobs --running --all --format=json").ok().rows();
    assert_eq!(running(&on_lab("public-more/soge.qstat-f-F.xml")).len(), 9);

    let old = on_lab("public/sge-6.2u5.qstat-f-F-r.xml");
    assert_eq!((running(&old).len(), old.metrics().sum("pending_jobs", &[])), (1, Some(0)));
    let old = (old.replacing("qstat", "\"h_rt\"", "\"gpu\""))
        .with("qstat-details", &sample("public/sge-6.2u5.qstat-j-unknown.xml"))
        .metrics();
    assert_eq!(
        (old.sum("pending_jobs", &[]), old.sum("pending_jobs", &[("reason", "held")])),
        (Some(7), Some(1))
    );

    let gpus = on_lab("public-more/soge-gpus.qstat-f-r.xml");
    for (scope, count) in [("job", 4), ("slot", 12)] {
        let flags = format!("--gridengine.no-job-details --gridengine.resource=gpu,gpus:{scope}");
        assert_eq!(gpus.run(&format!("metrics {flags}")).sum("pending_devices", &[]), Some(count));
    }

    let univa = Recording::of("history")
        .with_pending("<slots>11</slots><hard_request name='gpu'>1</hard_request>")
        .replacing("qstat", ">900<", ">748172<")
        .with("qstat-details", &sample("public/uge-8.6.6.qstat-j.xml"))
        .metrics();
    assert_eq!(univa.sum("account_pending_devices", &[("account", "communitycluster")]), Some(11));
    assert_eq!(
        univa.sum("partition_oldest_runnable_timestamp_seconds", &[("partition", "gpu.q")]),
        Some(1_592_928_409)
    );
}
