//! What only LSF's commands say, and what is left without one. tests/contract has the other faults.

use serde_json::json;

use crate::site::{A100, Site, waiting};

#[test]
fn pleas_for_patience_before_an_answer_are_skipped() {
    let site = Site::new();
    for query in
        ["bhosts-gpu", "bhosts-status", "bjobs", "lshosts-gpu", "lshosts-mig", "bqueues", "brsvs", "lsid"]
    {
        let pleas = "echo 'LSF is down. Please wait...'; echo 'Cannot connect to LSF. Please wait ...'";
        site.script(query, &format!("{pleas}; cat {query}.txt"));
    }
    let metrics = site.metrics();
    assert_eq!(metrics.stderr, "");
    assert_eq!((metrics.sum("devices", &[]), metrics.sum("pending_devices", &[])), (Some(14), Some(19)));
}

#[test]
fn no_unfinished_job_is_zero_jobs_whatever_the_exit_status() {
    let site = Site::new();
    for script in [
        "echo No unfinished job found >&2",
        "echo No unfinished job found >&2; exit 255",
        "echo No unfinished job found",
        r#"echo '{"COMMAND":"bjobs","JOBS":0,"RECORDS":[]}'"#,
        r#"echo '{"COMMAND":"bjobs","JOBS":0,"RECORDS":[]}'; echo No unfinished job found >&2; exit 255"#,
    ] {
        site.script("bjobs", script);
        let metrics = site.metrics();
        assert_eq!((metrics.is_up("jobs"), metrics.sum("pending_devices", &[])), (true, Some(0)), "{script}");
    }
}

#[test]
fn failed_bjobs_leaves_demand_unknown_and_the_hosts_standing() {
    let site = Site::new();
    for (script, words) in [
        ("exit 0", "bjobs gave no data (exit status 0)"),
        ("echo 'LSF is down. Please wait...'; exit 255", "LSF is down"),
        ("echo \"tries: $LSB_NTRIES\"", "tries: 2"),
        (
            r#"echo '{"RECORDS":[{"ERROR":"Failed in an LSF library call"}]}'"#,
            "no record of bjobs can be read",
        ),
        ("grep -v COMBINED_RESREQ bjobs.txt", "keep combined_resreq in --lsf.bjobs-fields"),
    ] {
        site.script("bjobs", script);
        let metrics = site.metrics().saying(words);
        assert_eq!((metrics.is_up("jobs"), metrics.sum("pending_devices", &[])), (false, None), "{script}");
        assert_eq!(metrics.node("gpu01"), "allocated=3 free=1");
        // Which instances are in use is not known, so none is called free.
        assert_eq!(metrics.states("devices", &[("gpu_type", A100)]), "free=1");
        assert_eq!(metrics.sum("mig_slices", &[]), None);
    }
}

#[test]
fn failed_bhosts_is_not_a_cluster_without_gpus() {
    for (query, script, words) in [
        ("bhosts-gpu", "exit 0", "bhosts gave no data"),
        (
            "bhosts-gpu",
            "echo 'bhosts: Waiting for mbatchd to update host GPU information'",
            "LSF_GPU_AUTOCONFIG",
        ),
        ("bhosts-gpu", "head -c 350 bhosts-gpu.txt", "cut off"),
        ("bhosts-gpu", "head -n 1 bhosts-gpu.txt", "bhosts lists no GPU"),
        ("bhosts-status", "exit 0", "bhosts gave no data"),
    ] {
        let site = Site::new();
        site.script(query, script);
        let metrics = site.run(&["metrics"]).failed().saying(words);
        assert_eq!((metrics.is_up("nodes"), metrics.sum("devices", &[])), (false, None), "{script}");
    }
}

#[test]
fn host_that_is_up_and_lacks_its_rows_is_reported() {
    let site = Site::new();
    site.script("bhosts-gpu", "head -n 11 bhosts-gpu.txt");
    let metrics = site.metrics().saying("host \"mig01\": it is up, but bhosts lists none of its GPUs");
    assert_eq!((metrics.rejected("nodes"), metrics.sum("devices", &[])), (1, Some(10)));
}

#[test]
fn unknown_field_is_named_with_the_flag_that_leaves_it_out() {
    let site = Site::new();
    let refusal = "echo '<pend_reason> in the format string is not a valid field name.' >&2; exit 255";
    site.script("bjobs", &format!("case \"$*\" in *pend_reason*) {refusal};; esac; grep -v PEND_REASON bjobs.txt | sed '/RESREQ/s/,$//'"));
    assert!(!site.metrics().saying("<pend_reason>").saying("--lsf.bjobs-fields").is_up("jobs"));
    let fields = "--lsf.bjobs-fields=jobid stat user queue nreq_slot exec_host gpu_alloc combined_resreq";
    assert_eq!(site.run(&["metrics", fields]).ok().sum("pending_devices", &[]), Some(19));
}

#[test]
fn malformed_records_are_counted_and_the_rest_stands() {
    let site = Site::new();
    site.edit("bhosts-gpu", "0M      3      3", "0M      3      x");
    site.edit("bjobs", r#""JOBID":"106","#, r#""JOBID":"106"6}","#);
    site.edit("bjobs", "ngpus_physical=2.00\\/task", "ngpus_physical=999999\\/task");
    site.edit("bjobs", "gpu02:0", "gpu02:zero");
    let metrics =
        site.metrics().saying("line 4 of bhosts").saying("limit of 1000000 GPUs").saying("job \"103\"");
    assert_eq!((metrics.rejected("nodes"), metrics.rejected("jobs")), (1, 3));
    assert_eq!(metrics.node("gpu01"), "allocated=2 free=1");
    assert_eq!(metrics.sum("pending_devices", &[]), Some(8 + 1));
}

#[test]
fn optional_commands_fail_alone() {
    let site = Site::new();
    for query in ["lshosts-gpu", "bqueues", "bparams", "brsvs"] {
        site.script(query, "exit 255");
    }
    let metrics =
        site.metrics().saying("which GPUs are in MIG mode").saying("every queue is taken to use every host");
    assert_eq!(["nodes", "jobs", "reservations"].map(|source| metrics.is_up(source)), [true, true, false]);
    assert_eq!(metrics.node("gpu01"), "allocated=3 free=1");
    assert_eq!(metrics.states("mig_slices", &[]), "allocated=4");
    assert_eq!(metrics.sum("pending_devices", &[]), Some(19));
}

#[test]
fn jobs_that_are_hidden_from_this_user_put_the_source_down() {
    let site = Site::new();
    site.edit("bparams", "LEVEL = 0", "LEVEL = 3");
    assert!(site.metrics().is_up("jobs"));
    site.records("bjobs", &[waiting("rusage[ngpus_physical=1]", json!({}))]);
    assert!(!site.metrics().saying("run the exporter as an LSF administrator").is_up("jobs"));
}
