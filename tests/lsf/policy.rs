//! The settings that keep jobs off idle GPUs, and the gaps. The answers follow IBM's manuals.

use serde_json::{Value, json};

use crate::site::{H100, Site, running, waiting};
use crate::support::{Printed, exporter, read, run};

/// gpu01 is in the queue `gpu`, with 1 idle GPU. gpu02 is in `gpu` and `short`, with 2 free and 1 planned.
fn with_short_queue(fields: Value) -> Site {
    let site = Site::new();
    let fields: String =
        fields.as_object().unwrap().iter().map(|(key, value)| format!("\"{key}\":{value},")).collect();
    site.edit("bqueues", "\"QUEUE_NAME\":\"short\",", &format!("\"QUEUE_NAME\":\"short\",{fields}"));
    site
}

fn h100_in(metrics: &Printed, queue: &str) -> String {
    metrics.states("partition_devices", &[("partition", queue), ("gpu_type", H100)])
}

/// The gaps, as in `limits JL/U`, which an anonymized capture has to give too.
fn gaps(site: &Site) -> Vec<String> {
    let of = |metrics: Printed| {
        let series = metrics.series("exporter_gap_info", &[]).into_iter();
        let gaps: Vec<_> =
            series.map(|(labels, _)| format!("{} {}", labels["gap"], labels["detail"])).collect();
        (gaps, metrics.states("devices", &[]), metrics.states("partition_devices", &[]))
    };
    let folder = tempfile::tempdir().unwrap();
    run(site.exporter().args(["capture", "--anonymize"]).arg(folder.path())).ok();
    let saved: String = folder.path().read_dir().unwrap().map(|file| read(file.unwrap().path())).collect();
    for private in ["gpu0", "hopper", "short", "smith"] {
        assert!(!saved.contains(private), "{private} is in {saved}");
    }
    let found = of(site.metrics());
    assert_eq!(of(run(exporter().args(["metrics", "--replay"]).arg(folder.path())).ok()), found);
    found.0
}

#[test]
fn ordinary_site_has_no_gap() {
    assert_eq!(gaps(&Site::new()), [""; 0]);
}

#[test]
fn job_with_a_reworded_reason_or_an_unknown_state_is_not_runnable() {
    for (fields, gap) in [
        (json!({ "PEND_REASON": "The GPU budget of smith is used up;" }), "reason pend_reason"),
        (json!({ "STAT": "LIMBO" }), "reason stat"),
    ] {
        let site = Site::new();
        site.records("bjobs", &[waiting("rusage[ngpus_physical=1]", fields)]);
        let metrics = site.metrics();
        assert_eq!(metrics.by("reason", "pending_devices", &[]), [("other".into(), 1)].into());
        assert!(!metrics.stdout.contains("smith") && !metrics.stderr.contains("smith"));
        assert_eq!(gaps(&site), [gap]);
    }
}

#[test]
fn slots_of_a_queue_on_each_host_strand_the_gpus_beyond_them() {
    let site = with_short_queue(json!({ "JL_H": "1" }));
    assert_eq!(h100_in(&site.metrics(), "short"), "allocated=1 stranded=2 planned=1");
    assert_eq!(site.metrics().node("gpu02"), "allocated=1 planned=1 free=2");
    assert_eq!(gaps(&site), [""; 0]);
}

#[test]
fn slots_of_a_queue_put_its_gpus_in_doubt_only_when_they_run_short() {
    let site = with_short_queue(json!({ "MAX": "4", "JL_U": "2" }));
    let job = |slots| {
        let job = json!({ "QUEUE": "short", "EXEC_HOST": format!("{slots}*login1"), "GPU_ALLOC": "" });
        site.records("bjobs", &[crate::site::with(running(""), job)]);
    };
    job(1);
    assert_eq!(h100_in(&site.metrics(), "short"), "allocated=1 planned=1 free=2");
    assert_eq!(gaps(&site), ["limits UJOB_LIMIT"]);
    job(4);
    assert_eq!(h100_in(&site.metrics(), "short"), "allocated=1 stranded=3");
    assert_eq!(site.metrics().node("gpu02"), "allocated=1 planned=1 free=2");
    assert_eq!(gaps(&site), ["setting QJOB_LIMIT", "limits UJOB_LIMIT"]);
}

#[test]
fn only_a_limit_that_all_jobs_share_takes_free_gpus_away() {
    let untouched = ["allocated=3 free=1", "allocated=1 planned=1 free=2", "allocated=1 planned=1 free=2"];
    for (limit, expected) in [
        ("PER_USER = all\n RESOURCE = [ngpus_physical,1]", untouched),
        ("PROJECTS = smith\n SLOTS = 0", untouched),
        ("PER_HOST = hopper/\n RESOURCE = [lic,0] [ngpus_physical,8]", untouched),
        ("HOSTS = gpu01\n ngpus_physical = 3", ["allocated=3 stranded=1", untouched[1], untouched[2]]),
        (
            "QUEUES = all ~gpu\n PER_HOST = all\n JOBS = 0",
            [untouched[0], untouched[1], "allocated=1 unavailable=3"],
        ),
    ] {
        let site = Site::new();
        site.answer("blimits", &format!("\nBegin Limit\n NAME \t= smith\n {limit}\nEnd Limit\n"));
        let metrics = site.metrics();
        assert_eq!(
            [metrics.node("gpu01"), metrics.node("gpu02"), h100_in(&metrics, "short")],
            expected,
            "{limit}"
        );
        assert!(gaps(&site).contains(&"limits lsb.resources".to_owned()), "{limit}");
    }
}

#[test]
fn guarantee_puts_only_the_hosts_that_it_names_in_doubt() {
    for (pool, gpu01) in [
        ("TYPE: hosts\nHOSTS: gpu01", "allocated=3 stranded=1"),
        ("TYPE: slots\nHOSTS: all", "allocated=3 free=1"),
    ] {
        let site = Site::new();
        site.answer("bresources", &format!("GUARANTEED RESOURCE POOL: smith\n\n{pool}\nSTATUS: ok\n"));
        let metrics = site.metrics();
        assert_eq!([metrics.node("gpu01"), metrics.node("gpu02")], [gpu01, "allocated=1 planned=1 free=2"]);
        assert!(gaps(&site).contains(&"limits guarantees".to_owned()));
    }
}

#[test]
fn free_follows_a_queues_run_limit_and_marks_its_list_of_users() {
    let site = Site::new();
    let limits = "DEFAULT LIMITS:\n RUNLIMIT\n 10.0 min\n\nMAXIMUM LIMITS:\n CPULIMIT   RUNLIMIT\n 900.0 min of gpu01  60.0 min";
    site.answer(
        "bqueues-long",
        &format!("QUEUE: short\n  -- For tests\n\n{limits}\n\nUSERS: smith/\nHOSTS:  gpu02\n"),
    );
    site.run(&["free", "--gpus=1", "--partition=short", "--time=1:00:00"]).ok();
    site.run(&["free", "--gpus=1", "--partition=short", "--time=1:01:00"]).failed();
    let found = site.run(&["free", "--partition=short", "--format=json"]).ok().rows().remove(0);
    assert_eq!(found["partitions"][0]["restricted"], true);
    assert_eq!(gaps(&site), [""; 0]);
}

#[test]
fn queue_that_chooses_among_all_hosts_by_its_requirement_is_in_doubt() {
    for (select, expected) in [("type == any && (ngpus>0)", vec![]), ("!gpunode", vec!["setting RES_REQ"])] {
        let site = Site::new();
        site.edit("bqueues", "login1 gpu02", "all");
        site.answer(
            "bqueues-long",
            &format!("QUEUE: short\nUSERS: all\nRES_REQ:  select[{select}] span[hosts=1]\n"),
        );
        assert_eq!(h100_in(&site.metrics(), "short").contains("free"), expected.is_empty(), "{select}");
        assert_eq!(site.metrics().node("gpu01"), "allocated=3 free=1");
        assert_eq!(gaps(&site), expected);
    }
}

#[test]
fn limits_that_cannot_be_read_are_a_gap() {
    let site = Site::new();
    site.script("blimits", "exit 255");
    assert_eq!(gaps(&site), ["limits blimits"]);
}
