use serde_json::json;

use super::support::{gzip, run_on};
use super::*;

const HOUR: u64 = 3600;

/// The first job crosses the end of March, and the second waits for it beside an idle GPU.
const SACCT: &str = "\
JobID|User|Account|Partition|QOS|State|Submit|Eligible|Start|End|NodeList|AllocTRES
1|ann|physics|gpu|normal|COMPLETED|2026-03-31T20:00:00|2026-03-31T20:00:00|2026-03-31T20:00:00|2026-04-01T01:00:07|n1|billing=5,gres/gpu:a100=3,gres/gpu=3,node=1
2|bo|chem|gpu|high|COMPLETED|2026-03-31T21:00:00|2026-03-31T23:00:00|2026-04-01T01:00:07|2026-04-01T02:00:07|n1|billing=8,gres/gpu:a100=4,gres/gpu=4,node=1
";

fn of_file(bytes: &[u8], zone: &str, args: &[&str]) -> Printed {
    let mut command = exporter();
    command.env("TZ", zone).args(args).arg("-");
    run_on(command, bytes)
}

fn report(args: &[&str]) -> Value {
    of_file(SACCT.as_bytes(), "UTC", &[&["report", "--format=json"], args].concat()).ok().rows().remove(0)
}

#[test]
fn job_across_a_months_end_is_split_and_adds_up_to_its_record() {
    let part = |since, until| {
        report(&["--by=user", "--user=ann", "--since", since, "--until", until])["rows"][0]["seconds"].clone()
    };
    let (march, april) = (part("2026-03", "2026-04"), part("2026-04", "2026-05"));
    assert_eq!(
        [&march["gpu"], &april["gpu"], &march["billing"]],
        [3 * 4 * HOUR, 3 * (HOUR + 7), 5 * 4 * HOUR]
    );
    let jobs = of_file(SACCT.as_bytes(), "UTC", &["jobs", "--format=json"]).ok();
    assert_eq!(
        jobs.column("gpu_seconds")[0],
        march["gpu"].as_u64().unwrap() + april["gpu"].as_u64().unwrap()
    );
}

#[test]
fn month_is_local_and_knows_summer_time() {
    let args = ["report", "--format=json", "--capacity=a100=1", "--since=2026-10", "--until=2026-11"];
    let october = of_file(SACCT.as_bytes(), "CET-1CEST,M3.5.0,M10.5.0/3", &args).ok().rows().remove(0);
    assert_eq!(october["since"], "2026-09-30T22:00:00Z");
    assert_eq!(october["rows"][0]["hours"]["capacity"], 31.0 * 24.0 + 1.0);
}

#[test]
fn file_is_reported_whole_against_the_declared_capacity() {
    let whole = report(&["--capacity=A100=4"]);
    assert_eq!(
        [&whole["since"], &whole["until"], &whole["capacity_basis"]],
        ["2026-03-31T20:00:00Z", "2026-04-01T02:00:07Z", "declared"]
    );
    let expected = json!({
        "capacity": 4 * (6 * HOUR + 7), "allocated": 3 * (5 * HOUR + 7) + 4 * HOUR,
        "unavailable": null, "powered_down": null, "idle_wanted": 2 * HOUR + 7, "idle": 3 * HOUR,
    });
    assert_eq!(whole["rows"][0]["seconds"], expected);
}

#[test]
fn file_alone_gives_only_allocated_and_says_what_to_add() {
    let alone = report(&[]);
    let seconds = &alone["rows"][0]["seconds"];
    assert_eq!(
        [&seconds["allocated"], &seconds["capacity"], &seconds["idle"]],
        [&json!(19 * HOUR + 21), &json!(null), &json!(null)]
    );
    assert!(alone["notes"].to_string().contains("--capacity"));
}

#[test]
fn csv_has_a_row_for_each_group_however_the_file_was_saved() {
    let expected = "\
since,until,qos,account,gpu_hours,mig_slice_hours,unknown_size_hours,shard_hours,mps_hours,billing_hours,mig_instance_hours
2026-03-31T20:00:00Z,2026-04-01T02:00:07Z,high,chem,4,0,0,0,0,8,0
2026-03-31T20:00:00Z,2026-04-01T02:00:07Z,normal,physics,15.005833,0,0,0,0,25.009722,0
";
    let from_windows = format!("\u{feff}{}", SACCT.replace('\n', "\r\n"));
    for bytes in [SACCT.as_bytes(), from_windows.as_bytes(), &gzip(SACCT.as_bytes())] {
        assert_eq!(
            of_file(bytes, "UTC", &["report", "--by=QOS,account,qos", "--format=csv"]).ok().stdout,
            expected
        );
    }
}

#[test]
fn bad_line_leaves_the_rest_and_fails_the_run() {
    let printed = of_file(format!("{SACCT}3|cut off\n").as_bytes(), "UTC", &["report", "--by=account"]);
    assert!(printed.failed().saying("incomplete").stdout.contains("physics"));
}

#[test]
fn period_that_cannot_be_is_refused_and_one_that_is_not_over_is_cut() {
    command(&["report", LAB, "--since=tomorrow"]).failed().saying("give an earlier date");
    command(&["report", LAB, "--since=2026-04", "--until=2026-03"]).failed().saying("is not before");
    of_file(b"", "UTC", &["report"]).failed().saying("no job ran or waited");
    let cut = json(&["report", LAB, "--until=2999-01-01"]);
    assert_eq!(cut["until"], json(&["report", LAB])["until"]);
    assert!(cut["notes"].to_string().contains("not over"));
}

#[test]
fn states_of_the_lab_add_up_and_agree_with_the_bill() {
    let states = json(&["report", LAB]);
    assert_eq!(states["capacity_basis"], "events");
    let gpus = &states["totals"][0]["seconds"];
    let parts = ["allocated", "unavailable", "powered_down", "idle_wanted", "idle"]
        .map(|state| gpus[state].as_u64().unwrap());
    assert!(!parts.contains(&0) && gpus["capacity"] == parts.iter().sum::<u64>(), "{gpus}");
    // Two runs are on a node with two MIG profiles that Slurm does not record.
    let bill = command(&["report", LAB, "--by=partition", "--format=json"]).failed();
    let billed = &bill.rows()[0]["totals"][0]["seconds"];
    let unsized_row = each(&states["rows"]).find(|row| row["unit"] == "unknown_size").unwrap();
    assert_eq!(
        [&billed["gpu"], &billed["unknown_size"]],
        [&gpus["allocated"], &unsized_row["seconds"]["allocated"]]
    );
    assert_eq!(states["totals"][1]["seconds"]["allocated"], Value::Null);
}

#[test]
fn what_slurm_hides_is_named() {
    let (_folder, replay) = lab_where_it_fails("past-reservations");
    let partly = json(&["report", &replay]);
    assert!(
        partly["capacity_basis"] == "events"
            && partly["notes"].to_string().contains("down time may be missing")
    );
    let (_folder, replay) = lab_where_it_fails("runs");
    assert_eq!(command(&["report", &replay]).failed().saying("sacct failed").stdout, "");
}

#[test]
fn running_and_waiting_jobs_of_lsf_come_from_the_queue() {
    let (_folder, replay) = changed("tests/fixtures/lsf/cluster", "bjobs.txt", |text| {
        let mut answer: Value = serde_json::from_str(&text).unwrap();
        for job in answer["RECORDS"].as_array_mut().unwrap() {
            job["SUBMIT_TIME"] = "Jun 15 16:30".into();
            job["START_TIME"] = if job["STAT"] == "PEND" { "" } else { "Jun 15 16:30" }.into();
        }
        answer.to_string()
    });
    let report = json(&["report", &replay, "--since=2025-06-15 16:00"]);
    let h100 = each(&report["rows"]).find(|row| row["gpu_type"] == "NVIDIAH10080GBHBM3").unwrap();
    // For the last half hour, jobs hold 6 of the 10, and more than the other 4 are waited for.
    assert_eq!(["allocated", "idle_wanted", "idle"].map(|state| &h100["hours"][state]), [3.0, 2.0, 5.0]);

    let (_folder, replay) =
        changed("tests/fixtures/lsf/cluster", "bjobs.txt", |text| text.replace("START_TIME", "OTHER"));
    command(&["report", &replay]).failed().saying("start times");
}

#[test]
fn run_that_several_files_list_counts_once_in_its_last_state() {
    let (header, rows) = SACCT.split_once('\n').unwrap();
    let header = header.replace("|End|", "|End|Elapsed|");
    let finished = rows.replace("|n1|", "||n1|");
    let running = "1|ann|physics|gpu|normal|RUNNING|2026-03-31T20:00:00|2026-03-31T20:00:00|2026-03-31T20:00:00|Unknown|04:00:00|n1|gres/gpu:a100=3,gres/gpu=3\n";
    let waiting =
        "2|bo|chem|gpu|high|PENDING|2026-03-31T21:00:00|2026-03-31T23:00:00|Unknown|Unknown|00:00:00||\n";
    let march = format!("{running}{waiting}");
    let folder = tempfile::tempdir().unwrap();
    for (files, dropped) in [
        (&[&march, &finished][..], 2),
        (&[&finished, &march], 2),
        (&[&finished, &march, &march, &finished], 6),
    ] {
        let paths: Vec<_> = (0..files.len()).map(|number| folder.path().join(number.to_string())).collect();
        paths
            .iter()
            .zip(files)
            .for_each(|(path, rows)| fs::write(path, format!("{header}\n{rows}")).unwrap());
        let printed = |args: &[&str]| {
            run(exporter().env("TZ", "UTC").args(args).arg("--format=json").args(&paths)).ok()
        };
        let bill = printed(&["report", "--by=qos"]).saying(&format!("dropped {dropped} record"));
        assert_eq!(bill.rows()[0]["totals"][0]["seconds"]["gpu"], 3 * (5 * HOUR + 7) + 4 * HOUR);
        assert_eq!(printed(&["jobs"]).column("job_id"), json!(["1", "2"]));
    }
}

#[test]
fn file_without_the_column_that_is_asked_about_is_refused() {
    for (column, flag) in [("Account", "--account=physics"), ("User", "--user=ann")] {
        let file = SACCT.replacen(column, "Group", 1);
        of_file(file.as_bytes(), "UTC", &["report", "--by=qos", flag])
            .failed()
            .saying(&format!("column {column}"));
    }
}

#[test]
fn control_characters_reach_no_csv() {
    let file = SACCT.replace("physics", "a\x1b[2J\x07b");
    for command in [&["jobs"][..], &["report", "--by=account"]] {
        let csv = of_file(file.as_bytes(), "UTC", &[command, &["--format=csv"]].concat()).ok().stdout;
        assert!(csv.contains(r"a\u{1b}[2J\u{7}b") && !csv.contains(['\x1b', '\x07']), "{csv}");
    }
}
