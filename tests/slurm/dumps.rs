//! `jobs` on files that were saved from `sacct -P`.

use serde_json::json;

use crate::support::{Printed, exporter, gzip, run_on};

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
