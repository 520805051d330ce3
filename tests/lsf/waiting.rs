//! How LSF's reasons count as demand, and what `why` makes of them.

use serde_json::json;

use crate::site::{Site, running, waiting, with};

const TWO_GPUS: &str = "rusage[ngpus_physical=2.00/host]";

#[test]
fn reasons_of_some_hosts_leave_a_job_runnable_if_others_lack_only_room() {
    for (status, text, reason, wanted) in [
        ("closed_Busy", "The CPU utilization (ut) is beyond threshold: 1 host;", "resources", "stranded=2"),
        (
            "ok",
            "Job's requirements for reserving resource (ngpus_physical) not satisfied: 236 hosts; Host's per-user job slot limit reached: 1 host;",
            "resources",
            "free=2",
        ),
        (
            "ok",
            "Job's resource requirements not satisfied: 700 hosts; Closed by LSF administrator: 8 hosts;",
            "unavailable",
            "",
        ),
    ] {
        let site = Site::new();
        site.one_host(json!({ "STATUS": status }), &["0 0 0 0"; 2]);
        site.records("bjobs", &[waiting(TWO_GPUS, json!({ "PEND_REASON": text }))]);
        let metrics = site.metrics();
        assert_eq!(metrics.by("reason", "pending_devices", &[]), [(reason.into(), 2)].into(), "{text}");
        assert_eq!(metrics.states("idle_wanted_devices", &[]), wanted, "{text}");
    }
}

#[test]
fn why_says_what_the_hosts_show_and_no_more() {
    let site = Site::new();
    site.one_host(json!({ "STATUS": "ok" }), &["1 1 0 0", "0 0 0 0"]);
    let asking = |id: &str, gpus: u64, fields| {
        with(
            waiting(&format!("span[hosts=1] rusage[ngpus_physical={gpus}.00/host]"), fields),
            json!({ "JOBID": id }),
        )
    };
    site.records(
        "bjobs",
        &[
            running("gpu01:0"),
            asking("8", 1, json!({})),
            asking("9", 2, json!({ "JOBINDEX": "1" })),
            asking("9", 2, json!({ "JOBINDEX": "2" })),
            asking("10", 3, json!({})),
            asking("11", 1, json!({ "STAT": "PSUSP" })),
        ],
    );
    let listed = site.run(&["jobs", "--pending", "--format=json"]).ok();
    assert_eq!(listed.column("job_id"), json!(["8", "9_1", "9_2", "10", "11"]));
    assert_eq!(listed.column("cause"), json!(["unknown", "fragmented", "fragmented", "impossible", "held"]));
    let answer = site.run(&["why", "9[2]", "--format=json"]).ok().rows().remove(0);
    assert_eq!((&answer["blocking_jobs"], &answer["change"]), (&json!(["7"]), &json!(null)));
    assert_eq!(answer["scheduler_reason"], "Not enough job slot(s): 3 hosts;");
}

#[test]
fn queue_past_the_limit_is_refused() {
    let indices = Vec::from_iter((0..100_000).map(|index| index.to_string())).join(",");
    let site = Site::new();
    site.records("bjobs", &vec![running(&format!("gpu01:{indices}")); 11]);
    assert!(!site.run(&["metrics"]).saying("the queue has more than the limit of 1000000").is_up("jobs"));
}
