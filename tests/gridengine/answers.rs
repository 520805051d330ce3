//! What only Grid Engine's commands say, and its limits. tests/contract has the other faults.

use crate::recording::Recording;
use crate::truth;

const NO_MASTER: &str = "error: commlib error: got select error (Connection refused)";

#[test]
fn failure_of_qconf_is_not_taken_for_a_denial() {
    Recording::of("busy")
        .failing("qconf-complexes", NO_MASTER)
        .run("metrics")
        .failed()
        .saying("qconf failed");
}

#[test]
fn cluster_without_parallel_environments_works() {
    let recording = Recording::of("history").failing("qconf-pe-names", "no parallel environment defined");
    assert_eq!(recording.metrics().states("devices", &[]), "free=24");
}

#[test]
fn without_reservations_no_reserved_device_passes_for_free() {
    let metrics = Recording::of("busy").failing("qrstat", NO_MASTER).metrics();
    assert_eq!(
        (metrics.is_up("reservations"), metrics.node("gpu02").as_str()),
        (false, "allocated=3 reserved=1")
    );
}

#[test]
fn without_job_details_the_nodes_stand_and_a_flag_does_without() {
    let recording = Recording::of("busy").failing("qstat-details", NO_MASTER);
    let metrics = recording.metrics().saying("--gridengine.no-job-details");
    assert_eq!((metrics.is_up("jobs"), metrics.sum("pending_devices", &[])), (false, None));
    truth::check_hosts(&metrics, &recording.truth);
    assert_eq!(recording.run("metrics --gridengine.no-job-details").sum("pending_devices", &[]), Some(60));
}

#[test]
fn unknown_scope_is_an_error_that_names_the_flag() {
    let recording = Recording::of("busy").without_qconf();
    recording.run("metrics --gridengine.no-job-details").failed().saying("--gridengine.resource gpu:slot");
    let metrics =
        recording.run("metrics --gridengine.no-job-details --gridengine.resource=gpu:slot,gpu_job:job");
    truth::check_hosts(&metrics.ok(), &recording.truth);
}

#[test]
fn cluster_with_no_known_consumable_names_the_flag() {
    let printed = Recording::of("history").run("metrics --gridengine.resource=gpu_type").failed();
    printed.saying("no host has a consumable that counts GPUs").saying("--gridengine.resource");
}

#[test]
fn job_past_a_limit_is_rejected_and_the_rest_stands() {
    for (elements, cause) in [
        ("<tasks>1-99999999999:1</tasks><hard_request name='gpu'>1</hard_request>", "limit of 4294967295"),
        ("<hard_request name='gpu'>2M</hard_request>", "limit of 1000000 GPUs"),
    ] {
        let recording = Recording::of("busy").with_pending(&format!("<slots>1</slots>{elements}"));
        let metrics = recording.metrics().saying("job 900").saying(cause);
        assert_eq!((metrics.rejected("jobs"), metrics.sum("pending_devices", &[])), (1, Some(0)));
        truth::check_hosts(&metrics, &recording.truth);
    }
}

#[test]
fn largest_array_is_counted_without_being_listed() {
    let job = "<slots>1</slots><tasks>1-2000000000:1</tasks><hard_request name='gpu'>2</hard_request>";
    let metrics = Recording::of("history").with_pending(job).metrics();
    assert_eq!(metrics.sum("pending_devices", &[]), Some(4_000_000_000));
}

#[test]
fn xml_past_a_limit_is_refused() {
    let whole = Recording::of("busy").answer("qstat");
    for (answer, cause) in [
        (whole.replace("<job_info  ", "<!DOCTYPE job_info [<!ENTITY a \"aa\">]><job_info "), "XML entities"),
        (whole.replace("<queue_info>", &"<a>".repeat(100_000)), "limit of 32 levels"),
    ] {
        let printed = Recording::of("busy").with("qstat", &answer).run("metrics").failed().saying(cause);
        assert_eq!(printed.sum("pending_devices", &[]), None);
    }
}
