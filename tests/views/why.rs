use super::*;

/// Job 413130 waits for one l40s, and is planned on gpu-l06 for the next day. Another job lacks the CPUs for two.
#[test]
fn job_whose_planned_node_has_room_is_unknown_to_every_command() {
    let (_folder, replay) = changed("demo", "jobs.txt", |text| {
        let smaller =
            |line: &str| if line.starts_with("413130~") { line.replace("64G", "8G") } else { line.into() };
        text.lines().map(|line| smaller(line) + "\n").collect()
    });
    assert_eq!(json(&["why", "413130", &replay])["cause"], "unknown");
    let listed = command(&["jobs", "--pending", "--format=json", &replay]).ok().rows();
    assert_eq!(listed.iter().find(|job| job["job_id"] == "413130").unwrap()["cause"], "unknown");
    let mut causes =
        command(&["metrics", &replay]).ok().by("cause", "idle_wanted_cause_devices", &[("gpu_type", "l40s")]);
    causes.retain(|_, count| *count > 0);
    assert_eq!(Vec::from_iter(causes), [("cpus".to_owned(), 2), ("unknown".to_owned(), 1)]);
}

/// Slurm gave task 1 of array 413123 the id 413124.
#[test]
fn running_task_is_found_by_its_raw_id() {
    let (by_task, by_raw_id) = (json(&["why", "413123_1", "--demo"]), json(&["why", "413124", "--demo"]));
    assert_eq!((&by_raw_id["state"], &by_raw_id["start"]), (&"running".into(), &by_task["start"]));
    assert_eq!(by_raw_id["hosts"], by_task["hosts"]);
}

/// Job 413109 of the account `language` became eligible 76,192 s before the recording. Job 413108 is held.
#[test]
fn waiting_jobs_have_their_account_and_the_time_since_they_became_eligible() {
    let list = |format: &str| command(&["jobs", "--pending", "--demo", "--format", format]).ok();
    let rows = list("json").rows();
    assert_eq!([&rows[0]["waited_seconds"], &rows[1]["waited_seconds"]], [&Value::Null, &76_192.into()]);
    let csv = list("csv").stdout;
    let ends = Vec::from_iter(csv.lines().take(3).map(|line| line.rsplit(',').next().unwrap()));
    assert_eq!(ends, ["waited_seconds", "", "76192"]);
    let table = list("table").stdout;
    let rows = Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    let cell = |heading| rows[2][rows[0].iter().position(|&found| found == heading).unwrap()];
    assert_eq!(["JOB", "ACCOUNT", "WAITED"].map(cell), ["413109", "language", "21h9m"]);
}

/// The demo with more runs in its accounting. Each is a job, a user, a state, and the hours from its end to the
/// recording at 04:35:58.
fn with_runs(runs: &[(u64, &str, &str, u64)]) -> (TempDir, String) {
    changed("demo", "runs.txt", |text| {
        let lines = runs.iter().map(|(job, user, state, hours)| {
            let end = 1_798_518_958 - hours * 3600;
            let (start, tres) = (end - 60, "cpu=8,gres/gpu=1,node=1");
            format!(
                "1~{job}~{job}~{user}~robotics~viz~normal~~{state}~None~{start}~{start}~{start}~{end}~gpu-l06~{tres}~{tres}~\n"
            )
        });
        text + &lines.collect::<String>()
    })
}

#[test]
fn job_that_waits_again_is_said_to_be_preempted_only_if_its_last_run_was() {
    let preempted = |runs: &[_]| json(&["why", "413130", &with_runs(runs).1])["preempted"].clone();
    let run = (413_130, "robotics1", "PREEMPTED", 2);
    assert_eq!(preempted(&[run]), "2026-12-29T02:35:58Z");
    assert_eq!(preempted(&[run, (413_130, "robotics1", "NODE_FAIL", 1)]), Value::Null);
    assert_eq!(preempted(&[(413_130, "vision1", "PREEMPTED", 2)]), Value::Null);
    let text = command(&["why", "413130", &with_runs(&[run]).1]).ok().stdout;
    assert!(text.contains("Job 413130 was preempted at 02:35, and was requeued."), "{text}");
}

#[test]
fn job_that_has_left_the_queue_is_said_to_be_preempted_only_if_that_ended_it() {
    let why = |runs: &[_]| command(&["why", "7", &with_runs(runs).1]).failed();
    let run = (7, "robotics1", "PREEMPTED", 2);
    why(&[run]).saying("job 7 was preempted at 02:35");
    why(&[run, (7, "robotics1", "COMPLETED", 1)]).saying("no GPU job 7 waits or runs");
}

#[test]
fn accounting_that_cannot_be_read_does_not_fail_the_answer() {
    let (_folder, replay) = changed("demo", "runs.txt", |_| "garbage".to_owned());
    let answer = json(&["why", "413130", &replay]);
    assert_eq!((&answer["state"], &answer["preempted"]), (&"pending".into(), &Value::Null));
}

/// The demo was recorded on Tuesday, 29 December.
#[test]
fn weekday_comes_with_its_date() {
    assert!(command(&["why", "413130", "--demo"]).ok().stdout.contains("Wed 30 Dec 00:33"));
}
