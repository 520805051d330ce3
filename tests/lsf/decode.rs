//! `decode-lsf`.

use serde_json::{Value, json};

use crate::site::fixture;
use crate::support::{Printed, exporter, read, run, run_on};

pub fn decode(text: &str) -> Printed {
    let mut command = exporter();
    command.arg("decode-lsf");
    run_on(command, text.as_bytes())
}

#[test]
fn string_decodes_as_people_paste_it() {
    let file = read(fixture("compat/mig.txt"));
    let text = file.trim();
    let clean = run(exporter().args(["decode-lsf", text])).ok().stdout;
    for pasted in [
        format!("{text}\r\n"),
        format!("\u{feff}GPU_ALLOC_COMPAT:{text}"),
        format!("GPU_ALLOC_COMPAT = '{text}'"),
        format!(r#"1 "GPU_ALLOC_COMPAT" "{text}" 0 1 "schedulingOverhead""#),
        format!("{}\n    {}\n", &text[..79], &text[79..]),
    ] {
        assert_eq!(decode(&pasted).ok().stdout, clean, "{pasted}");
    }
}

#[test]
fn every_field_is_printed_under_its_name() {
    let decoded: Value = serde_json::from_str(&decode(&read(fixture("compat/mig.txt"))).ok().stdout).unwrap();
    let place = json!({ "placement": 2, "size": 1 });
    let card = json!({
        "model": "NVIDIAA100_PCIE_40GB", "memory_mib": 40960, "compute_capability_major": 8,
        "compute_capability_minor": 0, "usable_memory_mib": 40239, "unknown": [0, 1, 1],
    });
    let instance = json!({
        "gpu_index": 1, "gpu_instance": place, "compute_instance": place, "card": card, "unknown": [4, -1, -1, 0],
    });
    let task = |task| json!({ "task": task, "gpus": [], "mig_instances": [instance], "settings": {} });
    let host = json!({
        "host": "hostA-0001", "gpu_entries": 0, "memory_reserved": 0, "tasks": [task(0), task(1), task(2), task(3)],
        "settings": { "HOST_NVIDIA_CNT": "2" }, "unknown": [5],
    });
    assert_eq!((&decoded["hosts"], &decoded["unknown"]), (&json!([host]), &json!([1])));
}

#[test]
fn what_is_not_one_whole_string_is_refused_with_the_place() {
    let text = read(fixture("compat/whole_gpu.txt"));
    decode(&text[..200]).failed().saying("cut off");
    decode("").failed().saying("the input is empty");
    decode(&text.replacen(",4,0,4,", ",4,x,4,", 1)).failed().saying("expected a number at byte 29");
    decode(&text.repeat(2)).failed().saying("expected the end at byte 459");
    decode(&format!("GPU_ALLOC_COMPAT:{text}").repeat(2)).failed().saying("expected the end");
}
