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
