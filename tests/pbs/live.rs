//! States and settings that the recording lacks, each made by changing its answers.

use serde_json::json;

use crate::recording::{Recording, fixture};

#[test]
fn every_state_of_a_vnode_is_understood_or_a_gap() {
    for (state, expected) in [
        ("sleep", "powered_down=4"),
        ("down,sleep", "powered_down=4"),
        ("offline,sleep", "unavailable=4"),
        ("state-unknown,down", "unavailable=4"),
        ("Stale", "unavailable=4"),
        ("unresolvable", "unavailable=4"),
        ("maintenance", "unavailable=4"),
        ("provisioning", "stranded=4"),
        ("busy", "stranded=4"),
        ("hibernating", "stranded=4"),
    ] {
        let metrics = Recording::busy().with_node("gpu10", |node| node["state"] = json!(state)).metrics();
        assert_eq!(metrics.node("gpu10"), expected, "{state}");
        let gap = metrics.sum("exporter_gap_info", &[("detail", "state=hibernating")]);
        assert_eq!(gap.is_some(), state == "hibernating");
    }
}

#[test]
fn vnode_that_is_closed_leaves_the_rest_of_its_host_free() {
    let with = |state: &str| {
        let idle = Recording::busy().with_node("numa02[1]", |node| node["resources_assigned"] = json!({}));
        idle.with_node("numa02[0]", |node| {
            (node["state"], node["resources_assigned"]) = (json!(state), json!({ "ngpus": 1, "ncpus": 2 }));
        })
    };
    assert_eq!(with("free").metrics().node("numa02"), "allocated=1 free=3");
    assert_eq!(with("offline").metrics().node("numa02"), "allocated=1 unavailable=1 free=2");
    for state in ["job-exclusive", "job-busy"] {
        assert_eq!(with(state).metrics().node("numa02"), "allocated=1 stranded=1 free=2");
        with(state).run("free --type=h100 --partition=gpu --gpus=2").ok();
        with(state).run("free --type=h100 --partition=gpu --gpus=3").failed();
    }
}

#[test]
fn vnode_closes_with_its_last_cpu_and_a_job_is_spread_only_if_it_must_be() {
    // A job takes 2 CPUs and 16 GB, and each vnode has 8 CPUs, 64 GB and 2 GPUs.
    for (first, second, expected) in [
        ((6, "0gb"), (0, "48gb"), "stranded=2 free=2"),
        ((4, "0gb"), (0, "64gb"), "stranded=2 free=2"),
        ((2, "0gb"), (0, "64gb"), "stranded=1 free=3"),
        // Two jobs take their CPUs from the first vnode, so the second stays open.
        ((0, "0gb"), (7, "0gb"), "free=4"),
        ((0, "56gb"), (0, "56gb"), "stranded=3 free=1"),
    ] {
        let mut busy = Recording::busy();
        for (vnode, (cpus, memory)) in [("numa02[0]", first), ("numa02[1]", second)] {
            let assigned = json!({ "ncpus": cpus, "mem": memory });
            busy = busy.with_node(vnode, |node| node["resources_assigned"] = assigned);
        }
        assert_eq!(busy.metrics().node("numa02"), expected, "{first:?} {second:?}");
    }
}

#[test]
fn reservation_of_one_whole_vnode_takes_no_cpus_from_the_other() {
    for state in ["resv-exclusive", "job-exclusive,resv-exclusive"] {
        let busy = Recording::busy().with("pbs-rstat", "ID: R17", "(gpu08:ncpus=4", "(numa02[0]:ncpus=4");
        let busy = busy.with_node("numa02[0]", |node| {
            (node["state"], node["resv"]) = (json!(state), json!("R17.pbs01"));
            node["resources_assigned"] = json!({ "ngpus": 2, "ncpus": 4 });
        });
        let with_cpus =
            busy.with_node("numa02[1]", |node| node["resources_assigned"] = json!({ "ncpus": 6 }));
        assert_eq!(with_cpus.metrics().node("numa02"), "reserved=2 stranded=1 free=1", "{state}");
    }
}

#[test]
fn reservation_of_a_vnode_that_is_out_of_service_takes_no_gpu_from_the_other() {
    for state in ["offline", "down", "sleep", "offline,resv-exclusive"] {
        // R17 has both GPUs of the vnode, and its job 31 uses one.
        let busy = Recording::busy().with("pbs-rstat", "ID: R17", "(gpu08:", "(numa02[0]:");
        let busy = busy.with("qstat", "Id: 31.", "exec_vnode = (gpu08:", "exec_vnode = (numa02[0]:");
        let busy = busy.with_node("numa02[0]", |node| {
            (node["state"], node["resv"]) = (json!(state), json!("R17.pbs01"));
            node["resources_assigned"] = json!({ "ngpus": 2, "ncpus": 4 });
        });
        let metrics = busy.metrics();
        assert_eq!(metrics.node("numa02"), "allocated=2 unavailable=1 free=1", "{state}");
        let of_r17 = |state| metrics.sum("reservation_devices", &[("reservation", "R17"), ("state", state)]);
        assert_eq!(["allocated", "unavailable", "reserved"].map(of_r17), [1, 1, 0].map(Some), "{state}");
    }
}

#[test]
fn default_chunk_is_needed_once_however_many_gpus_a_job_has() {
    let busy = Recording::busy()
        .with_node("gpu10", |node| node["resources_assigned"] = json!({ "ncpus": 14, "mem": "112gb" }));
    assert_eq!(busy.metrics().node("gpu10"), "stranded=3 free=1");
    let busy =
        Recording::busy().with_node("gpu10", |node| node["resources_available"]["mem"] = json!("64gb"));
    assert!(busy.run("free --gpus=4 --partition=gpu --memory=8G --time=5m").ok().stdout.contains("gpu10"));
}

#[test]
fn setting_that_is_not_modelled_leaves_no_gpu_free_and_is_named() {
    let busy = Recording::busy;
    for (changed, detail) in [
        (busy().with_node("mig01", |node| node["new_in_2027"] = json!("x")), "new_in_2027"),
        (busy().with_node("mig01", |node| node["max_running"] = json!(4)), "max_running"),
        (busy().with_queue_setting("mig", "new_in_2027 = 3"), "new_in_2027"),
        (busy().with_queue_setting("mig", "enabled = False"), "enabled=False"),
        (busy().with_server_setting("scheduling = False"), "scheduling=False"),
        (busy().with_server_setting("max_run_res.ngpus = [o:PBS_ALL=20]"), "max_run_res.ngpus"),
        (
            busy().with("qstat", "Id: 35.", "Insufficient amount of resource", "Dedicated time conflict"),
            "dedicated_time",
        ),
    ] {
        let metrics = changed.metrics();
        assert_eq!(metrics.node("mig01"), "allocated=2 stranded=5", "{detail}");
        assert_eq!(
            metrics.sum("exporter_gap_info", &[("gap", "setting"), ("detail", detail)]),
            Some(1),
            "{detail}"
        );
    }
    let roomy = busy()
        .with_server_setting("max_run = [o:PBS_ALL=5000]")
        .with_queue_setting("mig", "new_in_2027 = False");
    assert_eq!(roomy.metrics().node("mig01"), "allocated=2 free=5");
}

#[test]
fn queues_reach_nodes_by_their_resource_their_own_nodes_and_their_scheduler() {
    let in_queues = |busy: &Recording, flags: &str| {
        json!(busy.run(&format!("metrics{flags}")).by("partition", "partition_devices", &[]))
    };
    let busy = Recording::busy();
    assert_eq!(
        in_queues(&busy, ""),
        json!({ "gpu": 52, "capped": 52, "short": 8, "mig": 7, "paused": 2, "whole": 4 })
    );
    assert_eq!(in_queues(&busy, " --pbs.queue-resource=other")["short"], 58);
    let apart = busy
        .with_node("gpu01", |node| node["partition"] = json!("p1"))
        .with_queue_setting("short", "partition = p1");
    assert_eq!((&in_queues(&apart, "")["short"], &in_queues(&apart, "")["gpu"]), (&json!(4), &json!(48)));
}

#[test]
fn mig_queue_never_counts_as_whole_gpus_and_the_flag_gives_its_profile() {
    let busy = Recording::busy();
    assert_eq!(json!(busy.metrics().by("mig_profile", "devices", &[])), json!({ "": 58, "unknown": 7 }));
    let metrics = busy.run("metrics --pbs.mig-queue=mig=1g.10gb");
    let of_profile = [("mig_profile", "1g.10gb")];
    assert_eq!(
        (metrics.sum("devices", &of_profile), metrics.sum("pending_devices", &of_profile)),
        (Some(7), Some(4))
    );
    assert_eq!(metrics.sum("exporter_gap_info", &[("detail", "mig")]), None);
}

#[test]
fn flags_name_other_resources() {
    let busy = Recording::busy();
    for query in ["pbsnodes", "qstat", "qstat-queues", "pbs-rstat", "accounting-log"] {
        let rename =
            |text: String| text.replace("\n\t", "").replace("ngpus", "naccel").replace("gpu_type", "card");
        crate::support::edit(&busy.0, &format!("{query}.txt"), rename);
    }
    let metrics = busy.run("metrics --pbs.resource=naccel --pbs.type-resource=card --accounting.since=1d");
    for family in ["devices", "pending_devices", "finished_device_seconds_total"] {
        assert_eq!(metrics.series(family, &[]), Recording::busy().metrics().series(family, &[]));
    }
}

#[test]
fn queue_limit_shows_what_is_left_and_explains_a_wait() {
    let busy = Recording::busy();
    assert_eq!(busy.metrics().sum("partition_headroom_devices", &[("partition", "capped")]), Some(5));
    assert!(busy.run("free --partition=capped").stdout.contains("queue allows 5 more"));
    assert!(busy.run("why 37").stdout.contains("Queue capped allows each user 2 GPUs. Running jobs use 1."));
    // Job 37 of bob no longer waits for a limit, and his own is higher than that for each user.
    let raised = busy.with("qstat", "Id: 37.", "Queue capped per-user limit reached", "Not enough");
    assert_eq!(raised.run("why 37 --format=json").rows()[0]["reason"], "limit");
    let raised = raised.with_queue_setting("capped", "max_run_res.ngpus = [u:bob=4]");
    assert_eq!(raised.run("why 37 --format=json").rows()[0]["reason"], "priority");
}

#[test]
fn subjobs_wait_as_their_array_does_and_within_its_throttle() {
    let demand = |busy: Recording| {
        json!(busy.metrics().by("reason", "partition_pending_devices", &[("partition", "mig")]))
    };
    let raised = Recording::busy().with("qstat", "Id: 32[]", "max_run_subjobs = 2", "max_run_subjobs = 3");
    assert_eq!(raised.run("jobs --pending --user=bob --format=json").column("job_id")[0], "32_3");
    assert_eq!(demand(raised), json!({ "resources": 1, "limit": 3 }));
    assert_eq!(
        demand(Recording::busy().with("qstat", "Id: 32[]", "Hold_Types = n", "Hold_Types = u")),
        json!({ "held": 4 })
    );
}

#[test]
fn comment_that_is_not_understood_is_a_gap_and_no_runnable_demand() {
    let busy =
        Recording::busy().with("qstat", "Id: 35.", "Insufficient amount of resource", "The moon is full");
    assert_eq!(busy.run("why 35 --format=json").rows()[0]["reason"], "other");
    assert_eq!(busy.metrics().sum("exporter_gap_info", &[("gap", "reason")]), Some(1));
    let never = Recording::busy().set("qstat", &fixture("traps/never.qstat-f.txt"));
    assert!(never.run("why 248").stdout.contains("can never start"));
}

#[test]
fn variable_cannot_imitate_an_attribute() {
    let metrics = Recording::busy().set("qstat", &fixture("traps/wide.qstat-f.txt")).metrics();
    assert_eq!(json!(metrics.by("reason", "pending_devices", &[])), json!({ "held": 1 }));
    assert_eq!(metrics.holdings(), ["20 gpu01 running 2 []", "20 gpu02 running 2 []"]);
}

#[test]
fn suspended_job_holds_its_gpus_only_where_the_site_says_so() {
    let busy = Recording::busy().set("qstat", &fixture("traps/suspend-keeps-gpus.qstat-f.txt"));
    assert_eq!(busy.metrics().holdings(), [""; 0]);
    let busy = busy.with_server_setting("restrict_res_to_release_on_suspend = ncpus");
    assert_eq!(busy.metrics().holdings(), ["249 gpu02 suspended 2 []"]);
}

#[test]
fn running_job_that_has_released_nodes_makes_a_bill_inexact() {
    let busy = Recording::busy().set("qstat", &fixture("traps/wide.qstat-f.txt"));
    busy.run("report --by=user --since=1h").ok();
    let busy = busy.with("qstat", "exec_vnode = ", "+(gpu02:ngpus=2:mem=16777216kb:ncpus=2)", "");
    busy.run("report --by=user --since=1h").failed().saying("have released nodes");
}

#[test]
fn reserved_gpus_are_never_free_while_jobs_or_reservations_are_unknown() {
    let without = |query| Recording::busy().set(query, "Connection refused\n").metrics();
    let metrics = without("pbs-rstat");
    assert_eq!([metrics.node("gpu08"), metrics.node("gpu09")], ["allocated=1 reserved=3", "unavailable=4"]);
    assert_eq!(without("qstat").node("gpu08"), "allocated=2 free=2");
}

#[test]
fn reservation_holds_only_vnodes_that_name_it() {
    let forged = Recording::busy().with(
        "pbs-rstat",
        "ID: M49",
        "(gpu09:ncpus=16)",
        "(gpu09:ncpus=16)+(gpu02:ncpus=16)",
    );
    assert_eq!(forged.metrics().node("gpu02"), "allocated=2 free=2");
    let exclusive = Recording::busy().with_node("gpu08", |node| node["state"] = json!("resv-exclusive"));
    assert_eq!(exclusive.metrics().node("gpu08"), "allocated=1 reserved=3");
    let degraded = Recording::busy().with("pbs-rstat", "ID: R17", "RESV_RUNNING", "RESV_DEGRADED");
    assert_eq!(degraded.metrics().node("gpu08"), "allocated=1 reserved=1 free=2");
}

#[test]
fn vnode_that_is_listed_twice_counts_once() {
    let answer: serde_json::Value = serde_json::from_str(&fixture("busy/pbsnodes.txt")).unwrap();
    let again = format!("\"gpu06\":{},\"gpu06\":", answer["nodes"]["gpu06"]);
    let twice = Recording::busy().with("pbsnodes", "", "\"gpu06\":", &again);
    assert_eq!(twice.metrics().node("gpu06"), "allocated=1 unavailable=3");
}

#[test]
fn comment_in_another_encoding_is_read() {
    let busy = Recording::busy();
    let path = busy.0.path().join("pbsnodes.txt");
    let answer = crate::support::read(&path);
    let (before, after) = answer.split_once("ticket").unwrap();
    std::fs::write(path, [before.as_bytes(), b"\xfc", after.as_bytes()].concat()).unwrap();
    assert_eq!(busy.metrics().node("gpu06"), "allocated=1 unavailable=3");
}
