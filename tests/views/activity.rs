//! What the steps in saved files and captures prove about the use of GPUs.

use serde_json::json;

use super::support::run_on;
use super::*;

const HEADER: &str = "JobID|User|State|Start|End|NodeList|AllocTRES|TRESUsageInTot\n";
const GPU: &str = "gres/gpu:a100=2,gres/gpu=2";

/// Times are minutes after 2 March 2026, 08:00.
fn time(minute: i64) -> i64 {
    1_772_438_400 + minute * 60
}

fn job(id: &str, [start, end]: [i64; 2], nodes: &str, tres: &str) -> String {
    format!("{id}|ann|COMPLETED|{}|{}|{nodes}|{tres}|\n", time(start), time(end))
}

fn step(id: &str, [start, end]: [i64; 2], nodes: &str, usage: &str) -> String {
    format!("{id}||COMPLETED|{}|{}|{nodes}||{usage}\n", time(start), time(end))
}

fn usage(percent: u64, memory: &str) -> String {
    format!("cpu=00:00:01,energy=0,gres/gpumem={memory},gres/gpuutil={percent},mem=6788K")
}

fn idle() -> String {
    usage(0, "0")
}

/// A job of an hour on one node, whose script has this usage.
fn script(id: u32, tres: &str, usage: &str) -> String {
    job(&id.to_string(), [0, 60], "n1", tres) + &step(&format!("{id}.batch"), [0, 60], "n1", usage)
}

fn of_file(text: &str, args: &[&str]) -> Printed {
    let mut command = exporter();
    command.args(args).args(["--activity", "-"]);
    run_on(command, text.as_bytes())
}

/// The activity and the peak of each run.
fn classes(rows: &[String]) -> Value {
    let printed = of_file(&(HEADER.to_owned() + &rows.concat()), &["jobs", "--format=json"]).ok();
    printed.rows().iter().map(|row| json!([row["activity"], row["peak_gpu_memory_mib"]])).collect()
}

#[test]
fn recorded_jobs_get_the_class_of_what_they_did() {
    let truth: Value =
        serde_json::from_str(&read(in_repository("tests/fixtures/activity/truth.json"))).unwrap();
    for version in ["24.11", "26.05"] {
        // The recording has no times, and its jobs took seconds. Here each lasts an hour.
        let recording = read(in_repository(&format!("tests/fixtures/activity/sacct-{version}.txt")));
        let (header, rows) = recording.split_once('\n').unwrap();
        let rows = rows.lines().map(|row| format!("{row}|{}|{}\n", time(0), time(60)));
        let text =
            format!("{}|Start|End\n{}", header.replace("ElapsedRaw", "Seconds"), String::from_iter(rows));
        let listed = of_file(&text, &["jobs", "--all", "--format=json"]).ok().rows();
        assert_eq!(listed.len(), each(&truth["jobs"]).count());
        for (row, job) in listed.iter().zip(each(&truth["jobs"])) {
            let expected = match job["name"].as_str().unwrap() {
                "no-gpus" => json!(null),
                "short" | "mig" | "autodetect-off" | "no-library" => json!("not_measured"),
                "memory-only" => json!("memory_only"),
                // No sample met the work of the second, and the process of the third had left its task.
                "never" | "between-samples" | "orphan" => json!("no_use_seen"),
                _ => json!("used"),
            };
            assert_eq!(row["activity"], expected, "{job}");
            if expected == "used" {
                assert!(row["peak_gpu_memory_mib"].as_u64() >= job["peak_mib_on_one_gpu"].as_u64(), "{job}");
            }
        }
    }
}

#[test]
fn zero_that_may_be_false_is_not_measured() {
    let unmeasured = json!([["not_measured", null]]);
    assert_eq!(classes(&[script(1, GPU, &idle())]), json!([["no_use_seen", 0]]));
    for rows in [
        script(1, "gres/gpu:1g.10gb=1,gres/gpu=1", &idle()),
        script(1, "gres/shard=2", &idle()),
        script(1, GPU, "cpu=00:00:01,mem=6788K"),
        job("1", [0, 60], "n1", GPU),
        job("1", [0, 9], "n1", GPU) + &step("1.batch", [0, 9], "n1", &idle()),
        script(1, GPU, &idle()) + &step("1.0", [5, 5], "n1", "energy=0"),
        // Step 0 is missing.
        script(1, GPU, &idle()) + &step("1.1", [5, 50], "n1", &idle()),
        // Until June 2024, no Slurm summed up a step's GPUs.
        script(1, GPU, &idle()).replace("|17724", "|17124"),
    ] {
        assert_eq!(classes(std::slice::from_ref(&rows)), unmeasured, "{rows}");
    }
    let empty_extern = step("1.extern", [0, 60], "n1", "energy=0");
    assert_eq!(classes(&[script(1, GPU, &idle()), empty_extern]), json!([["no_use_seen", 0]]));
}

#[test]
fn run_on_several_nodes_is_unused_only_if_each_has_shown_that_it_measures() {
    let wide = [
        job("1", [0, 60], "n[1-2]", GPU),
        step("1.batch", [0, 60], "n1", &idle()),
        step("1.0", [0, 60], "n[1-2]", &idle()),
    ];
    let beside =
        |usage: &str| classes(&[wide.concat(), script(2, GPU, usage).replace("n1", "n2")])[0][0].clone();
    assert_eq!([beside(&idle()), beside("cpu=00:00:01")], ["no_use_seen", "not_measured"]);
}

#[test]
fn peak_is_the_sum_over_steps_that_overlap_in_any_unit() {
    let rows = [
        script(1, GPU, &usage(0, "104857600")),
        step("1.0", [0, 20], "n1", &usage(90, "3000M")),
        step("1.1", [20, 50], "n1", &usage(0, "2.50G")),
        step("1.2", [30, 60], "n1", &usage(0, "1G")),
        script(2, GPU, &usage(0, "512K")),
    ];
    assert_eq!(classes(&rows), json!([["used", 100 + 2560 + 1024], ["memory_only", 1]]));
    let highest_task = HEADER.replace("InTot", "InMax") + &rows.concat();
    let printed = of_file(&highest_task, &["jobs", "--format=csv"]).ok().stdout;
    assert!(
        printed.contains(",hosts,activity,peak_gpu_memory_mib\n") && printed.contains(",n1,used,\n"),
        "{printed}"
    );
}

#[test]
fn each_run_has_its_own_steps_however_the_rows_were_sorted_or_repeated() {
    let mut rows = vec![
        job("7_1", [0, 30], "n1", GPU).replace("COMPLETED", "REQUEUED"),
        step("7_1.batch", [0, 31], "n1", &usage(80, "1G")),
        job("7_1", [40, 90], "n1", GPU),
        step("7_1.batch", [40, 90], "n1", &idle()),
        script(9, GPU, &idle()),
        // A spreadsheet has made a number of `9.0`.
        step("9", [1, 50], "n1", &usage(50, "2G")),
    ];
    let expected = [json!(["used", 1024]), json!(["no_use_seen", 0]), json!(["used", 2048])];
    assert_eq!(classes(&rows), json!(expected));
    let still_running = step("7_1.batch", [40, 0], "n1", "").replace(&time(0).to_string(), "Unknown");
    assert_eq!(classes(&[rows.concat(), HEADER.into(), still_running, rows.concat()]), json!(expected));
    rows.reverse();
    assert_eq!(classes(&rows), json!([expected[2], expected[1], expected[0]]));
}

#[test]
fn run_that_may_reach_beyond_the_window_of_its_file_is_not_called_unused() {
    let idle_for = |id: u32, period| {
        job(&id.to_string(), period, "n1", GPU) + &step(&format!("{id}.batch"), period, "n1", &idle())
    };
    // The second job crosses a midnight, and the other two show that the window began before it and ended after it.
    let [early, overnight, late] =
        [idle_for(1, [0, 60]), idle_for(2, [600, 1200]), idle_for(3, [1300, 1400])];
    assert_eq!(classes(&[early.clone(), overnight.clone(), late.clone()])[1][0], "no_use_seen");
    assert_eq!(classes(&[early, overnight.clone()])[1][0], "not_measured");
    assert_eq!(classes(&[overnight.clone(), late])[0][0], "not_measured");
    of_file(&format!("{HEADER}{overnight}"), &["jobs"]).ok().saying("Save a wider window");

    // A long file may have been cut at any time of day.
    let long = Vec::from_iter((1..1100).map(|id| idle_for(id, [i64::from(id) / 2, i64::from(id) / 2 + 20])));
    let found = classes(&long);
    assert_eq!(
        [&found[0][0], &found[500][0], &found[1098][0]],
        ["not_measured", "no_use_seen", "not_measured"]
    );
    of_file(&(HEADER.to_owned() + &job("1", [0, 60], "n1", GPU)), &["jobs"]).ok().saying("without -X");
}

#[test]
fn report_ranks_users_by_the_time_with_no_use_seen_and_cuts_runs_to_the_period() {
    let of = |user: &str, rows: String| rows.replace("ann", user);
    let text = [
        HEADER.to_owned(),
        script(1, GPU, &usage(90, "1G")),
        script(2, GPU, &usage(0, "1G")),
        of("bo", script(3, GPU, &idle())),
        of("bo", script(4, "gres/gpu:1g.10gb=1,gres/gpu=1", &idle())),
        of("cy", script(5, "gres/gpu=8", &idle())),
    ];
    let csv =
        of_file(&text.concat(), &["report", "--format=csv", &format!("--since=@{}", time(30))]).ok().stdout;
    let expected = [
        "user,used_hours,memory_only_hours,no_use_seen_hours,not_measured_hours",
        "cy,0,0,4,0",
        "bo,0,0,1,0.5",
        "ann,1,1,0,0",
    ];
    assert_eq!(Vec::from_iter(csv.lines().map(|line| line.splitn(3, ',').last().unwrap())), expected);
}

#[test]
fn demo_has_its_idle_user_first_and_adds_up_to_its_bill() {
    let (report, bill) =
        (json(&["report", "--demo", "--activity"]), json(&["report", "--demo", "--by=user"]));
    assert_eq!(report["rows"][0]["user"], "materials2");
    let sum = |report: &Value, fields: &[&str]| -> u64 {
        fields.iter().map(|field| report["totals"][0]["seconds"][field].as_u64().unwrap()).sum()
    };
    assert_eq!(
        sum(&report, &["used", "memory_only", "no_use_seen", "not_measured"]),
        sum(&bill, &["gpu", "mig_instance"])
    );
}

#[test]
fn old_slurm_and_purged_steps_prove_no_idle_run() {
    for (file, setting, other, note) in [
        ("config.txt", "26.05.5", "23.11.4", "only the last GPU"),
        (
            "database-config.txt",
            "PurgeStepAfter         = NONE",
            "PurgeStepAfter = 2 hours",
            "PurgeStepAfter",
        ),
    ] {
        let (_folder, replay) = changed("demo", file, |text| text.replace(setting, other));
        let report = json(&["report", &replay, "--activity", "--until=2026-12-20"]);
        let seconds = &report["totals"][0]["seconds"];
        assert!(
            seconds["no_use_seen"] == 0 && seconds["memory_only"] == 0 && seconds["used"] != 0,
            "{seconds}"
        );
        assert!(report["gaps"].to_string().contains(note), "{}", report["gaps"]);
    }
}

#[test]
fn other_schedulers_and_captures_without_steps_are_not_measured() {
    for capture in ["gridengine/busy", "pbs/busy", "lsf/cluster", "slurm/26.05-typed-tres"] {
        let replay = format!("--replay={}", in_repository("tests/fixtures").join(capture).display());
        // The queue of the LSF fixture has no start times, so that report is printed and fails.
        let report = command(&["report", &replay, "--activity", "--format=json"]).rows().remove(0);
        let seconds = &report["totals"][0]["seconds"];
        assert_eq!([&seconds["used"], &seconds["memory_only"], &seconds["no_use_seen"]], [0; 3], "{capture}");
        assert!(seconds["not_measured"].as_u64() > Some(0), "{capture}");
    }
}

#[test]
fn check_names_the_setting_that_keeps_slurm_from_sampling() {
    assert_eq!(json(&["check", "--demo"])["activity"], json!({"recorded": true, "gaps": []}));
    for (key, value) in [
        ("AccountingStorageTRES", "cpu,gres/gpu:a100"),
        ("AccountingStorageEnforce", "associations,nosteps"),
        ("JobAcctGatherType", "(null)"),
        ("JobAcctGatherType", "jobacct_gather/none"),
        ("JobAcctGatherFrequency", "energy=30,task=0"),
        ("JobAcctGatherParams", "UsePss,DisableGPUAcct"),
        ("SLURM_VERSION", "22.05.8"),
    ] {
        let (_folder, replay) = changed("demo", "config.txt", |text| format!("{key} = {value}\n{text}"));
        let activity = command(&["check", &replay, "--format=json"]).rows()[0]["activity"].clone();
        assert_eq!([&activity["recorded"], &activity["gaps"][0]["detail"]], [&json!(false), &json!(key)]);
    }
    let (_folder, replay) = changed("demo", "steps.txt", |text| {
        text.replace("gres/gpumem=", "cpu=").replace("gres/gpuutil", "mem")
    });
    let text = command(&["check", &replay]).ok().stdout;
    assert!(text.contains("finished jobs: not recorded") && text.contains("AutoDetect=nvml"), "{text}");
}
