//! What the hosts and jobs come to.

use serde_json::json;

use crate::site::{A100, H100, Site, running, waiting};
use crate::support::{Exposition, read};

const IDLE: &str = "0 0 0 0";

#[test]
fn cluster_gives_the_figures_that_it_was_made_from() {
    let metrics = Site::new().metrics();
    assert_eq!(metrics.stderr, "");
    assert_eq!(metrics.node("gpu01"), "allocated=3 free=1");
    assert_eq!(metrics.node("gpu02"), "allocated=1 planned=1 free=2");
    assert_eq!(metrics.node("gpu03"), "unavailable=2");
    assert_eq!(metrics.sum("node_devices", &[("node", "login1")]), None);
    assert_eq!(metrics.sum("node_oversubscribed_devices", &[("node", "gpu01")]), Some(2));
    assert_eq!(metrics.sum("node_oversubscribed_devices", &[]), Some(2));
    assert_eq!(metrics.sum("pending_devices", &[("reason", "resources")]), Some(4 + 8 + 6));
    assert_eq!(metrics.sum("pending_devices", &[("reason", "held")]), Some(1));
    assert_eq!(metrics.sum("pending_jobs", &[]), Some(4));
    assert_eq!(metrics.sum("partition_devices", &[("partition", "short")]), Some(4));
    assert_eq!(metrics.sum("account_allocated_devices", &[("gpu_type", H100)]), Some(6));
    assert_eq!(metrics.sum("scheduler_info", &[("scheduler", "lsf"), ("version", "10.1.0.14")]), Some(1));
}

#[test]
fn running_jobs_name_each_device_once() {
    let jobs = Site::new().run(&["jobs", "--running", "--format", "json"]).ok();
    assert_eq!(jobs.column("job_id"), json!(["101", "102", "102", "102", "103", "104", "105"]));
    assert_eq!(jobs.column("task"), json!([null, 1, 2, 3, null, null, null]));
    assert_eq!(jobs.rows()[0]["gpus"], json!([{ "gpu_type": H100, "mig_profile": null, "count": 2 }]));
    assert_eq!(jobs.rows()[5]["gpus"], json!([{ "gpu_type": A100, "mig_profile": "3g.20gb", "count": 1 }]));
}

#[test]
fn card_that_several_jobs_use_is_shared_and_a_mig_instance_has_no_index() {
    let metrics = Site::new().run(&["metrics", "--collector.jobs"]).ok();
    assert_eq!(
        metrics.holdings(),
        [
            "101 gpu01 running 2 [0, 1]",
            "102_1 gpu01 shared 1 [2]",
            "102_2 gpu01 shared 1 [2]",
            "102_3 gpu01 shared 1 [2]",
            "103 gpu02 suspended 1 [0]",
            "104 mig01 running 1 []",
            "105 mig01 running 1 []",
        ]
    );
    assert_eq!(metrics.sum("job_info", &[("raw_job_id", "102")]), Some(3));
}

#[test]
fn job_that_does_not_name_its_cards_hides_the_indices_of_its_host() {
    let site = Site::new();
    let unnamed = json!({ "JOBID": "8", "STAT": "RUN", "EXEC_HOST": "gpu01" });
    site.records("bjobs", &[running("gpu01:0;gpu02:1"), waiting("rusage[ngpus_physical=2.00]", unnamed)]);
    assert_eq!(
        site.run(&["metrics", "--collector.jobs"]).ok().holdings(),
        ["7 gpu01 running 1 []", "7 gpu02 running 1 [1]", "8 gpu01 running 2 []"]
    );
}

#[test]
fn later_polls_make_five_calls_whatever_the_size() {
    let site = Site::new();
    let calls = |query: &str| read(site.path("calls")).lines().filter(|line| *line == query).count();
    let server = site.serve(&[]);
    server.scrape_until("nodes to be up", |scrape| scrape.is_up("nodes"));
    server.scrape_until("three polls", |_| {
        ["bhosts-gpu", "bhosts-status", "bjobs", "bqueues", "brsvs"].iter().all(|q| calls(q) >= 3)
    });
    assert_eq!(
        ["lsid", "lshosts-gpu", "lshosts-mig", "bmgroup", "bparams", "bqueues-long", "blimits", "bresources"]
            .map(calls),
        [1; 8]
    );
}

#[test]
fn host_status_decides_the_state_of_idle_gpus() {
    let site = Site::new();
    for (statuses, state) in [
        (&["ok"][..], "free"),
        (&["closed_Full", "closed_Excl", "closed_Busy", "closed_Wind"], "stranded"),
        (&["closed_Power"], "powered_down"),
        (
            &["closed_Adm", "closed_Lock", "closed_LIM", "unavail", "unreach", "unlicensed", "new"],
            "unavailable",
        ),
    ] {
        for status in statuses {
            site.one_host(json!({ "STATUS": status }), &["1 1 0 0", IDLE]);
            assert_eq!(site.metrics().node("gpu01"), format!("allocated=1 {state}=1"), "{status}");
        }
    }
}

#[test]
fn gpus_beyond_the_slots_left_are_stranded() {
    let site = Site::new();
    site.one_host(json!({ "STATUS": "ok", "MAX": "8", "NJOBS": "7", "RSV": "0" }), &[IDLE; 3]);
    assert_eq!(site.metrics().node("gpu01"), "stranded=2 free=1");
    site.one_host(json!({ "STATUS": "closed_Full", "MAX": "8", "NJOBS": "8", "RSV": "2" }), &[IDLE; 3]);
    assert_eq!(site.metrics().node("gpu01"), "stranded=1 planned=2");
    site.one_host(json!({ "STATUS": "ok", "MAX": "-", "NJOBS": "7", "RSV": "0" }), &[IDLE; 3]);
    assert_eq!(site.metrics().node("gpu01"), "free=3");
}

#[test]
fn host_that_stops_reporting_keeps_its_gpus_and_its_jobs() {
    let site = Site::new();
    site.answer("bhosts-gpu", &read(site.path("bhosts-gpu.txt")).replacen("gpu01 ", "gpu04 ", 1));
    site.edit("bhosts-status", "\"gpu01\",\n      \"STATUS\":\"ok\"", "\"gpu01\",\"STATUS\":\"unreach\"");
    assert_eq!(site.metrics().node("gpu01"), "allocated=3 unavailable=1");
}

#[test]
fn static_mig_card_is_its_instances_and_no_whole_gpu() {
    let metrics = Site::new().metrics();
    let of = |family, profile| metrics.states(family, &[("gpu_type", A100), ("mig_profile", profile)]);
    let devices = ["", "3g.20gb", "2g.10gb", "1g.5gb"].map(|profile| of("devices", profile));
    assert_eq!(devices, ["free=1", "allocated=1", "free=1", "allocated=1"]);
    assert_eq!(metrics.states("mig_slices", &[]), "allocated=4 stranded=1 free=2");
    assert_eq!(of("mig_slices", "unassigned"), "stranded=1");
}

#[test]
fn second_job_on_a_static_instance_is_oversubscription() {
    let site = Site::new();
    site.records("bjobs", &[running("mig01:1:3/3"), running("mig01:1:3/3")]);
    let metrics = site.metrics();
    assert_eq!(metrics.states("mig_slices", &[]), "allocated=3 stranded=1 free=3");
    assert_eq!(metrics.sum("node_oversubscribed_devices", &[("mig_profile", "3g.20gb")]), Some(1));
}

#[test]
fn dynamic_mig_card_has_the_instances_of_its_jobs_and_the_rest_is_free() {
    let site = Site::new();
    site.configure("LSF_MANAGE_MIG=Y");
    site.records("bjobs", &[running("mig01:1:3/3,1:3/3"), running("mig01:1:3/3")]);
    let metrics = site.metrics();
    assert_eq!(metrics.states("devices", &[("mig_profile", "3g")]), "allocated=2");
    assert_eq!(metrics.states("mig_slices", &[]), "allocated=6 free=1");
    assert_eq!(metrics.node("mig01"), "allocated=2 free=1");

    site.records("bjobs", &[]);
    site.edit("bhosts-gpu", "2      2      0      0", IDLE);
    assert_eq!(site.metrics().states("mig_slices", &[("mig_profile", "unassigned")]), "free=7");
    let fixed = site.run(&["metrics", "--lsf.mig", "static"]).ok();
    assert_eq!(fixed.states("mig_slices", &[]), "stranded=1 free=6");
}

#[test]
fn demand_follows_the_unit_of_the_request_and_counts_each_array_task() {
    let site = Site::new();
    let slots = json!({ "NREQ_SLOT": "6" });
    let mut jobs = vec![
        waiting("rusage[ngpus_physical=2.00/task]", slots.clone()),
        waiting("rusage[ngpus_physical=100.00/host] span[ptile=2]", slots.clone()),
        waiting("rusage[ngpus_physical=1000.00/job] span[ptile=2]", slots.clone()),
        waiting("rusage[ngpus_physical=10000.00]", slots),
    ];
    let throttled = "The job array has reached its running element limit;";
    let task = |index: u8| json!({ "JOBINDEX": index.to_string(), "PEND_REASON": throttled });
    jobs.extend((1..=40).map(|index| waiting("rusage[ngpus_physical=2.00]", task(index))));
    site.records("bjobs", &jobs);
    let metrics = site.metrics();
    assert_eq!(metrics.sum("pending_devices", &[("reason", "resources")]), Some(11_312));
    assert_eq!(metrics.sum("pending_devices", &[("reason", "limit")]), Some(80));
    assert_eq!(metrics.sum("pending_jobs", &[("reason", "limit")]), Some(40));

    let by_flag = site.run(&["metrics", "--lsf.gpus-per-task"]).ok();
    site.edit("bparams", "PER_TASK = N", "PER_TASK = Y");
    for metrics in [by_flag, site.metrics()] {
        assert_eq!(metrics.sum("pending_devices", &[("reason", "resources")]), Some(61_312));
    }
}

#[test]
fn request_takes_the_inventorys_name_and_never_the_users() {
    let site = Site::new();
    let job = |usage| waiting(&format!("rusage[ngpus_physical={usage}]"), json!({}));
    let in_short = waiting("rusage[ngpus_physical=8]", json!({ "QUEUE": "short" }));
    site.records(
        "bjobs",
        &[job("1:gmodel=h100-80G"), job("2:gmodel=Typo"), job("4:mig=2/2"), in_short, running("mig01:1:3/3")],
    );
    let metrics = site.metrics();
    let wanted = |gpu_type, profile| {
        metrics.sum("pending_devices", &[("gpu_type", gpu_type), ("mig_profile", profile)])
    };
    assert_eq!(
        [wanted(H100, ""), wanted("unknown", ""), wanted(A100, "2g.10gb")],
        [Some(9), Some(2), Some(4)]
    );
    assert!(!metrics.stdout.contains("Typo"));
}

#[test]
fn queues_reach_their_hosts_through_groups_and_exclusions() {
    let site = Site::new();
    let queue = |name, status, hosts| json!({ "QUEUE_NAME": name, "STATUS": status, "HOSTS": hosts });
    site.records(
        "bqueues",
        &[
            queue("gpu", "Open:Active", "hopper+2 ~gpu02"),
            queue("night", "Open:Inact_Win", "all ~hopper/"),
            queue("short", "Closed:Active", "gpu02"),
        ],
    );
    let metrics = site.metrics();
    let devices = |queue| metrics.sum("partition_devices", &[("partition", queue)]);
    assert_eq!(["gpu", "night", "short"].map(devices), [Some(6), Some(4), Some(4)]);
    assert_eq!(metrics.node("mig01"), "allocated=2 unavailable=2");
    assert_eq!(metrics.node("gpu02"), "allocated=1 planned=1 free=2");
}

#[test]
fn active_reservation_holds_gpus_only_with_every_slot_of_a_host() {
    let site = Site::new();
    site.one_host(json!({ "STATUS": "ok", "MAX": "8", "NJOBS": "0", "RSV": "0" }), &[IDLE; 4]);
    let header = "RSVID TYPE USER NCPUS RSV_HOSTS TIME_WINDOW";
    for (kind, slots, states) in
        [("user", 8, "reserved=4"), ("user", 7, "stranded=3 free=1"), ("sys", 8, "unavailable=4")]
    {
        let window = "2020/1/1/0/0-2099/1/1/0/0*";
        site.answer("brsvs", &format!("{header}\ncourse#1 {kind} ann 0/{slots} gpu01:0/{slots} {window}\n"));
        assert_eq!(site.metrics().node("gpu01"), states);
        // `-w` pads the slash, and a placeholder has no hosts yet.
        let wide =
            format!("course#1 {kind} ann 0 / {slots} gpu01:0 / {slots} {window}\nann#2 user ann 0/0 - -");
        site.answer("brsvs", &format!("{header}\n{wide}\n"));
        let metrics = site.metrics();
        assert_eq!((metrics.node("gpu01").as_str(), metrics.rejected("reservations")), (states, 0));
    }
    site.script("brsvs", "echo No reservation found >&2; exit 255");
    let metrics = site.metrics();
    assert_eq!((metrics.node("gpu01").as_str(), metrics.is_up("reservations")), ("free=4", true));
}

#[test]
fn serving_exporter_follows_the_cluster() {
    let site = Site::new();
    let server = site.serve(&[]);
    let free = |scrape: &Exposition| scrape.sum("node_devices", &[("node", "gpu03"), ("state", "free")]);
    server.scrape_until("the status to show", |scrape| free(scrape) == Some(0));
    site.script("bhosts-status", "sed s/closed_Adm/ok/ bhosts-status.txt");
    server.scrape_until("the status to show", |scrape| free(scrape) == Some(2));
}
