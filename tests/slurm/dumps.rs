//! `jobs` on files that were saved from `sacct -P`.

use serde_json::json;

use crate::site::{Site, node};
use crate::support::{Printed, exporter, gzip, run_on, silent_misreads};

const DUMP: &str = "\
JobID|User|Account|State|Start|End|Elapsed|AllocTRES
7|alice|physics|COMPLETED|2026-03-01T10:00:00|2026-03-01T11:00:00|01:00:00|cpu=4,gres/gpu:a100=2,gres/gpu=2,node=1
7.batch||physics|COMPLETED|2026-03-01T10:00:00|2026-03-01T11:00:00|01:00:00|cpu=4,gres/gpu:a100=2,gres/gpu=2,node=1
8_3|bob|chem|FAILED|2026-03-01T10:00:00|2026-03-01T10:00:30|00:00:30|gres/gpu=1,node=1
9|bob|chem|RUNNING|2026-03-01T10:00:00|Unknown|00:00:30|gres/gpu=1,node=1
";

fn jobs(file: impl AsRef<[u8]>) -> Printed {
    let mut command = exporter();
    command.args(["jobs", "--format", "json", "-"]).env("TZ", "CET-1CEST,M3.5.0,M10.5.0/3");
    run_on(command, file.as_ref())
}

#[test]
fn named_scheduler_tells_the_types_that_a_file_lacks() {
    let site = Site::new();
    site.write("nodes.txt", node(&[("Gres", "gpu:2g.20gb:3"), ("GresUsed", "gpu:2g.20gb:0(IDX:N/A)")]));
    let file = "JobID|State|Start|End|NodeList|AllocTRES\n\
        1|COMPLETED|2026-03-01T10:00:00|2026-03-01T11:00:00|n1|gres/gpu=1,node=1\n";
    let mut command = site.live();
    command.args(["jobs", "--format=json", "--scheduler=slurm", "-"]);
    assert_eq!(run_on(command, file.as_ref()).ok().column("mig_slice_seconds"), json!([7200]));
}

#[test]
fn steps_add_nothing_and_times_are_local() {
    let printed = jobs(DUMP).ok().saying("counted as whole GPUs");
    assert_eq!(printed.column("gpu_seconds"), json!([7200, 30]));
    assert_eq!(printed.rows()[0]["start"], "2026-03-01T09:00:00Z");
}

#[test]
fn file_as_people_save_it_reads_the_same() {
    for saved in [
        DUMP.replace('\n', "\r\n"),
        format!("\u{feff}{DUMP}\n\n"),
        DUMP.replace('\n', "|\n"),
        DUMP.trim_end().to_owned(),
        DUMP.replace("JobID|User", "jobid | user").replace("01T", "01 ") + "|||||||\n",
        DUMP.replace('|', ";|;"),
        DUMP.replace('|', "::::"),
        "\0".repeat(5000) + DUMP,
        DUMP.replace('|', "\t").replace("T10:00:00", "T09:00:00Z"),
        DUMP.lines().map(|line| format!("\"{}\"\n", line.replace('|', "\",\""))).collect(),
    ] {
        assert_eq!(jobs(&saved).ok().stdout, jobs(DUMP).stdout, "{saved}");
    }
    assert_eq!(jobs(gzip(DUMP.as_bytes())).ok().stdout, jobs(DUMP).stdout);
}

#[test]
fn elapsed_time_settles_the_repeated_autumn_hour() {
    let row = |start, end, elapsed| {
        format!("1|COMPLETED|2026-10-25T{start}:00|2026-10-25T{end}:00|{elapsed}|gres/gpu:a=1\n")
    };
    let rows = [
        row("02:50", "02:10", 1200),
        row("01:30", "02:30", 3600),
        row("01:30", "02:30", 7200),
        row("02:30", "03:30", 3600),
    ];
    let printed = jobs(format!("JobID|State|Start|End|ElapsedRaw|AllocTRES\n{}", rows.concat())).ok();
    assert_eq!(printed.column("seconds"), json!([1200, 3600, 7200, 3600]));
}

#[test]
fn missing_column_and_bad_line_are_named() {
    jobs("JobID|State|Start|End\n1|COMPLETED|1|2\n").failed().saying("lacks AllocTRES");
    assert_eq!(
        jobs(DUMP.replace("|alice|", "|al|ice|")).failed().saying("-:2: it has 9 fields").rows().len(),
        1
    );
    jobs(DUMP.replace("User", "JobName")).ok().saying("forge rows through the column JobName");
}

const WITH_TEXT: &str = "JobID|WorkDir|Account|State|Start|End|SubmitLine|Elapsed|AllocTRES|Comment\n";

fn with_text(job: u64, [folder, line, comment]: [&str; 3]) -> String {
    let times = "2026-03-01T10:00:00|2026-03-01T11:00:00";
    format!("{job}|{folder}|physics|COMPLETED|{times}|{line}|01:00:00|gres/gpu:a100=2,gres/gpu=2|{comment}\n")
}

#[test]
fn delimiter_or_newline_in_free_text_changes_nothing() {
    let file = |texts| jobs(format!("{WITH_TEXT}{}{}", with_text(1, texts), with_text(2, ["", "", ""])));
    let clean = file(["a", "b", "c"]).ok();
    assert_eq!(clean.column("gpu_seconds"), json!([7200, 7200]));
    for text in ["a|b", "|", "a | b | c", "a\nb", "a\n\nb", "a|b\nc", "\"a"] {
        for texts in [[text, "b", "c"], ["a", text, "c"], ["a", "b", text]] {
            assert_eq!(file(texts).ok().stdout, clean.stdout, "{texts:?}");
        }
    }
}

#[test]
fn no_cut_after_the_id_gives_a_silent_misread() {
    // What is left of a bare id only lengthens the next one.
    let (header, rows) = DUMP.split_at(DUMP.find("7|").unwrap());
    let rows: Vec<_> = rows.split_inclusive('\n').collect();
    assert_eq!(silent_misreads(rows[0], rows[2], |rows| jobs(format!("{header}{rows}"))), [1]);
    let [first, second] = [1, 2].map(|job| with_text(job, ["/home", "sbatch a", "b"]));
    assert_eq!(silent_misreads(&first, &second, |rows| jobs(format!("{WITH_TEXT}{rows}"))), [1]);
}

#[test]
fn file_saved_with_other_options_says_which() {
    jobs(DUMP.split_once('\n').unwrap().1).failed().saying("sacct --noheader");
    jobs(DUMP.replace('\n', "\r")).failed().saying("CR alone");
    jobs("{\n  \"jobs\": [\n  ]\n}\n").failed().saying("sacct --json");
    jobs("JobID      State   Start End  AllocTRES\n-------- ------- ----- --- ----------\n")
        .failed()
        .saying("fixed width");
    jobs(DUMP.replace("2026-03-01T10:00:00", "202603011000")).failed().saying("SLURM_TIME_FORMAT");
    jobs(DUMP.replace("gres/gpu", "gres/dcu")).ok().saying("AccountingStorageTRES").saying("--slurm.gres");
}

fn bill(file: &str, flags: &str) -> Printed {
    let mut command = exporter();
    command.args("report --by=account --format=csv --since=2026-03 --until=2026-05 -".split(' '));
    command.args(flags.split_whitespace());
    run_on(command, file.as_bytes())
}

#[test]
fn running_job_counts_for_its_elapsed_time_or_is_refused() {
    let file = "JobID|Account|State|Start|End|Elapsed|AllocTRES\n1|a|RUNNING|2026-03-01T10:00:00|Unknown|02:00:00|gres/gpu=4\n";
    assert!(
        bill(file, "").failed().saying("still running at 2026-03-01 12:00:00 UTC").stdout.contains(",a,8,")
    );
    assert!(
        bill(&file.replace("gres/gpu", "gres/dcu"), "--slurm.gres=dcu").failed().stdout.contains(",a,8,")
    );
    bill(&file.replace("Elapsed", "Timelimit"), "").failed().saying("add Elapsed");
}

#[test]
fn file_from_another_zone_counts_its_elapsed_time() {
    let file = "JobID|Account|State|Start|End|Elapsed|AllocTRES\n1|a|COMPLETED|2026-03-29T01:30:00|2026-03-29T03:30:00|01:00:00|gres/gpu=8\n";
    assert!(bill(file, "").ok().saying("set TZ").stdout.contains(",a,8,"));
}

#[test]
fn gpus_that_select_linear_has_only_in_the_request_are_billed() {
    let file = "JobID|Account|State|Start|End|AllocTRES|ReqTRES\n1|a|COMPLETED|2026-03-01T10:00:00|2026-03-01T13:00:00|cpu=16,node=1|cpu=1,gres/gpu=2\n";
    assert!(bill(file, "").ok().stdout.contains(",a,6,"));
}
