//! Runs that several rows or files of `sacct` show, and rows that contradict themselves.
//! `tests/live/test_saved_sacct.py` has the random histories.

use serde_json::{Value, json};

use crate::support::{Printed, exporter, run, run_on};

const HEADER: &str =
    "JobID|User|Account|State|Submit|Eligible|Start|End|Elapsed|NodeList|AllocTRES|ReqTRES\n";
const TRES: &str = "billing=8,cpu=8,gres/gpu:a100=2,gres/gpu=2,node=1";
const HOUR: u64 = 3600;

/// A file of rows such as `7 COMPLETED 03-01T00 03-01T01 03-01T03 02:00:00`: id, state, submit, start, end and
/// Elapsed, with `-` for a time that has not come. Each run has two GPUs.
fn file(rows: &[&str]) -> String {
    let row = |row: &&str| {
        let [id, state, submit, start, end, elapsed] = Vec::from_iter(row.split(' ')).try_into().unwrap();
        let (nodes, held) = if start == "-" { ("None assigned", "") } else { ("n1", TRES) };
        let [submit, start, end] = [submit, start, end].map(|time| match time.len() {
            1 => "Unknown".to_owned(),
            8 => format!("2026-{time}:00:00"),
            _ => time.to_owned(),
        });
        format!(
            "{id}|alice|physics|{state}|{submit}|{submit}|{start}|{end}|{elapsed}|{nodes}|{held}|{TRES}\n"
        )
    };
    HEADER.to_owned() + &String::from_iter(rows.iter().map(row))
}

fn raw(rows: &[&str]) -> String {
    file(rows).replace("JobID", "JobIDRaw")
}

/// Runs the command on the files in both orders, which must not matter.
fn on_files(command: &str, files: &[String]) -> Printed {
    let folder = tempfile::tempdir().unwrap();
    let mut paths = Vec::from_iter((0..files.len()).map(|number| folder.path().join(number.to_string())));
    paths.iter().zip(files).for_each(|(path, text)| std::fs::write(path, text).unwrap());
    let read = |paths: &[_]| run(exporter().args(command.split(' ')).arg("--format=json").args(paths));
    let forward = read(&paths);
    paths.reverse();
    assert_eq!(forward.stdout, read(&paths).stdout);
    forward
}

const BILL: &str = "report --by=account --since=2026-03 --until=2026-05";
const WAITS: &str = "report --waits --since=2026-03 --until=2026-05";

fn total(printed: &Printed) -> Value {
    printed.rows()[0]["totals"][0].clone()
}

fn gpu_hours(printed: Printed) -> u64 {
    total(&printed)["seconds"]["gpu"].as_u64().unwrap() / HOUR
}

/// Asserts that the report failed, and that a gap and a note both have these words and a remedy.
#[track_caller]
fn doubting(printed: Printed, words: &str) -> Printed {
    let report = printed.rows().remove(0);
    let gap = report["gaps"].as_array().unwrap().iter().find(|gap| gap["effect"].to_string().contains(words));
    let gap = gap.unwrap_or_else(|| panic!("{words:?} is not in {}", report["gaps"]));
    let note = format!("{} {}", gap["effect"].as_str().unwrap(), gap["remedy"].as_str().unwrap());
    assert!(report["notes"].as_array().unwrap().contains(&note.into()), "{report}");
    printed.failed()
}

#[test]
fn parts_that_truncation_has_cut_are_one_run_with_one_wait() {
    let march = file(&["7 COMPLETED 03-29T23 03-30T00 04-01T00 2-00:00:00"]);
    let so_far = file(&["7 RUNNING 03-29T23 03-30T00 03-31T00 1-00:00:00"]);
    let april = file(&["7 COMPLETED 03-29T23 04-01T00 04-01T12 12:00:00"]);
    let moment = file(&["7 RUNNING 03-29T23 03-31T00 03-31T00 00:00:00"]);
    for files in
        [vec![march.clone(), april.clone(), moment], vec![so_far, april.clone()], vec![march + &april]]
    {
        assert_eq!(gpu_hours(on_files(BILL, &files).ok()), 2 * 60);
        let waits = total(&on_files(WAITS, &files).ok());
        assert_eq!([&waits["jobs"], &waits["wait_seconds"]["max"]], [1, HOUR]);
        assert_eq!(on_files("jobs", &files).ok().column("seconds"), json!([60 * HOUR]));
    }
}

#[test]
fn start_that_truncation_has_cut_is_no_wait() {
    let april = [file(&["7 COMPLETED 03-20T00 04-01T00 04-01T12 12:00:00"])];
    assert_eq!(total(&doubting(on_files(WAITS, &april), "sacct -T"))["wait_seconds"]["max"], Value::Null);
    doubting(on_files("report --waits --since=2026-03-21 --until=2026-03-22", &april), "sacct -T");
    assert_eq!(gpu_hours(on_files(BILL, &april).ok()), 24);
    on_files("report --capacity=2 --since=2026-04 --until=2026-05", &april).ok();
}

#[test]
fn months_before_the_files_are_not_idle() {
    let march = [file(&["7 COMPLETED 03-02T00 03-02T00 03-02T10 10:00:00"])];
    let states = total(&on_files("report --capacity=2 --since=2026-02 --until=2026-04", &march).ok());
    let seconds = [&states["seconds"]["unknown"], &states["seconds"]["idle"]];
    assert_eq!(seconds, [2 * 28 * 24 * HOUR, 2 * (31 * 24 - 10) * HOUR]);
}

#[test]
fn jobs_that_start_together_keep_their_waits() {
    let rows = [
        "7 COMPLETED 03-02T08 03-02T10 03-02T11 01:00:00",
        "8 COMPLETED 03-02T09 03-02T10 03-02T11 01:00:00",
    ];
    assert_eq!(total(&on_files(WAITS, &[file(&rows)]).ok())["wait_seconds"]["max"], 2 * HOUR);
}

#[test]
fn bill_that_reaches_past_a_run_that_goes_on_is_a_lower_bound() {
    let other = "8 COMPLETED 03-30T00 03-30T00 04-01T00 2-00:00:00";
    for row in
        ["7 RUNNING 03-31T00 03-31T00 - 1-00:00:00", "7 COMPLETED 03-31T00 03-31T00 04-01T00 1-00:00:00"]
    {
        let march = [file(&[row, other])];
        assert_eq!(gpu_hours(doubting(on_files(BILL, &march), "still running at 2026-04-01 00:00")), 144);
        assert_eq!(gpu_hours(on_files("report --by=user --until=2026-04", &march).ok()), 144);
        assert_eq!(gpu_hours(on_files("report --by=user", &march).ok()), 144);
    }
}

#[test]
fn run_that_was_cancelled_while_suspended_ends_where_slurm_says() {
    let suspended = file(&["7 SUSPENDED 03-01T00 03-01T00 03-01T09 01:00:00"]);
    let cancelled = file(&["7 CANCELLED 03-01T00 03-01T00 03-01T01 01:00:00"]);
    assert_eq!(gpu_hours(on_files(BILL, &[suspended, cancelled]).ok()), 2);
}

#[test]
fn run_goes_on_after_a_resize_in_the_second_of_its_submission() {
    let resized = file(&["7 RESIZING 03-01T00 03-01T00 03-01T00 00:00:00"]);
    doubting(on_files(BILL, std::slice::from_ref(&resized)), "still running at 2026-03-01 00:00");
    let ended = file(&["7 COMPLETED 03-01T00 03-01T00 03-01T05 05:00:00"]).replace("cpu=8", "cpu=4");
    assert_eq!(gpu_hours(on_files(BILL, &[resized, ended]).ok()), 10);
}

#[test]
fn job_that_starts_after_a_truncated_window_was_waiting() {
    let march = file(&["7 COMPLETED 03-31T00 04-02T00 04-01T00 00:00:00"]);
    let alone = on_files("report --waits --since=2026-03 --until=2026-04", std::slice::from_ref(&march)).ok();
    assert_eq!([&total(&alone)["jobs"], &total(&alone)["still_waiting"]], [0, 1]);
    doubting(on_files(BILL, std::slice::from_ref(&march)), "later time is missing");
    let april = file(&["7 COMPLETED 03-31T00 04-02T00 04-02T01 01:00:00"]);
    assert_eq!(total(&on_files(WAITS, &[march, april]).ok())["wait_seconds"]["max"], 48 * HOUR);
}

#[test]
fn waiting_rows_give_way_to_what_later_files_show() {
    let march = file(&["3_[1-4] PENDING 03-31T23 - - 00:00:00", "4 PENDING 03-31T23 - - 00:00:00"]);
    let march = march.replacen("|2026-03-31T23:00:00|Unknown", "|2026-04-10T00:00:00|Unknown", 2).replacen(
        "2026-04-10T00",
        "2026-03-31T23",
        1,
    );
    let cancelled = file(&["4 CANCELLED 03-31T23 - 04-02T00 00:00:00"]);
    let ran = |id: &str| format!("{id} COMPLETED 03-31T23 04-01T01 04-01T02 01:00:00");
    for (april, still_waiting) in [
        (file(&[&ran("3_1"), &ran("3_2"), &ran("3_3"), &ran("3_4")]), 0),
        (file(&[&ran("3_1"), "3_[1-3] PENDING 03-31T23 - - 00:00:00"]), 2),
        (file(&[&ran("3_1"), "3_[2-3] CANCELLED 03-31T23 - 04-01T03 00:00:00"]), 0),
        (raw(&[&ran("11"), &ran("12"), &ran("13"), &ran("3")]), 0),
        (raw(&[&ran("11"), "3 PENDING 03-31T23 - - 00:00:00"]), 3),
    ] {
        let april = format!("{april}{}", &cancelled[HEADER.len()..]);
        assert_eq!(
            total(&on_files(WAITS, &[march.clone(), april.clone()]).ok())["still_waiting"],
            still_waiting,
            "{april}"
        );
    }
    let may = file(&["9 COMPLETED 04-20T00 04-20T00 04-20T01 01:00:00"]);
    doubting(on_files(WAITS, &[march, may]), "the later files do not have them");
}

#[test]
fn cancelled_tasks_are_not_those_that_a_raw_id_shows_later() {
    let named = file(&["3_[1-2] CANCELLED 03-01T00 - 03-01T06 00:00:00"]);
    let of_another_array = raw(&["9 COMPLETED 03-01T00 04-02T10 04-02T11 01:00:00"]);
    let command = "report --waits --since=2026-03-01 --until=2026-03-02";
    // Four GPUs for six hours, and two all day.
    assert_eq!(total(&on_files(command, &[named, of_another_array]).ok())["mean_waiting"]["gpu"], 3.0);
}

#[test]
fn task_counts_once_under_either_id() {
    let [one, two] =
        ["COMPLETED 03-31T00 03-31T00 04-02T00 2-00:00:00", "RUNNING 03-31T00 03-31T00 - 1-00:00:00"];
    let named = file(&[&format!("10_1 {two}"), &format!("10_2 {two}")]);
    let by_raw_id = raw(&[&format!("10 {one}"), &format!("13 {one}")]);
    let printed =
        on_files("report --by=job --since=2026-03 --until=2026-05", &[named.clone(), by_raw_id]).ok();
    let rows = printed.rows().remove(0)["rows"].as_array().unwrap().clone();
    assert_eq!(
        json!(Vec::from_iter(rows.iter().map(|row| [&row["job"], &row["seconds"]["gpu"]]))),
        json!([["10_1", 96 * HOUR], ["10_2", 96 * HOUR]])
    );

    let components = file(&[&format!("20+0 {one}"), &format!("20+1 {one}"), &format!("21 {one}")]);
    let by_raw_id = raw(&[&format!("20 {one}"), &format!("22 {one}"), &format!("21 {one}")]);
    assert_eq!(gpu_hours(on_files(BILL, &[components, by_raw_id]).ok()), 3 * 96);

    let on_another_node = raw(&[&format!("13 {one}")]).replace("|n1|", "|n2|");
    doubting(on_files(BILL, &[named, on_another_node]), "may be counted twice");
}

#[test]
fn clusters_keep_their_jobs_apart_and_are_named() {
    let in_cluster = |name: &str| {
        let text = file(&["8 COMPLETED 03-01T00 03-01T00 03-01T01 01:00:00"]);
        format!("Cluster|{}", text.replace("\n8|", &format!("\n{name}|8|")))
    };
    let files = [in_cluster("alpha"), in_cluster("beta"), in_cluster("beta")];
    let report = on_files("report --by=job", &files).ok().rows().remove(0);
    assert_eq!(
        [&report["cluster"], &report["rows"][0]["job"], &report["rows"][1]["job"]],
        ["alpha,beta", "8@alpha", "8@beta"]
    );
    assert_eq!(report["totals"][0]["seconds"]["gpu"], 4 * HOUR);
    let both = [files.concat()];
    let one = on_files("report --by=job --slurm.cluster=beta", &both).ok().rows().remove(0);
    assert_eq!([&one["cluster"], &one["rows"][0]["job"]], ["beta", "8"]);
    on_files("report --by=job --slurm.cluster=gamma", &both).failed().saying("no row of the cluster");
}

#[test]
fn copy_from_another_time_zone_is_not_billed_twice_in_silence() {
    let files = [
        "7 COMPLETED 03-01T00 03-01T00 03-01T01 01:00:00",
        "7 COMPLETED 03-01T05 03-01T05 03-01T06 01:00:00",
    ];
    doubting(on_files(BILL, &files.map(|row| file(&[row]))), "may be counted twice");
}

#[test]
fn times_that_contradict_each_other_count_for_elapsed_and_fail() {
    for end in ["2106-02-07T06:28:14", "9999-01-01T00:00:00", "02-28T00", "2026-03-01T00:10:00"] {
        let files = [file(&[&format!("7 COMPLETED 03-01T00 03-01T00 {end} 01:00:00")])];
        let printed = doubting(on_files("report --by=day,user", &files), "1 run, with 2.00 GPU-hours");
        assert_eq!(printed.rows()[0]["until"], "2026-03-01T01:00:00Z");
        assert_eq!(
            on_files("jobs", &files).failed().saying("contradict").column("gpu_seconds"),
            json!([null])
        );
        on_files("report --by=user --since=2026-04 --until=2026-05", &files).ok();
    }
    let cancelled = [file(&["7 CANCELLED 03-01T00 - 9999-01-01T00:00:00 00:00:00"])];
    doubting(on_files(WAITS, &cancelled), "an end in the future");
}

#[test]
fn backfill_says_what_is_a_guess() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = exporter();
    command.args(["backfill", "--until=2026-04", "-", "--output"]).arg(folder.path());
    let rows = file(&["7 COMPLETED 03-01T00 03-01T00 02-28T00 01:00:00"]);
    run_on(command, rows.as_bytes()).failed().saying("2.00 GPU-hours");
}

#[test]
fn elapsed_gives_the_seconds_that_times_have_lost() {
    let exact = file(&["7 COMPLETED 2026-03-02T09:59:10 2026-03-02T10:00:50 2026-03-02T10:01:05 00:00:15"]);
    let lost = exact.replace(":10|", "|").replace(":50|", "|").replace(":05|", "|");
    let zeroed = exact.replace(":10|", ":00|").replace(":50|", ":00|").replace(":05|", ":00|");
    for files in [vec![lost.clone()], vec![zeroed], vec![lost.clone(), exact]] {
        assert_eq!(total(&on_files(BILL, &files).ok())["seconds"]["gpu"], 30);
    }
    doubting(on_files(WAITS, std::slice::from_ref(&lost)), "no seconds");
    doubting(
        on_files(
            BILL,
            &[lost
                .replace("2026-03-02T10:00|", "2026-04-30T23:59|")
                .replace("2026-03-02T10:01", "2026-05-01T00:00")],
        ),
        "wrong period",
    );
    doubting(on_files(BILL, &[lost.replace("Elapsed", "Timelimit")]), "no seconds");
}

#[test]
fn list_of_tasks_that_was_cut_short_counts_as_far_as_it_goes() {
    let files = [file(&["6_[3,6-16,105-10...] PENDING 03-31T23 - - 00:00:00"])];
    assert_eq!(total(&doubting(on_files(WAITS, &files), "list of an array"))["still_waiting"], 12);
}

#[test]
fn step_that_a_spreadsheet_has_made_a_number_is_no_job() {
    let job = file(&["9 COMPLETED 03-02T00 03-02T00 03-02T10 10:00:00"]);
    let step = "||physics|COMPLETED|2026-03-02T00:00:01||2026-03-02T00:00:01|2026-03-02T10:00:00|9:59:59|n1|cpu=8,gres/gpu=2|\n";
    for id in ["9", "9,0", "9.0"] {
        assert_eq!(gpu_hours(on_files(BILL, &[format!("{job}{id}{step}")]).ok()), 20);
    }
    on_files("jobs", &[job.replace("\n9|", "\n9.0|")]).failed().saying("only steps");
}

#[test]
fn commas_as_the_delimiter_change_nothing() {
    let rows = ["7 COMPLETED 03-01T00 03-01T01 03-01T02 01:00:00", "8_[1,3-4] PENDING 03-01T00 - - 00:00:00"];
    let clean = file(&rows).replace("|n1|", "|a[1,3],b2|").replace("|Account|", "|Partition|");
    let clean = clean.replace("physics|PENDING", "gpu,short|PENDING");
    for ending in ["\n", ",\n"] {
        let commas = [clean.replace('|', ",").replace('\n', ending)];
        for command in ["jobs", WAITS] {
            assert_eq!(
                on_files(command, &commas).ok().stdout,
                on_files(command, std::slice::from_ref(&clean)).stdout
            );
        }
    }
}
