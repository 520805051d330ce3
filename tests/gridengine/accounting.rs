//! Node counts and GPU time of finished jobs.

use serde_json::{Value, json};

use crate::record::{Record, SERIAL, START, jobs, jobs_of_text};
use crate::recording::Recording;
use crate::support::{Printed, gzip, silent_misreads};
use crate::truth;

pub const LAB_FLAGS: &str =
    "--gridengine.resource=gpu:slot,gpu_job:job --gridengine.pe=smp=$pe_slots,mpi2=2,mpi2_sum=2";

const PARALLEL: Record = Record { pe: "mpi-24", slots: 96, category: "-q all.q", ..SERIAL };

fn nodes(printed: Printed) -> String {
    let rows = printed.ok().rows();
    let row = rows.last().unwrap();
    format!("{} {}", row["nodes_basis"].as_str().unwrap(), row["nodes"])
}

fn task_on(host: &str) -> Record<'_> {
    Record { host, pe_task: "1.host", ..PARALLEL }
}

fn gpu_seconds(record: Record<'_>, flags: &str) -> Value {
    jobs(&[record], flags).ok().rows()[0]["gpu_seconds"].clone()
}

#[test]
fn history_equals_what_was_submitted() {
    let recording = Recording::of("history");
    truth::check_history(&recording.finished(), &recording.truth);
}

#[test]
fn gzipped_file_needs_only_flags() {
    let recording = Recording::of("history");
    let rows = jobs_of_text(&gzip(recording.answer("accounting-log").as_bytes()), LAB_FLAGS).ok().rows();
    truth::check_history(&rows, &recording.truth);
}

#[test]
fn finished_runs_take_the_type_of_their_hosts() {
    let rows = Recording::of("history").finished();
    let type_of =
        |job: &str| rows.iter().find(|row| row["job_id"] == job).unwrap()["gpus"][0]["gpu_type"].clone();
    // Job 12 has gpu_job on two hosts, 23 ran on gpu03, and the hosts of 14 were not recorded.
    assert_eq!(["12", "23", "14"].map(type_of), ["v100", "h100", "unknown"]);
}

#[test]
fn run_on_a_retired_host_does_not_take_todays_type() {
    let record = Record { host: "retired", category: "-l gpu_job=1", ..SERIAL };
    let rows = Recording::of("history").with("accounting-log", &record.line()).finished();
    assert_eq!(rows[0]["gpus"][0]["gpu_type"], "unknown");
}

#[test]
fn fixed_rule_divides_the_slots() {
    let printed = jobs(
        &[Record { category: "-l gpu=1", ..PARALLEL }],
        "--gridengine.pe mpi-24=24 --gridengine.resource gpu:job",
    );
    assert_eq!((printed.stderr.as_str(), printed.column("granted_pe")), ("", json!(["mpi-24"])));
    assert_eq!(nodes(printed), "exact 4");
}

#[test]
fn unknown_count_is_never_guessed_and_the_flag_is_named_once() {
    let printed = jobs(&[Record { job: 3, ..SERIAL }, PARALLEL, Record { job: 2, ..PARALLEL }], "");
    assert_eq!(printed.stderr.lines().count(), 1);
    assert_eq!(
        nodes(printed.saying("--gridengine.pe mpi-24=").saying("--gridengine.slots-per-node")),
        "unknown null"
    );
}

#[test]
fn rule_that_the_record_contradicts_is_not_used() {
    assert_eq!(nodes(jobs(&[PARALLEL], "--gridengine.pe mpi-24=28")), "unknown null");
    assert_eq!(nodes(jobs(&[task_on("b"), PARALLEL], "--gridengine.pe mpi-24=$pe_slots")), "at_least 2");
}

#[test]
fn whole_hosts_settle_what_no_rule_does() {
    assert_eq!(nodes(jobs(&[PARALLEL], "--gridengine.slots-per-node 32")), "exact 3");
    assert_eq!(nodes(jobs(&[PARALLEL], "--gridengine.slots-per-node 40")), "at_least 3");
    assert_eq!(
        nodes(jobs(&[PARALLEL], "--gridengine.slots-per-node 32 --gridengine.pe mpi-24=24")),
        "exact 4"
    );
}

#[test]
fn tasks_of_an_earlier_run_do_not_count() {
    let stale = Record { start: START - 500, ..task_on("c") };
    let records = [stale, task_on("b"), task_on("b"), task_on("gpu01"), PARALLEL];
    assert_eq!(jobs(&records, "").rows().len(), 1);
    assert_eq!(nodes(jobs(&records, "")), "at_least 2");
    assert_eq!(
        nodes(jobs(&[task_on("b"), PARALLEL, Record { start: START + 1, ..PARALLEL }], "")),
        "unknown null"
    );
}

#[test]
fn scope_multiplies_the_request() {
    for (scope, seconds) in [("slot", 19_200), ("host", 800), ("job", 200)] {
        let flags = format!("--gridengine.pe mpi-24=24 --gridengine.resource gpu:{scope}");
        assert_eq!(gpu_seconds(Record { category: "-l gpu=2", ..PARALLEL }, &flags), seconds, "{scope}");
    }
}

#[test]
fn allocation_rule_of_a_job_is_for_its_scope() {
    for (rules, slots, expected) in [
        ("-scope global -par 3", 9, "exact 3"),
        ("-scope master -par 1 -scope slave -par 4", 9, "exact 3"),
        ("-scope slave -par 4 -scope master -par 1", 9, "exact 3"),
        ("-scope master -par 1", 49, "exact 3"),
        ("-scope slave -par 2", 30, "exact 4"),
        ("-scope master -par 4 -scope slave -par 2", 4, "exact 1"),
        ("-scope master -par 1 -scope slave -par $fill_up", 9, "at_least 2"),
        ("-scope master -par $fill_up -scope slave -par 4", 9, "unknown null"),
    ] {
        let record = Record { category: rules, slots, ..PARALLEL };
        assert_eq!(nodes(jobs(&[record], "--gridengine.pe mpi-24=24")), expected, "{rules}");
    }
}

#[test]
fn gpu_time_is_unknown_without_the_scope_or_the_nodes_that_it_needs() {
    let record = [Record { category: "-l gpu=2", ..PARALLEL }];
    for (flags, advice) in
        [("", "--gridengine.resource gpu:slot"), ("--gridengine.resource gpu:host", "mpi-24=RULE")]
    {
        assert_eq!(jobs(&record, flags).ok().saying(advice).column("gpu_seconds"), json!([null]));
    }
}

#[test]
fn only_hard_requests_for_counts_are_gpus() {
    for (category, seconds) in [
        ("-l gpu=TRUE", 100),
        ("-l A100=TRUE,cuda=2,gpu=TRUE", 200),
        ("-l coproc_v100=3,h_rt=1:00:00", 300),
        ("-l gpu_mem=16G,gpu_c=7.0,r_gpu=true,gpu_type=a100,gpu_queue=true,gpu=false", 0),
        ("-l h_rt=60 -soft -l gpu=1", 0),
        ("-l note=two words,ngpus=2 -pe smp 1", 200),
        ("-l gpu=1,note=:0.0:1.host:0:", 100),
    ] {
        assert_eq!(gpu_seconds(Record { category, ..SERIAL }, ""), seconds, "{category}");
    }
}

#[test]
fn parts_of_a_card_are_never_billed_as_one() {
    let row = |category, flags| jobs(&[Record { category, ..SERIAL }], flags).ok().rows().remove(0);
    let seconds = |row: Value| json!([row["gpu_seconds"], row["mig_slice_seconds"]]);
    assert_eq!(seconds(row("-l mig_3g.40gb=2", "")), json!([0, 600]));
    assert_eq!(seconds(row("-l gpu-mig=1", "")), json!([null, null]));
    assert_eq!(seconds(row("-l gpu-mig=1", "--gridengine.resource gpu-mig:job:2g.10gb")), json!([0, 200]));
    assert_eq!(row("-l gpu=0.25", "")["shares"], json!([{"kind": "shard", "count": 25}]));
    let thirds = Record { category: "-l gpu=0.33", slots: 3, ..PARALLEL };
    assert_eq!(gpu_seconds(thirds, "--gridengine.resource gpu:slot"), 100);
}

#[test]
fn limits_are_told_apart() {
    let ended =
        |failed, category| Record { job: failed + str::len(category) as u64, failed, category, ..SERIAL };
    let records = [
        ended(37, "-l h_rt=90"),
        ended(37, "-l h_rt=900,h_vmem=1K"),
        ended(44, ""),
        ended(46, ""),
        ended(19, ""),
    ];
    let outcomes = json!(["timeout", "out_of_memory", "timeout", "out_of_memory", "node_failure"]);
    assert_eq!(jobs(&records, "").column("outcome"), outcomes);
}

#[test]
fn every_layout_gives_the_same_run() {
    let line = SERIAL.line();
    let line = line.trim_end();
    let in_milliseconds =
        line.replace(&format!("{START}:"), &format!("{START}000:")).replace("0100:", "0100000:");
    let json = json!({"job_number": 1, "task_number": 0, "owner": "alice", "project": "vision", "qname": "gpu.q",
        "hostname": "gpu01", "submission_time": START * 1_000_000, "start_time": START * 1_000_000,
        "end_time": (START + 100) * 1_000_000, "slots": 1, "category": "-scope global -hard -l gpu=1"});
    let expected = jobs(&[SERIAL], "").ok().stdout;
    assert!(
        expected.contains(r#""start":"2023-11-14T22:13:20Z","end":"2023-11-14T22:15:00Z","seconds":100"#)
    );
    for layout in [
        line.strip_suffix(":0:0").unwrap().to_owned(),
        format!("{line}:NONE"),
        format!("{in_milliseconds}:NONE:NONE:0:0:login:/home:qsub -l h_rt=1:0.0:NONE:0 job.sh:100.5:7"),
        format!("\u{feff}# Version: 8.1.9\r\n\r\n{line}\r\n# end\r\n"),
        json.to_string(),
    ] {
        assert_eq!(jobs_of_text(layout.as_bytes(), "").ok().stdout, expected, "{layout}");
    }
}

#[test]
fn bad_line_is_reported_by_number_and_the_rest_is_read() {
    let (good, next) = (SERIAL.line(), Record { job: 2, ..SERIAL }.line());
    for (bad, cause) in [
        (good[..60].to_owned() + "\n", "at least 43"),
        (good.replace('\n', "\r") + &good, "several records"),
        (good.replace(":lab:", ":lab:a:b:c:"), "job_number"),
        (Record { category: "-l gpu=1000", slots: 2000, ..PARALLEL }.line(), "limit of 1000000 GPUs"),
        (Record { category: "-l gpu=2000000", ..SERIAL }.line(), "limit of 1000000 GPUs"),
        ("{\"job_number\": 1\n".to_owned(), "not a JSON accounting record"),
        (format!("{{\"usage\":{}\n", "[".repeat(100_000)), "not a JSON accounting record"),
    ] {
        let printed = jobs_of_text(format!("{good}{bad}{next}").as_bytes(), "--gridengine.resource gpu:slot");
        assert_eq!(printed.failed().saying("-:2: ").saying(cause).rows().len(), 2, "{cause}");
    }
}

#[test]
fn wrong_flags_are_refused_with_an_example() {
    jobs(&[], "--gridengine.pe smp=").failed().saying("'$pe_slots'");
    jobs(&[], "--gridengine.pe mpi=0").failed().saying("NAME=RULE");
    jobs(&[], "--gridengine.resource gpu:node").failed().saying("gpu:slot");
}

#[test]
fn no_cut_after_the_queues_name_gives_a_silent_misread() {
    let first = Record { category: "-q gpu.q -l gpu=4,h_rt=1:00:00", ..SERIAL }.line();
    let misread = silent_misreads(&first, &Record { job: 2, ..SERIAL }.line(), |text| {
        jobs_of_text(text.as_bytes(), "")
    });
    // What is left of a bare name only lengthens the next one.
    assert_eq!(misread, Vec::from_iter(1..="gpu.q".len()));
}

#[test]
fn flag_typed_as_a_count_adds_no_gpu_and_too_many_are_refused() {
    assert_eq!(gpu_seconds(Record { category: "-l cuda=1,require_gpu=1", ..SERIAL }, ""), 100);
    assert_eq!(gpu_seconds(Record { category: "-l require_gpu=1", ..SERIAL }, ""), 100);
    jobs(&[Record { category: "-l gpu=1000001", ..SERIAL }], "").failed();
}

#[test]
fn exit_status_may_be_negative() {
    let json = r#"{"job_number":1,"owner":"a","hostname":"h","slots":1,"category":"-l gpu=1","exit_status":-1,"start_time":1700000000000000,"end_time":1700000100000000}"#;
    for line in [format!("{json}\n"), SERIAL.line().replace(":0:0:100:", ":0:-1:100:")] {
        assert_eq!(jobs_of_text(line.as_bytes(), "").ok().column("outcome"), json!(["failed"]));
    }
}

#[test]
fn large_figures_of_usage_are_no_second_record() {
    let line = SERIAL.line().replace(":100:0:0:0:0:0:0:0:", ":100:0:0:0:0:0:0:1234567890:");
    assert_eq!(jobs_of_text(line.as_bytes(), "").ok().column("gpu_seconds"), json!([100]));
}
