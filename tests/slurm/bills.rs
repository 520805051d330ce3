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
    bill("--account=phisics").failed().saying(r#"Slurm has no account "phisics""#);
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

#[test]
fn users_see_their_own_jobs_under_private_data_and_no_idle_time() {
    let site = private_site("jobs");
    let day = ["--since=2026-12-24", "--until=2026-12-25"];
    let bill = report(site.replay(), &[&day[..], &["--by=user"]].concat()).ok();
    assert!(seconds(&bill)["gpu"] == 2 * HOUR && bill.stdout.contains("Only your own jobs"));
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
