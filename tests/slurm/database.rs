//! What `report` makes of a database whose records are wrong, or purged by their submission.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::site::{Fields, Site, node};
use crate::support::{Printed, read, run};

/// The stand-ins' usual run is submitted at 1700000000, and holds two GPUs from 1700000100 to 1700000200.
const PERIOD: [&str; 2] = ["--since=@1700000000", "--until=@1700001000"];
const RUNNING: Fields<'static> =
    &[("state", "RUNNING"), ("start", "1700000100"), ("hosts", "a100-1"), ("tres", "gres/gpu=2")];

fn bill(site: &Site, period: &[&str]) -> Printed {
    run(site.live().args(["report", "--by=account", "--format=json"]).args(period))
}

fn gpu_seconds(bill: &Printed) -> Value {
    bill.rows()[0]["totals"][0]["seconds"]["gpu"].clone()
}

fn gap_details(report: &Printed, kind: &str) -> Vec<Value> {
    let gaps = report.rows()[0]["gaps"].as_array().unwrap().clone();
    gaps.into_iter().filter(|gap| gap["gap"] == kind).map(|gap| gap["detail"].clone()).collect()
}

#[test]
fn end_before_the_start_fails_the_bill() {
    let site = Site::new();
    site.set_jobs(&[]).set_runs(&[&[], &[("raw-id", "2"), ("end", "1700000050")]]);
    let bill = bill(&site, &PERIOD).failed();
    assert_eq!(gap_details(&bill, "records"), ["times"]);
}

#[test]
fn record_without_an_end_fails_the_bill_only_if_the_controller_does_not_run_it() {
    let site = Site::new();
    site.set_runs(&[&[("state", "RUNNING"), ("end", "Unknown")]]);
    // The end of a job that is just over may not have reached the database.
    for state in ["RUNNING", "COMPLETED"] {
        site.set_jobs(&[&[RUNNING, &[("state", state)]].concat()]);
        assert_eq!(gpu_seconds(&bill(&site, &PERIOD).ok()), 2 * 900);
    }
    let requeued: Fields<'_> = &[("submit", "1700000500")];
    for jobs in [&[][..], &[requeued]] {
        site.set_jobs(jobs);
        assert_eq!(gap_details(&bill(&site, &PERIOD).failed(), "records"), ["runaway"]);
    }
}

#[test]
fn job_that_was_resized_twice_in_a_second_is_billed_while_it_runs() {
    let site = Site::new();
    let second =
        [("state", "RESIZING"), ("submit", "1700000200"), ("start", "1700000200"), ("tres", "gres/gpu=1")];
    site.set_jobs(&[RUNNING]).set_runs(&[&[("state", "RESIZING")], &second]);
    assert_eq!(gpu_seconds(&bill(&site, &PERIOD).ok()), 2 * 100 + 800);
    // By its end, the record is not in a later period.
    site.write("runs.sh", "case $* in *--jobs=1*) ;; *) exit 0 ;; esac");
    assert_eq!(gpu_seconds(&bill(&site, &["--since=@1700000300", PERIOD[1]]).ok()), 700);
}

#[test]
fn resized_job_whose_runs_share_a_record_after_a_requeue_fails_the_bill() {
    let site = Site::of("22.05-typed-tres");
    let resized = [("submit", "1700000100"), ("state", "REQUEUED")];
    site.set_runs(&[&resized])
        .set_jobs(&[&[RUNNING, &[("submit", "1700000200"), ("start", "1700000400")]].concat()]);
    let running = bill(&site, &PERIOD).failed();
    assert_eq!(
        (gpu_seconds(&running), gap_details(&running, "records")),
        (json!(2 * 700), vec![json!("resized")])
    );

    site.set_runs(&[&[resized[0], ("end", "1700000900"), ("tres", "gres/gpu=4,node=2")]]).set_jobs(&[]);
    assert_eq!(gap_details(&bill(&site, &PERIOD).failed(), "records"), ["resized"]);
}

/// A site that purges after 200 days, and the time `days` after its purge date.
fn purging_site(release: &str, max_time: &str) -> (Site, impl Fn(i64) -> i64 + use<>) {
    let site = Site::of(&format!("{release}-typed-tres"));
    let settings = read(site.path("database-config.txt"));
    site.write("database-config.txt", settings.replace("= NONE", "= 200 days"));
    let partitions =
        read(site.path("partitions.txt")).replace("MaxTime=UNLIMITED", &format!("MaxTime={max_time}"));
    site.write("partitions.txt", partitions).write("nodes.txt", node(&[])).set_jobs(&[]).set_runs(&[]);
    let today = Timestamp::now().as_second() / 86400;
    (site, move |days| (today - 200 + days) * 86400)
}

#[test]
fn bill_fails_as_long_as_a_job_that_was_purged_by_its_submission_can_have_run() {
    // A week of waiting is allowed for, and 30 days of running where there is no limit.
    for (release, max_time, stay, known_after) in [
        ("24.11", "UNLIMITED", 3, 0),
        ("22.05", "UNLIMITED", 3, 37),
        ("22.05", "2-00:00:00", 3, 9),
        ("22.05", "2-00:00:00", 50, 50),
        ("22.05", "365-00:00:00", 3, 200),
    ] {
        let (site, day) = purging_site(release, max_time);
        let [submit, start, end] = [day(1), day(stay), day(1 + stay)].map(|second| second.to_string());
        site.set_runs(&[&[("submit", &submit), ("start", &start), ("end", &end), ("hosts", "n1")]]);
        let hour_from = |second: i64| {
            bill(&site, &[&format!("--since=@{second}"), &format!("--until=@{}", second + 3600)])
        };
        let before = hour_from(day(known_after) - 3600).failed().saying("PurgeJobAfter=200 days");
        assert_eq!(before.stdout.contains("however late it ran"), release == "22.05");
        // A day later, in case midnight has just passed.
        if known_after < 200 {
            hour_from(day(known_after + 1)).ok();
        }
    }
}

#[test]
fn purged_events_and_reservations_are_gaps_that_reach_further_on_22_05() {
    for (release, known_after) in [("22.05", 90), ("26.05", 0)] {
        let (site, day) = purging_site(release, "UNLIMITED");
        let mut manifest: Value = serde_json::from_str(&read(site.path("capture.json"))).unwrap();
        manifest["clock"] = json!(Timestamp::from_second(day(200)).unwrap());
        site.write("capture.json", manifest.to_string());
        let check = run(site.replay().args(["check", "--format=json"]));
        assert_eq!(gap_details(&check, "purge"), ["jobs", "events", "reservations"]);
        let horizon = Timestamp::from_second(day(known_after)).unwrap();
        for state in ["down", "maintenance"] {
            assert!(
                check.stdout.contains(&format!("idle from {state} before {horizon}")),
                "{}",
                check.stdout
            );
        }
    }
}
