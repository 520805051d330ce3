//! What `report` says when Slurm has lost or hidden runs, and whose runs it takes.

use std::process::Command;

use serde_json::{Value, json};

use crate::site::Site;
use crate::support::{Printed, read, run};

const HOUR: u64 = 3600;

fn report(mut exporter: Command, args: &[&str]) -> Printed {
    run(exporter.env("TZ", "UTC").args(["report", "--format=json"]).args(args))
}

fn configure_database(site: &Site, key: &str, value: &str) {
    let old = read(site.path("database-config.txt"));
    site.write(
        "database-config.txt",
        old.replace("SlurmDBD configuration:\n", &format!("SlurmDBD configuration:\n{key} = {value}\n")),
    );
}

/// Recorded on 25 December 2026, with one node of four GPUs, of which a run held two for an hour on the 24th.
fn site_with_one_run() -> Site {
    let site = Site::new().with_fixed_clock();
    site.write("nodes.txt", crate::site::node(&[])).set_jobs(&[]);
    let times = [
        ("submit", "1798070400"),
        ("eligible", "1798070400"),
        ("start", "1798070400"),
        ("end", "1798074000"),
    ];
    site.set_runs(&[&[&times[..], &[("hosts", "n1")]].concat()]);
    site
}

fn seconds(printed: &Printed) -> Value {
    printed.rows()[0]["rows"][0]["seconds"].clone()
}

#[test]
fn time_before_the_purge_horizon_is_unknown() {
    let site = site_with_one_run();
    configure_database(&site, "PurgeJobAfter", "2 days");
    let across = report(site.replay(), &["--since=2026-12-20", "--until=2026-12-25"]).ok();
    let figures = ["capacity", "allocated", "idle", "unknown"]
        .map(|state| seconds(&across)[state].as_u64().unwrap() / HOUR);
    assert_eq!(figures, [4 * 5 * 24, 2, 4 * 2 * 24 - 2, 4 * 3 * 24]);
    assert_eq!(across.rows()[0]["known_since"], "2026-12-23T00:00:00Z");
    assert!(
        across.stdout.contains("before 2026-12-23 00:00 UTC")
            && across.stdout.contains("PurgeJobAfter=2 days")
    );

    let before = seconds(&report(site.replay(), &["--since=2026-12-20", "--until=2026-12-21"]).ok());
    assert_eq!(
        json!([before["allocated"], before["idle"], before["unknown"]]),
        json!([null, null, 4 * 24 * HOUR])
    );
    let bill = report(site.replay(), &["--by=account", "--since=2026-12-20", "--until=2026-12-21"]).failed();
    assert_eq!(
        bill.saying("incomplete before 2026-12-23").rows()[0]["totals"][0]["seconds"]["gpu"],
        Value::Null
    );
    run(site.replay().args(["jobs", "--since=2026-12-01"])).failed().saying("PurgeJobAfter");
    assert_eq!(
        report(site.replay(), &["--by=account", "--since=2026-12-23"]).ok().rows()[0]["known_since"],
        Value::Null
    );
}

#[test]
fn time_of_purged_events_is_neither_idle_nor_down() {
    let site = site_with_one_run();
    let mut manifest: Value = serde_json::from_str(&read(site.path("capture.json"))).unwrap();
    manifest["answers"]["events"] = json!({"status": 0, "stderr": ""});
    site.write("capture.json", manifest.to_string())
        .write("events.txt", "|1798100000|Unknown|0|gres/gpu:a100=4,gres/gpu=4|n1\n");
    configure_database(&site, "PurgeEventAfter", "0 days*");
    let day = seconds(&report(site.replay(), &["--since=2026-12-24", "--until=2026-12-25"]).ok());
    assert_eq!(
        json!([day["allocated"], day["unavailable"], day["idle"], day["unknown"]]),
        json!([2 * HOUR, null, null, 94 * HOUR])
    );
}

#[test]
fn cluster_that_records_no_jobs_has_no_idle_time_and_no_counters() {
    let site = site_with_one_run();
    site.configure("AccountingStorageEnforce", "associations,nojobs,nosteps").set_runs(&[]);
    let week = report(site.live(), &[]).ok();
    assert_eq!(json!([seconds(&week)["allocated"], seconds(&week)["idle"]]), json!([null, null]));
    report(site.live(), &["--by=user"]).failed().saying("nojobs");
    assert!(!run(site.live().arg("metrics")).saying("nojobs").is_up("accounting"));
}

#[test]
fn account_matches_in_any_case_with_those_below_it_and_a_misspelt_one_is_named() {
    let site = site_with_one_run();
    site.write(
        "account-parents.txt",
        "root|\nscience|root\nnatural|science\nphysics|natural\nphysics|\narts|root\n",
    );
    let bill =
        |flag| report(site.live(), &["--by=account", "--since=2026-12-24", "--until=2026-12-25", flag]);
    for flag in ["--account=Physics", "--account=SCIENCE", "--user=Alice"] {
        assert_eq!(seconds(&bill(flag).ok())["gpu"], 2 * HOUR, "{flag}");
    }
    assert!(bill("--account=arts").ok().stdout.contains(r#"No run has the account \"arts\""#));
    assert!(bill("--user=alicia").ok().stdout.contains(r#"No run has the user \"alicia\""#));
    bill("--account=phisics").failed().saying(r#"the scheduler has no account "phisics""#);
    let jobs = ["jobs", "--format=json", "--since=2026-12-24", "--until=2026-12-25", "--account=Science"];
    assert_eq!(run(site.live().args(jobs)).ok().column("gpu_seconds"), json!([2 * HOUR]));
}

/// The recording was made by a user who is no operator.
fn private_site(what: &str) -> Site {
    let site = site_with_one_run();
    let mut manifest: Value = serde_json::from_str(&read(site.path("capture.json"))).unwrap();
    for (query, answer) in [("identity", "uid=1000(alice) gid=1000(alice)\n"), ("admin-level", "None\n")] {
        manifest["answers"][query] = json!({"status": 0, "stderr": ""});
        site.write(&format!("{query}.txt"), answer);
    }
    site.write("capture.json", manifest.to_string()).configure("PrivateData", what);
    configure_database(&site, "PrivateData", what);
    site
}

/// 22.05 shows a user the accounts above their own, with root.
#[test]
fn tree_of_accounts_is_not_taken_as_whole_where_users_are_private() {
    for (private, is_whole) in [("usage", true), ("users", false)] {
        let site = private_site("events");
        configure_database(&site, "PrivateData", private);
        site.write("account-parents.txt", "root|\nscience|root\nphysics|science\nphysics|\n");
        let bill = report(site.replay(), &["--by=department", "--since=2026-12-24", "--until=2026-12-25"]);
        assert_eq!(bill.stdout.contains("hides the tree"), !is_whole, "{}", bill.stdout);
        assert_eq!(bill.rows()[0]["rows"][0]["department"], json!(is_whole.then_some("science")));
    }
}

#[test]
fn users_see_their_own_jobs_under_private_data_and_no_idle_time() {
    let site = private_site("jobs");
    let day = ["--since=2026-12-24", "--until=2026-12-25"];
    let bill = report(site.replay(), &[&day[..], &["--by=user"]].concat()).ok();
    for flags in [&["--by=account"][..], &["--by=user", "--price=a100=1"], &["--by=user", "--user=bob"]] {
        report(site.replay(), &[&day[..], flags].concat()).failed().saying("Only your own jobs");
    }
    assert!(seconds(&bill)["gpu"] == 2 * HOUR && bill.stdout.contains("Only your own jobs"));
    report(site.replay(), &[&day[..], &["--by=account", "--user=alice"]].concat()).ok();
    assert_eq!(seconds(&report(site.replay(), &day).ok())["idle"], Value::Null);
    run(site.replay().args(["jobs", "--running"])).ok().saying("Only your own jobs");
    assert!(!site.metrics().is_up("accounting") && !site.metrics().is_up("jobs"));
}

#[test]
fn hidden_list_of_accounts_is_named_and_bills_nobody_as_unknown() {
    let site = private_site("accounts");
    site.configure("AccountingStorageEnforce", "none");
    assert!(!site.metrics().saying("PrivateData=accounts").is_up("accounting"));
}

/// Midnight on 24 December 2026, and then each hour.
fn hour(hour: i64) -> String {
    (1_798_070_400 + hour * 3600).to_string()
}

/// `nodes` has each node's GRES today. A run is a node, an hour, and the GPUs that it held for that hour, of no
/// recorded type. An event is a node or nothing, its hours, its GPUs, and the cluster's nodes.
fn site_with_history(
    nodes: &[(&str, &str)],
    runs: &[(&str, i64, u64)],
    events: &[(&str, [i64; 2], &str, &str)],
) -> Site {
    let site = Site::new().with_fixed_clock();
    let node = |&(name, gres)| crate::site::node(&[("NodeName", name), ("Gres", gres), ("GresUsed", "")]);
    site.write("nodes.txt", String::from_iter(nodes.iter().map(node))).set_jobs(&[]);
    let texts = Vec::from_iter(runs.iter().zip(1..).map(|(&(host, start, gpus), id): (_, u64)| {
        [id.to_string(), hour(start), hour(start + 1), host.into(), format!("gres/gpu={gpus},node=1")]
    }));
    let fields = Vec::from_iter(texts.iter().map(|[id, start, end, host, tres]| {
        let times = [("submit", start), ("eligible", start), ("start", start), ("end", end)];
        let others = [("id", id), ("raw-id", id), ("hosts", host), ("tres", tres), ("requested", tres)];
        Vec::from_iter(times.into_iter().chain(others).map(|(key, value)| (key, value.as_str())))
    }));
    site.set_runs(&Vec::from_iter(fields.iter().map(Vec::as_slice)));
    let event = |&(node, [start, end], gpus, members): &(&str, [i64; 2], &str, &str)| {
        let (state, tres) = (if node.is_empty() { 0 } else { 514 }, gpus.replace("gpu", "gres/gpu"));
        format!("{node}|{}|{}|{state}|{tres}|{members}\n", hour(start), hour(end))
    };
    site.write("events.txt", String::from_iter(events.iter().map(event)));
    site
}

/// The type that each run is billed under, and whether the bill is said to be exact.
fn billed_types(site: &Site) -> (Value, bool) {
    let bill = report(site.replay(), &["--by=job,type"]);
    let rows = bill.rows()[0]["rows"].as_array().unwrap().clone();
    let types = Value::from_iter(rows.iter().map(|row| row["gpu_type"].clone()));
    assert_eq!(
        run(site.replay().args(["jobs", "--format=json", "--since=2026-12-24"])).rows().len(),
        rows.len()
    );
    (types, bill.succeeded)
}

/// By type, the hours of capacity, allocated, unavailable and idle in the first ten hours.
fn early_states(site: &Site) -> Value {
    let states = report(site.replay(), &["--since=2026-12-24", "--until=2026-12-24 10:00"]);
    let row = |row: &Value| {
        let hours = ["capacity", "allocated", "unavailable", "idle"]
            .map(|state| row["seconds"][state].as_u64().map(|seconds| seconds / HOUR));
        (row["gpu_type"].as_str().unwrap().to_owned(), json!(hours))
    };
    states.rows()[0]["rows"].as_array().unwrap().iter().map(row).collect()
}

const RUNS_AROUND_A_SWAP: &[(&str, i64, u64)] = &[("n1", 1, 1), ("n2", 1, 2), ("n2", 20, 2)];

#[test]
fn node_whose_events_show_other_gpus_gives_its_type_only_to_later_runs() {
    let events =
        [("", [0, 12], "gpu=8", "n[1-2]"), ("n2", [8, 12], "gpu=4", ""), ("", [12, 99], "gpu=6", "n[1-2]")];
    let site = site_with_history(&[("n1", "gpu:l40s:4"), ("n2", "gpu:h200:2")], RUNS_AROUND_A_SWAP, &events);
    assert_eq!(billed_types(&site), (json!(["l40s", "unknown", "h200"]), false));
    assert_eq!(early_states(&site), json!({"l40s": [40, 1, 0, 39], "unknown": [40, 2, 8, 30]}));
    let later = report(site.replay(), &["--by=type", "--since=2026-12-24 13:00"]).ok();
    assert!(later.stdout.contains("taken from today's nodes") && later.stdout.contains("2.00 GPU-hours"));
}

#[test]
fn type_that_was_recorded_at_the_time_is_not_that_of_a_gpu_without_one() {
    let events = [("", [0, 12], "gpu:h200=0,gpu=8", "n[1-2]"), ("", [12, 99], "gpu:h200=4,gpu=8", "n[1-2]")];
    let nodes = [("n1", "gpu:l40s:4"), ("n2", "gpu:h200:4")];
    let site = site_with_history(&nodes, &RUNS_AROUND_A_SWAP[..2], &events);
    assert_eq!(billed_types(&site), (json!(["l40s", "unknown"]), false));
    assert_eq!(early_states(&site), json!({"l40s": [40, 1, 0, 39], "unknown": [40, 2, 0, 38]}));

    let mixed = [("n1", "gpu:a100:2,gpu:v100:2")];
    let site = site_with_history(&mixed, &[("n1", 1, 1)], &[("", [0, 99], "gpu:a100=2,gpu=4", "n1")]);
    assert_eq!(billed_types(&site), (json!(["v100"]), true));
}

#[test]
fn change_that_only_the_cluster_counted_is_laid_to_the_nodes_that_can_have_made_it() {
    let events = [("", [0, 12], "gpu=8", "n[1-2]"), ("", [12, 99], "gpu=12", "n[1-2]")];
    let site = site_with_history(&[("n1", "gpu:l40s:4"), ("n2", "gpu:h200:8")], RUNS_AROUND_A_SWAP, &events);
    assert_eq!(billed_types(&site), (json!(["l40s", "unknown", "h200"]), false));
    assert_eq!(early_states(&site), json!({"l40s": [40, 1, 0, 39], "unknown": [40, 2, 0, 38]}));
}

#[test]
fn node_that_left_and_came_back_may_be_another_machine() {
    let events =
        [("", [0, 12], "gpu=8", "n[1-2]"), ("", [12, 14], "gpu=4", "n1"), ("", [14, 99], "gpu=8", "n[1-2]")];
    let site = site_with_history(&[("n1", "gpu:l40s:4"), ("n2", "gpu:h200:4")], RUNS_AROUND_A_SWAP, &events);
    assert_eq!(billed_types(&site), (json!(["l40s", "unknown", "h200"]), false));
    assert_eq!(early_states(&site), json!({"l40s": [40, 1, 0, 39], "unknown": [40, 2, 0, 38]}));
}

#[test]
fn new_nodes_outages_and_newly_recorded_types_change_no_older_run() {
    let events = [
        ("", [0, 12], "gpu=8", "n[1-2]"),
        ("n2", [8, 9], "gpu=4", ""),
        ("", [12, 22], "gpu=16", "n[1-3]"),
        ("", [22, 99], "gpu:l40s=8,gpu=16", "n[1-3]"),
        ("n2", [23, 24], "gpu:l40s=4,gpu=4", ""),
    ];
    let nodes = [("n1", "gpu:l40s:4"), ("n2", "gpu:l40s:4"), ("n3", "gpu:h200:8")];
    let site = site_with_history(&nodes, RUNS_AROUND_A_SWAP, &events);
    assert_eq!(billed_types(&site), (json!(["l40s", "l40s", "l40s"]), true));
    assert_eq!(early_states(&site), json!({"l40s": [80, 3, 4, 73]}));
}

#[test]
fn events_are_asked_for_once_and_only_if_a_run_lacks_its_type() {
    let site = site_with_history(&[("n1", "gpu:a100:4")], &[("n1", 1, 1), ("n1", 2, 1)], &[]);
    // The usual stand-in has no events.
    let answer_events = "s/^sacctmgr:.config)/sacctmgr:*event*) query=events ;;\\n&/";
    run(Command::new("sed").args(["-i", answer_events]).arg(site.path("sacctmgr"))).ok();
    let day = ["--by=type", "--since=2026-12-24", "--until=2026-12-25"];
    report(site.live(), &day).ok();
    assert_eq!(site.asked("events").len(), 1);
    site.write("runs.txt", read(site.path("runs.txt")).replace("gres/gpu=1", "gres/gpu:a100=1,gres/gpu=1"));
    assert_eq!(seconds(&report(site.live(), &day).ok())["gpu"], 2 * HOUR);
    assert_eq!(site.asked("events").len(), 1);
}

#[test]
fn cards_beside_mig_instances_are_not_idle_while_a_run_of_unknown_size_may_hold_them() {
    let nodes = [("n1", "gpu:a100:2,gpu:1g.10gb:7"), ("n2", "gpu:v100:2")];
    let site = site_with_history(&nodes, &[("n1", 1, 2)], &[("", [0, 99], "gpu=11", "n[1-2]")]);
    let expected = json!({
        "1g.10gb": [70, null, 0, null], "a100": [20, null, 0, null], "unknown": [null, 2, null, null], "v100": [20, 0, 0, 20]
    });
    assert_eq!(early_states(&site), expected);
    let total = |args: &[&str]| report(site.replay(), args).rows()[0]["totals"][0].clone();
    assert_eq!(total(&[])["percent"]["idle"], Value::Null);
    for report in ["--by=user", "--waits"] {
        let seconds = &total(&[report])["seconds"];
        assert_eq!(json!([seconds["gpu"], seconds["unknown_size"]]), json!([null, 2 * HOUR]));
    }

    let output = site.path("history");
    let period = ["--since=2026-12-24", "--until=2026-12-24 04:00", "--label=job=gpus", "--label=instance=a"];
    run(site.replay().arg("backfill").args(period).arg("--output").arg(&output));
    let history = String::from_iter(output.read_dir().unwrap().map(|file| read(file.unwrap().path())));
    let idle_cards = |hour: String| {
        let is_it = |line: &&str| {
            line.starts_with(r#"hpc_gpu_history_devices{gpu_type="a100""#) && line.contains(r#"state="idle""#)
        };
        history
            .lines()
            .filter(is_it)
            .find_map(|line| line.strip_suffix(&format!(" {hour}"))?.rsplit(' ').next())
    };
    assert_eq!([hour(1), hour(2)].map(idle_cards), [None, Some("2")]);
}
