//! Which waiting jobs count as demand, and what `why` says of them.

use serde_json::{Value, json};

use crate::site::{Fields, Site, node};
use crate::support::{read, run};

const GPU: (&str, &str) = ("per-node", "gres/gpu:1");

fn by_reason(job: Fields<'_>) -> Vec<(String, u64)> {
    Vec::from_iter(Site::new().set_jobs(&[job]).metrics().by("reason", "pending_devices", &[]))
}

fn why(site: &Site, job: &str) -> Value {
    run(site.replay().args(["why", job, "--format=json"])).ok().rows().remove(0)
}

#[test]
fn idle_node_without_real_memory_is_free() {
    let site = Site::new();
    site.configure("DefMemPerCPU", "").configure("DefMemPerNode", "UNLIMITED");
    assert_eq!(site.write("nodes.txt", node(&[("RealMemory", "1")])).metrics().node("n1"), "free=4");
}

#[test]
fn array_whose_throttle_squeue_dropped_is_not_runnable_as_a_whole() {
    let merged = [GPU, ("tasks", "0,4-999"), ("reason", "JobArrayTaskLimit,Priority")];
    assert_eq!(by_reason(&merged), [("limit".into(), 996), ("priority".into(), 1)]);
}

#[test]
fn job_wants_the_nodes_of_each_of_its_reservations() {
    let metrics = Site::new().set_jobs(&[&[GPU, ("reservation", "whole,later")]]).metrics();
    assert_eq!(metrics.states("idle_wanted_devices", &[("gpu_type", "untyped")]), "free=1");
}

#[test]
fn job_stays_runnable_during_a_rolling_reboot() {
    let reason = "Nodes required for job are DOWN, DRAINED, REBOOTING or reserved for jobs in higher priority partitions";
    assert_eq!(by_reason(&[GPU, ("reason", reason)]), [("resources".into(), 1)]);
}

#[test]
fn jobs_at_a_limit_add_no_idle_wanted_time_whenever_they_were_submitted() {
    let wanted = |reason| {
        let site = Site::new().with_fixed_clock();
        let times = ["1798070400", "1798070410", "1798070420"];
        let jobs = times.map(|time| [GPU, ("reason", reason), ("id", time), ("eligible", time)]);
        let waiting = [("state", "PENDING"), ("start", "Unknown"), ("end", "Unknown"), ("tres", "")];
        let runs = times.map(|time| {
            [&waiting[..], &[("id", time), ("index", time), ("submit", time), ("eligible", time)]].concat()
        });
        site.write("nodes.txt", node(&[])).set_jobs(&jobs.each_ref().map(|job| &job[..]));
        site.set_runs(&runs.each_ref().map(|run| &run[..]));
        let period = ["report", "--since=@1798070500", "--until=@1798070600", "--format=json"];
        run(site.replay().args(period)).rows()[0]["rows"][0]["seconds"]["idle_wanted"].clone()
    };
    assert_eq!([wanted("QOSMaxGRESPerUser"), wanted("Priority")], [0, 4 * 100]);
}

#[test]
fn why_tells_the_tasks_within_a_throttle_from_those_beyond() {
    let site = Site::new();
    site.write("nodes.txt", node(&[("GresUsed", "gpu:a100:4(IDX:0-3)"), ("State", "MIXED")]));
    let running = [("per-node", "gres/gpu:4"), ("tasks", "0"), ("state", "RUNNING"), ("hosts", "n1")];
    site.set_jobs(&[&running, &[GPU, ("tasks", "2-20:2%3")]]);
    let listed = run(site.replay().args(["jobs", "--pending", "--format=json"])).ok();
    assert_eq!(listed.column("job_id"), json!(["1_[2-4:2]", "1_[6-20:2]"]));
    assert_eq!(["1", "1_4", "1_6"].map(|job| why(&site, job)["cause"].clone()), ["gpus", "gpus", "limit"]);
    assert_eq!(why(&site, "1_4")["blocking_jobs"], json!(["1_0"]));
    assert_eq!(why(&site, "1_0")["state"], "running");
    run(site.replay().args(["why", "1_3"])).failed().saying("no GPU job 1_3 waits or runs");
}

#[test]
fn why_names_only_the_jobs_that_hold_what_is_lacking() {
    let site = Site::new();
    let busy =
        [("GresUsed", "gpu:a100:1(IDX:0)"), ("CPUAlloc", "3"), ("AllocMem", "51000"), ("State", "MIXED")];
    let running = |id, tres| [("id", id), ("tres", tres), ("state", "RUNNING"), ("hosts", "n1")];
    site.write("nodes.txt", node(&busy)).set_jobs(&[
        &running("2", "cpu=1,mem=1000M,node=1,gres/gpu=1"),
        &running("3", "cpu=2,mem=50000M,node=1"),
        &[GPU, ("tres", "cpu=1,mem=40G,node=1"), ("memory", "40G")],
    ]);
    let answer = why(&site, "1");
    assert_eq!((&answer["cause"], &answer["blocking_jobs"]), (&json!("memory"), &json!(["3"])));
    assert_eq!(answer["change"], json!({ "options": ["--mem=12G"], "nodes": ["n1"], "certain": true }));
}

#[test]
fn why_does_not_guess_at_a_reason_that_it_does_not_know() {
    let site = Site::new();
    site.set_jobs(&[&[GPU, ("reason", "BurstBufferStageIn\x1b[2J")]]);
    let text = run(site.replay().args(["why", "1"])).ok().stdout;
    assert!(
        text.contains("the reason that the scheduler gives") && text.contains("BurstBufferStageIn\\u{1b}"),
        "{text}"
    );
}

#[test]
fn why_fails_without_the_queue() {
    let site = Site::new();
    site.write("jobs.txt", read(site.path("config.txt")));
    run(site.replay().args(["why", "1"])).failed().saying("the jobs could not be read");
}

#[test]
fn queue_past_the_limit_is_refused() {
    let wide: Fields<'_> = &[("state", "RUNNING"), ("hosts", "n[1-240000]")];
    let printed = run(Site::new().set_jobs(&[wide; 5]).replay().arg("metrics"));
    assert!(!printed.saying("the queue has more than the limit of 1000000").is_up("jobs"));
}
