//! `jobs FILE`, with no LSF installed.

use serde_json::json;

use crate::record::{Record, compat, job};
use crate::site::{A100, Site, jobs};
use crate::support::{exporter, gzip, run_on, silent_misreads};

#[test]
fn mig_job_has_its_device_and_is_not_billed_as_a_card() {
    let rows = jobs(Record { gpu_usage: compat("mig"), index: 3, ..job(1) }.line()).ok().rows();
    let expected = json!({
        "job_id": "1", "task": 3, "user": "ann", "account": "optics", "partition": "gpu", "qos": null,
        "reservation": null, "outcome": "completed", "submit": "2025-06-15T15:05:40Z",
        "eligible": "2025-06-15T15:05:40Z", "start": "2025-06-15T15:06:40Z", "end": "2025-06-15T15:08:20Z",
        "seconds": 100, "nodes": 1, "nodes_basis": "exact", "billing": null, "shares": [],
        "gpus": [{ "gpu_type": A100, "mig_profile": "1g", "count": 1 }],
        "gpu_seconds": 0, "mig_slice_seconds": 100, "hosts": ["hostB-001"],
        "devices": [
            { "host": "hostA-0001", "gpu_index": 1, "model": A100, "card_memory_mib": 40960, "mig_profile": "1g" },
        ],
    });
    assert_eq!(rows, [expected]);
}

#[test]
fn file_gives_the_same_however_it_was_saved() {
    let log = job(1).line() + &Record { command: r#"echo "a b" \"#, ..job(2) }.line();
    let clean = jobs(&log).ok();
    assert_eq!(clean.column("gpu_seconds"), json!([100, 100]));
    for saved in [
        gzip(log.as_bytes()),
        [gzip(&log.as_bytes()[..500]), gzip(&log.as_bytes()[500..])].concat(),
        format!("\u{feff}{}\r\n", log.replace('\n', "\r\n")).into(),
        log.replace(" 0 ", "  0   ").into(),
        log.trim_end().into(),
        ("\0".repeat(5000) + &log).into(),
        log.bytes().map(|byte| if byte == b'y' { 0xe9 } else { byte }).collect(),
    ] {
        assert_eq!(jobs(saved).ok().stdout, clean.stdout);
    }
    let mut piped = exporter();
    piped.args(["jobs", "--format", "json", "-"]);
    assert_eq!(run_on(piped, log.as_bytes()).ok().stdout, clean.stdout);
}

#[test]
fn empty_file_is_pointed_out() {
    assert_eq!(jobs("").ok().saying("lsb.acct has no records").stdout, "");
}

#[test]
fn bad_line_is_named_and_the_rest_is_read() {
    let resize = "\"JOB_RESIZE\" \"10.1\" 1750000000 5 0\n";
    let stump_and_record = job(3).line()[..90].to_owned() + &job(4).line();
    let log = [&job(1).line(), "\"JOB_FINISH\" \"10.1\" soon\n", resize, &stump_and_record, &job(5).line()]
        .concat();
    let printed = jobs(log).failed().saying("lsb.acct:2: cannot read eventTime").saying("lsb.acct:4: ");
    assert_eq!(printed.saying("2 of the records").column("job_id"), json!(["1", "4", "5"]));
}

#[test]
fn records_that_share_a_line_do_not_vanish_in_silence() {
    let log = [1, 2, 3].map(|id| job(id).line()).concat();
    for ending in ["\r", " ", ""] {
        let printed = jobs(log.replace('\n', ending)).failed().saying("lsb.acct:1: another record follows");
        assert_eq!(printed.column("gpu_seconds"), json!([100, 100, 100]));
    }
}

#[test]
fn run_time_that_has_lost_digits_is_not_billed() {
    let line = Record { seconds: 86_123, ..job(1) }.line();
    let printed = jobs(&line[..line.find(" 86123 ").unwrap() + 3]).failed().saying("cut off");
    assert_eq!(printed.stdout, "");
}

#[test]
fn undecodable_string_falls_back_on_the_request() {
    let record = Record {
        hosts: r#"2 "4*hostA" "4*hostB""#,
        requirement: "rusage[ngpus_physical=2.00/host] span[ptile=4]",
        gpu_usage: Some(("GPU_ALLOC_COMPAT", "797:0,2,oops".to_owned())),
        ..job(1)
    };
    let log = record.line() + &Record { job: 2, gpu_option: "num=2:mig=3/3", ..record }.line();
    let printed =
        jobs(log).failed().saying("lsb.acct:1: cannot decode GPU_ALLOC_COMPAT").saying("by its request");
    assert_eq!(
        printed.rows()[0]["gpus"],
        json!([{ "gpu_type": "unknown", "mig_profile": null, "count": 4 }])
    );
    assert_eq!(printed.column("gpu_seconds"), json!([400, 0]));
    assert_eq!(printed.column("mig_slice_seconds"), json!([0, 1200]));
    assert_eq!(printed.column("devices"), json!([null, null]));
}

#[test]
fn record_without_the_string_uses_the_older_text_or_else_the_request() {
    let older = r#"GPU_ALLOC="hostB{0[0:2][1:3][2:2]}"GPU_MODELS="TeslaT4-15360{0[2,3]}""#.to_owned();
    let log = Record { gpu_usage: Some(("1", older)), ..job(1) }.line()
        + &Record { gpu_usage: None, ..job(2) }.line();
    let printed = jobs(log).ok().saying("did not record the GPUs");
    let gpus = |gpu_type, count| json!([{ "gpu_type": gpu_type, "mig_profile": null, "count": count }]);
    assert_eq!(printed.column("gpus"), json!([gpus("TeslaT4", 2), gpus("unknown", 1)]));
}

#[test]
fn job_that_never_ran_here_has_no_gpu_time() {
    let killed = Record { start: 0, hosts: "0", status: 32, exit_info: 14, gpu_usage: None, ..job(1) };
    let array = Record { index: -1, index_ranges: "1 678 1000 1", job: 2, ..killed.clone() };
    let forwarded = Record { destination: "beta", hosts: r#"1 "hostB@beta""#, ..job(3) };
    let printed = jobs([killed, array, forwarded].map(|record| record.line()).concat()).ok();
    assert_eq!(printed.column("gpu_seconds"), json!([0, 0, 0]));
    assert_eq!(printed.column("seconds"), json!([0, 0, 100]));
    printed.saying("ran on other clusters");
}

#[test]
fn outcome_comes_from_the_termination_reason() {
    let reasons = [0, 1, 5, 10, 14, 16, 19, 200];
    let log = reasons.map(|exit_info| Record { status: 32, exit_info, ..job(1) }.line()).concat();
    let outcomes =
        ["failed", "preempted", "timeout", "requeued", "cancelled", "out_of_memory", "node_failure", "other"];
    assert_eq!(jobs(log).ok().column("outcome"), json!(outcomes));
}

#[test]
fn users_text_cannot_pass_for_a_field_or_a_record() {
    let command = r#"" 64 "JOB_FINISH" "10.1" "GPU_ALLOC_COMPAT" "9:0,0,0,""#;
    let printed = jobs(Record { command, project: r#"a ""b"" \"#, ..job(1) }.line()).ok();
    assert_eq!(
        (printed.column("account"), printed.column("gpu_seconds")),
        (json!([r#"a "b" \"#]), json!([100]))
    );
}

#[test]
fn without_a_file_the_clusters_log_and_its_archives_are_read() {
    let site = Site::new();
    std::fs::write(site.log().with_extension("acct.2.gz"), gzip(job(1).line().as_bytes())).unwrap();
    std::fs::write(site.log().with_extension("acct.1"), job(2).line()).unwrap();
    std::fs::write(site.log(), job(3).line()).unwrap();
    let printed = site.run(&["jobs", "--since", "2025-01-01", "--format", "json"]).ok();
    assert_eq!(printed.column("job_id"), json!(["1", "2", "3"]));
}

#[test]
fn no_cut_gives_a_silent_misread() {
    let [first, second] = [1, 2].map(|id| Record { gpu_usage: None, ..job(id) }.line());
    assert_eq!(silent_misreads(&first, &second, |text| jobs(text)), [0; 0]);
}
