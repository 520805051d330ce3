//! A bill is exact, or it says that it is not.

use serde_json::{Value, json};

use crate::record::{Record, SERIAL, START, bill, jobs, jobs_of_text};
use crate::recording::Recording;

const PARALLEL: Record = Record { pe: "mpi", slots: 8, ..SERIAL };

fn gpus(category: &str, flags: &str) -> Value {
    let row = jobs(&[Record { category, ..SERIAL }], flags).rows().remove(0);
    Value::from_iter(
        row["gpus"].as_array().unwrap().iter().map(|gpus| json!([gpus["gpu_type"], gpus["count"]])),
    )
}

#[test]
fn bill_with_a_lower_bound_fails_until_its_flag_is_given() {
    for (flags, remedy) in [
        ("", "--gridengine.resource gpu:slot"),
        ("--gridengine.resource gpu:host", "--gridengine.pe mpi=RULE"),
        ("--gridengine.resource gpu:host --gridengine.pe mpi=$fill_up", "--gridengine.slots-per-node"),
    ] {
        bill(&PARALLEL.line(), flags).failed().saying("the least that they can have had").saying(remedy);
    }
    bill(&PARALLEL.line(), "--gridengine.resource gpu:host --gridengine.pe mpi=4").ok();
}

#[test]
fn resource_that_is_named_after_a_model_counts_under_that_name() {
    for (category, expected) in [
        ("-l h_rt=600,nvidia_v100=2", json!([["nvidia_v100", 2]])),
        ("-l a100=1,s_vmem=512G", json!([["a100", 1]])),
        ("-l gpu=TRUE,tesla=3", json!([["tesla", 3]])),
    ] {
        assert_eq!(gpus(category, ""), expected);
        bill(&Record { category, ..SERIAL }.line(), "").ok().saying("--gridengine.resource");
    }
}

#[test]
fn flag_for_a_model_adds_no_gpu_and_no_doubt() {
    for category in
        ["-l a100=true,gpu=1", "-l V100=TRUE,gpu=TRUE", "-l gpu=1,gpu_pascal=TRUE", "-l gpu=1,v100=0"]
    {
        assert_eq!(gpus(category, ""), json!([["unknown", 1]]), "{category}");
        assert!(!bill(&Record { category, ..SERIAL }.line(), "").ok().stderr.contains("--gridengine"));
    }
}

#[test]
fn request_with_several_readings_needs_the_flag() {
    for (category, resources, count) in [
        ("-l gpu=1,gpu_pascal=1", "gpu", 1),
        ("-l gpu=1,gpu_pascal=1", "gpu,gpu_pascal", 2),
        ("-l gpu=1,v100=2", "v100", 2),
        ("-l nvidia_v100=TRUE", "nvidia_v100", 1),
        ("-l a100=80", "gpu", 0),
    ] {
        let record = Record { category, ..SERIAL };
        bill(&record.line(), "").failed().saying("a guess").saying("--gridengine.resource");
        let flag = format!("--gridengine.resource {resources}");
        bill(&record.line(), &flag).ok();
        assert_eq!(jobs(&[record], &flag).column("gpu_seconds"), json!([count * 100]), "{category}");
    }
    assert_eq!(gpus("-l gpu=1,gpu_pascal=1", ""), json!([["unknown", 1]]));
}

#[test]
fn file_with_no_gpu_names_the_flag() {
    let other = Record { job: 2, category: "-l accelerator=2", ..SERIAL }.line();
    bill(&other, "").ok().saying("no job of a file has a GPU").saying("--gridengine.resource");
    assert!(!bill(&(other + &SERIAL.line()), "").ok().stderr.contains("--gridengine"));
}

/// The recorded cluster, with its consumable `gpu_job` under another name.
fn renamed(name: &str) -> Recording {
    ["qhost", "qconf-complexes", "qconf-hosts"].into_iter().fold(
        Recording::of("history"),
        |recording, query| {
            let answer = recording.answer(query).replace("gpu_job", name);
            recording.with(query, &answer)
        },
    )
}

#[test]
fn configuration_says_which_resources_count() {
    let line = Record { host: "gpu04", category: "-l nvidia_v100=2", ..PARALLEL }.line();
    let recording = renamed("nvidia_v100").with("accounting-log", &line);
    assert_eq!(recording.finished()[0]["gpu_seconds"], 200);
    assert_eq!(
        recording.metrics().sum("devices", &[]),
        Recording::of("history").metrics().sum("devices", &[])
    );

    let line = Record { category: "-l gpu=1,gpu_pascal=1", ..SERIAL }.line();
    let complexes = recording.answer("qconf-complexes") + "gpu_pascal gp BOOL == YES NO 0 0\n";
    let recording = recording.with("qconf-complexes", &complexes).with("accounting-log", &line);
    assert_eq!(recording.finished()[0]["gpu_seconds"], 100);
}

#[test]
fn model_beside_a_count_of_the_same_cards_is_not_added() {
    let count = "<resourcevalue name='gpu' ";
    let recording = Recording::of("history");
    let devices = recording.metrics().sum("devices", &[]);
    let both = format!("<resourcevalue name='a100' dominance='hc'>4</resourcevalue>{count}");
    assert_eq!(recording.replacing("qhost", count, &both).metrics().sum("devices", &[]), devices);
}

#[test]
fn type_from_todays_hosts_is_noted() {
    let notes = |category| {
        let recording =
            Recording::of("history").with("accounting-log", &Record { category, ..SERIAL }.line());
        recording.run("report --by=type --since=2023-11 --until=2023-12 --format=csv").ok().stderr
    };
    assert!(notes("-l gpu=1").contains("today's nodes"));
    assert!(!notes("-l gpu=1,gpu_type=a100").contains("today's nodes"));
}

#[test]
fn times_that_contradict_each_other_count_for_the_recorded_length() {
    let times = |start: u64, end: u64, length: u64| format!(":{start}:{end}:0:0:{length}:");
    for (start, end, length, seconds) in [
        (START, START - 500, 100, 100),
        (START, START + 90_000, 100, 100),
        (START, u32::MAX.into(), 100, 100),
        (START, 253_402_300_799, 100, 100),
        (START, u32::MAX.into(), u64::from(u32::MAX) - START, 0),
        (START, START + 100, 1_000_000_000, 0),
        (1, START + 100, 100, 100),
        (0, START + 100, 100, 100),
    ] {
        let line = SERIAL.line().replace(&times(START, START + 100, 100), &times(start, end, length));
        bill(&line, "").failed().saying("contradict");
        assert_eq!(jobs_of_text(line.as_bytes(), "").column("seconds"), json!([seconds]), "{line}");
    }
    // Some versions record no length for a job that failed.
    bill(&Record { failed: 100, ..SERIAL }.line().replace(":100:0:100:", ":100:0:0:"), "").ok();
}
