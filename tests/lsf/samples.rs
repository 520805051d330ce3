//! Samples with expected values. The public ones are not part of the project.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::decode::decode;
use crate::record::{Record, job};
use crate::site::{Site, fixture, jobs, running, waiting};
use crate::support::{in_repository, read};

fn public(name: &str) -> PathBuf {
    in_repository("../shared/captures/lsf").join(name)
}

fn json_in(path: PathBuf) -> Value {
    serde_json::from_str(&read(path)).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    assert!(!value.as_object().unwrap().is_empty());
    value.as_object().unwrap().iter()
}

/// `3/3` as the exporter writes it.
fn size(sizes: &Value) -> String {
    format!("{}g", sizes.as_str().unwrap().split('/').next().unwrap())
}

fn expected_devices(allocation: &Value) -> Value {
    let mut devices = Vec::new();
    for host in allocation["hosts"].as_array().into_iter().flatten() {
        let device = |index: &Value, profile: Option<String>| {
            json!({
                "host": host["host"], "gpu_index": index, "model": host["model"],
                "card_memory_mib": host["memory_mib"], "mig_profile": profile,
            })
        };
        devices.extend(list(&host["gpu_ids"]).iter().map(|index| device(index, None)));
        let instance = |mig: &Value| device(&mig["gpu_id"], Some(size(&allocation["mig_profile"])));
        devices.extend(list(&host["mig_instances"]).iter().map(instance));
    }
    devices.into()
}

fn check_strings(folder: &Path) {
    for (name, expected) in entries(&json_in(folder.join("expected.json"))) {
        let decoded: Value = serde_json::from_str(&decode(&read(folder.join(name))).ok().stdout).unwrap();
        assert_eq!(decoded["devices"], expected_devices(expected), "{name}");
        assert_eq!(decoded["lengths_exact"], expected["length_prefixes_exact"], "{name}");
        assert_eq!(decoded["settings"]["EFFECTIVE_GPU_REQ"], expected["effective_gpu_req"], "{name}");
        for (host, expected) in list(&decoded["hosts"]).iter().zip(list(&expected["hosts"])) {
            assert_eq!(list(&host["tasks"]).len(), expected["tasks"], "{name}");
            assert_eq!(host["settings"]["HOST_NVIDIA_CNT"], expected["gpus_installed"].to_string(), "{name}");
        }
    }
}

fn check_log(path: &Path, expected: &Value) {
    let rows = jobs(std::fs::read(path).unwrap()).ok().rows();
    assert_eq!(rows.len(), list(expected).len(), "{}", path.display());
    let time = |second: &Value| {
        second
            .as_i64()
            .filter(|second| *second > 0)
            .map(|second| jiff::Timestamp::from_second(second).unwrap())
    };
    for (row, job) in rows.iter().zip(list(expected)) {
        let hosts = job["slots_by_host"].as_object().unwrap().len();
        // Every MIG instance in the samples is one slice.
        let fields = json!({
            "job_id": job["job_id"].to_string(), "task": job["array_index"].as_u64().filter(|index| *index > 0),
            "user": job["user"], "partition": job["queue"], "account": job["project"],
            "submit": time(&job["submit_time"]), "start": time(&job["start_time"]), "end": time(&job["end_time"]),
            "seconds": job["seconds"], "nodes": (hosts > 0).then_some(hosts), "devices": expected_devices(&job["gpu"]),
            "gpu_seconds": job["gpu_seconds"], "mig_slice_seconds": job["mig_instance_seconds"],
        });
        for (field, value) in entries(&fields) {
            assert_eq!(&row[field], value, "{field} of job {} in {}", job["job_id"], path.display());
        }
        assert_eq!(row["outcome"] == "completed", job["status"] == "DONE");
    }
}

#[test]
fn constructed_strings() {
    check_strings(&fixture("compat"));
}

#[test]
fn constructed_log() {
    check_log(&fixture("cluster/accounting-log.txt"), &json_in(fixture("accounting-expected.json")));
}

#[test]
#[ignore = "reads ../shared"]
fn public_forum_strings_are_one_device_each() {
    check_strings(&public("gpu_alloc_compat"));
    for (name, model, profile) in
        [("mig.txt", "NVIDIAA100_PCIE_40GB", Some("1g")), ("whole_gpu.txt", "NVIDIAA10080GBPCIe", None)]
    {
        let printed = decode(&read(public("gpu_alloc_compat").join(name))).ok();
        let decoded: Value = serde_json::from_str(&printed.stdout).unwrap();
        assert_eq!(decoded["gpus"], json!([{ "gpu_type": model, "mig_profile": profile, "count": 1 }]));
    }
}

#[test]
#[ignore = "reads ../shared"]
fn public_logs_of_lsf_7_to_10() {
    for (name, expected) in entries(&json_in(public("lsb_acct/expected.json"))) {
        check_log(&public("lsb_acct").join(name), expected);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn public_stream_is_told_from_a_log() {
    assert_eq!(jobs(read(public("lsb_stream/finish.stream"))).failed().saying("give lsb.acct").stdout, "");
}

#[test]
#[ignore = "reads ../shared"]
fn public_older_gpu_text() {
    let text = read(public("other/gpu_alloc_old_style.txt")).trim().to_owned();
    let host = &json_in(public("other/expected.json"))["gpu_alloc_old_style.txt"]["hosts"]["node01"];
    let device = json!({
        "host": "node01", "gpu_index": host["gpu_ids"][0], "model": host["model"],
        "card_memory_mib": host["memory_mib"], "mig_profile": null,
    });
    let printed = jobs(Record { gpu_usage: Some(("1", text)), ..job(1) }.line()).ok();
    assert_eq!(printed.column("devices"), json!([[device]]));
}

#[test]
#[ignore = "reads ../shared"]
fn public_bhosts() {
    let (site, expected) = (Site::new(), json_in(public("bhosts/expected.json")));
    for name in ["gpu_w_v100.txt", "gpu_truncated_model.txt", "gpu_w_8xh100.txt", "gpu_w_three_hosts.txt"] {
        site.answer("bhosts-gpu", &read(public("bhosts").join(name)));
        let statuses = entries(&expected[name]).map(|(host, _)| json!({ "HOST_NAME": host, "STATUS": "ok" }));
        site.records("bhosts-status", &statuses.collect::<Vec<_>>());
        let metrics = site.metrics();
        for (host, cards) in entries(&expected[name]) {
            for (state, key) in [("allocated", "used"), ("planned", "reserved"), ("free", "free")] {
                let labels = [
                    ("node", host.as_str()),
                    ("gpu_type", cards["model"].as_str().unwrap()),
                    ("state", state),
                ];
                assert_eq!(
                    metrics.sum("node_devices", &labels),
                    cards[key].as_u64(),
                    "{name} {host} {state}"
                );
            }
        }
        assert_eq!(metrics.rejected("nodes"), 0);
    }
    site.answer("bhosts-gpu", &read(public("bhosts/gpu_no_info.txt")));
    assert_eq!(site.run(&["metrics"]).failed().saying("wait for LSF").sum("devices", &[]), None);
}

#[test]
#[ignore = "reads ../shared"]
fn public_status_lshosts_and_brsvs() {
    let site = Site::new();
    site.one_host(json!({}), &["0 0 0 0"]);
    site.edit("bhosts-gpu", "gpu01", "node01");
    site.answer("bhosts-status", &read(public("bhosts/status.json")));
    site.answer("lshosts-gpu", &read(public("other/lshosts_gpu_2018.txt")));
    site.answer("brsvs", &read(public("other/brsvs.txt")));
    let metrics = site.metrics();
    assert_eq!((metrics.node("node01").as_str(), metrics.stderr.as_str()), ("stranded=1", ""));
    let at =
        |edge| metrics.sum(&format!("reservation_{edge}_timestamp_seconds"), &[("reservation", "rsv01")]);
    assert_eq!(at("end").unwrap() - at("start").unwrap(), 4 * 3600 + 15 * 60);

    site.edit("bhosts-gpu", "node01", "other");
    site.edit("bhosts-status", "closed_Full", "unavail");
    let labels = [("gpu_type", "TeslaV100_PCIE_"), ("mig_profile", "")];
    assert_eq!(site.metrics().states("devices", &labels), "unavailable=1");
}

#[test]
#[ignore = "reads ../shared"]
fn public_bjobs() {
    let (site, expected) = (Site::new(), json_in(public("bjobs/expected.json")));
    let listed = || site.run(&["jobs", "--running", "--all", "--format=json"]).ok().rows();
    for name in ["gpu_alloc.json", "two_hosts_32_tasks.json", "gpu_alloc_values.txt"] {
        let text = read(public("bjobs").join(name));
        match name.ends_with(".json") {
            true => site.answer("bjobs", &text),
            false => site.records("bjobs", &text.lines().map(running).collect::<Vec<_>>()),
        }
        let rows = listed();
        assert_eq!(rows.len(), list(&expected[name]).len());
        for (row, job) in rows.iter().zip(list(&expected[name])) {
            let held =
                list(&row["devices"]).iter().map(|d| json!([d["host"], d["gpu_index"], d["mig_profile"]]));
            let wanted = entries(&job["hosts"]).flat_map(|(host, on)| {
                let whole = list(&on["gpu_ids"]).iter().map(move |index| json!([host, index, null]));
                whole.chain(
                    list(&on["mig"])
                        .iter()
                        .map(move |mig| json!([host, mig["gpu_id"], size(&mig["profile"])])),
                )
            });
            let texts =
                |all: Vec<Value>| (all.len(), all.iter().map(Value::to_string).collect::<BTreeSet<_>>());
            assert_eq!(texts(held.collect()), texts(wanted.collect()), "{name}");
        }
    }

    site.answer("bjobs", &read(public("bjobs/none.txt")));
    assert_eq!(listed().len(), 0);
    // Its waiting jobs show no requirement, so the demand cannot be known.
    site.answer("bjobs", &read(public("bjobs/no_gpu_fields.json")));
    assert!(!site.metrics().saying("does not show what waiting jobs ask for").is_up("jobs"));

    let reasons = read(public("bjobs/pend_reasons.txt"));
    let job = |reason| waiting("rusage[ngpus_physical=1]", json!({ "PEND_REASON": reason }));
    site.records("bjobs", &reasons.lines().map(job).collect::<Vec<_>>());
    let metrics = site.metrics();
    assert_eq!(
        ["resources", "held"].map(|reason| metrics.sum("pending_jobs", &[("reason", reason)])),
        [Some(1); 2]
    );
}
