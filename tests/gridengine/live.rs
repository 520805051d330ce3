//! Devices and demand, from recordings of the lab.

use std::collections::BTreeMap;

use crate::recording::Recording;
use crate::support::Printed;
use crate::truth;

fn request(name: &str, value: &str) -> String {
    format!("<hard_request name=\"{name}\">{value}</hard_request>")
}

/// One waiting job on the idle cluster.
fn waiting(slots: u64, elements: &[&str]) -> Recording {
    Recording::of("history").with_pending(&format!("<slots>{slots}</slots>{}", elements.concat()))
}

/// As in `a100 resources 2`.
fn demand(metrics: &Printed) -> String {
    let series = metrics.series("pending_devices", &[]).into_iter().filter(|(_, count)| *count > 0.0);
    series.map(|(labels, count)| format!("{} {} {count}", labels["gpu_type"], labels["reason"])).collect()
}

fn sums<const N: usize>(pairs: [(&str, u64); N]) -> BTreeMap<String, u64> {
    pairs.into_iter().map(|(key, sum)| (key.to_owned(), sum)).collect()
}

#[test]
fn busy_cluster_equals_what_was_submitted() {
    truth::check_live(&Recording::of("busy"));
}

#[test]
fn suspended_job_is_marked() {
    let recording = Recording::of("busy");
    let job =
        recording.truth["jobs"].as_array().unwrap().iter().find(|job| job["name"] == "suspended").unwrap();
    let metrics = recording.run("metrics --collector.jobs").ok();
    assert_eq!(
        metrics.by("job_id", "job_node_devices", &[("hold", "suspended")]),
        [(job["job"].to_string(), 1)].into()
    );
}

#[test]
fn scopes_and_totals_are_found_without_qconf() {
    truth::check_live(&Recording::of("busy").without_qconf());
}

#[test]
fn idle_devices_are_free_reserved_or_unavailable() {
    let metrics = Recording::of("busy").metrics();
    assert_eq!(
        ["gpu01", "gpu02", "gpu03", "gpu04", "gpu05"].map(|host| metrics.node(host)),
        [
            "allocated=4",
            "allocated=3 reserved=1",
            "allocated=6 free=2",
            "allocated=3 unavailable=1",
            "allocated=1 unavailable=3"
        ]
    );
    assert_eq!(metrics.states("reservation_devices", &[]), "allocated=1 reserved=1");
    assert_eq!(metrics.by("gpu_type", "devices", &[]), sums([("a100", 8), ("h100", 8), ("v100", 8)]));
    let causes = metrics.by("scheduler_reason", "node_unavailable_info", &[]);
    assert_eq!(causes, sums([("disabled", 1), ("unreachable", 1)]));
    assert_eq!(metrics.by("account", "account_allocated_devices", &[]), sums([("", 16), ("vision", 1)]));
}

#[test]
fn defaults_queue_counts_sensors_and_mig_equal_what_was_submitted() {
    let recording = Recording::of("variants");
    truth::check_live(&recording);
    let metrics = recording.metrics();
    // Its sensor reports one of four.
    assert_eq!(metrics.node("gpu02"), "allocated=1 unavailable=3 free=2");
    assert_eq!(metrics.by("node", "node_oversubscribed_devices", &[]), sums([("gpu03", 1)]));
    let slices = metrics.by("mig_profile", "mig_slices", &[("state", "allocated")]);
    assert_eq!(slices, sums([("1g.10gb", 3), ("3g.40gb", 3)]));
    metrics.saying("gpu02 has both gpu and gpu_default");
}

#[test]
fn named_resources_are_the_only_ones_counted() {
    let metrics = Recording::of("busy").run("metrics --gridengine.resource=gj:2g.10gb").ok();
    assert_eq!(metrics.by("mig_profile", "devices", &[]), sums([("2g.10gb", 8)]));
    assert_eq!(demand(&metrics), "gpu_job unavailable 4");
}

#[test]
fn demand_takes_the_type_of_the_hosts_that_the_job_may_use() {
    let gpus = request("gpu", "2");
    for (narrowing, expected) in [
        (String::new(), "any resources 2"),
        (request("gpu_type", "H1*|p100"), "h100 resources 2"),
        (request("hostname", "gpu0[12]"), "a100 resources 2"),
        (request("gpu_type", "typo"), "unknown unavailable 2"),
        ("<hard_req_queue>short.q</hard_req_queue>".into(), "a100 resources 2"),
        ("<hard_req_queue>*@gpu03</hard_req_queue>".into(), "h100 resources 2"),
        ("<hard_req_queue>gpu.q@@group</hard_req_queue>".into(), "any resources 2"),
        ("<soft_request name=\"gpu_type\">h100</soft_request>".into(), "any resources 2"),
    ] {
        assert_eq!(demand(&waiting(1, &[&gpus, &narrowing]).metrics()), expected, "{narrowing}");
    }
}

#[test]
fn job_that_names_no_queue_waits_in_each_that_has_its_resource() {
    let metrics = waiting(1, &[&request("gpu", "2")]).metrics();
    assert_eq!(
        metrics.by("partition", "partition_pending_devices", &[]),
        sums([("gpu.q", 2), ("short.q", 2)])
    );
    assert_eq!(metrics.states("idle_wanted_devices", &[]), "free=2");
}

#[test]
fn parallel_job_counts_at_the_least_that_its_rule_allows() {
    let range = "<requested_pe name=\"mpi*\">5-12</requested_pe>";
    let recording = waiting(12, &[range, &request("gpu", "2")]);
    for (scope, gpus) in [("slot", 12), ("host", 6), ("job", 2)] {
        let metrics = recording.run(&format!("metrics --gridengine.resource=gpu:{scope}")).ok();
        assert_eq!(metrics.sum("pending_devices", &[]), Some(gpus), "{scope}");
    }
}

#[test]
fn exclusive_job_wants_its_hosts_devices() {
    let requests = [request("gpu", "1"), request("gpu_type", "h100"), request("exclusive", "TRUE")].concat();
    assert_eq!(demand(&waiting(1, &[&requests]).metrics()), "h100 resources 8");
}

#[test]
fn part_of_a_gpu_waits_as_a_share() {
    let metrics = waiting(1, &[&request("gpu", "1.25")]).metrics();
    assert_eq!(
        (metrics.sum("pending_devices", &[]), metrics.sum("pending_shares", &[])),
        (Some(1), Some(25))
    );
}

#[test]
fn default_request_counts_only_where_the_job_cannot_avoid_it() {
    for (queue, gpus) in [("gpu.q@gpu02", 1), ("gpu.q", 0)] {
        let job = format!("<slots>1</slots><hard_req_queue>{queue}</hard_req_queue>");
        let metrics = Recording::of("variants").with_pending(&job).metrics();
        assert_eq!(metrics.sum("pending_devices", &[]), Some(gpus), "{queue}");
    }
}

#[test]
fn overloaded_host_strands_its_devices() {
    let recording = Recording::of("history").replacing("qhost", "'state_string'><", "'state_string'>a<");
    assert_eq!(recording.metrics().states("devices", &[]), "stranded=24");
}

#[test]
fn host_without_memory_left_strands_its_devices() {
    let memory = "<resourcevalue name='h_vmem' dominance='hc'>2.500G</resourcevalue><queue name='short.q'>";
    let metrics = Recording::of("history").replacing("qhost", "<queue name='short.q'>", memory).metrics();
    assert_eq!(metrics.node("gpu01"), "stranded=2 free=2");
}
