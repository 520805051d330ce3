//! How far back the log and its archives reach, and what `report` says of the time before.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::record::{Record, START, job};
use crate::site::Site;
use crate::support::Printed;

const DAY: u64 = 86_400;

/// Each file has one run of 100 seconds on each of its days, and was last written when the last of them ended.
fn site_with(files: &[(&str, &[u64])]) -> Site {
    let site = Site::new();
    site.records("bjobs", &[]);
    for (suffix, days) in files {
        let path = site.log().with_file_name(format!("lsb.acct{suffix}"));
        let line = |day: &u64| Record { start: START + day * DAY, ..job(day + 1) }.line();
        fs::write(&path, days.iter().map(line).collect::<String>()).unwrap();
        let written = Duration::from_secs(START + days.last().unwrap_or(&0) * DAY + 100);
        File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH + written).unwrap();
    }
    site
}

/// From the start of the run of day `since` to that of day 10.
fn report(site: &Site, since: u64, flag: &str) -> Printed {
    let [since, until] = [since, 10].map(|day| format!("@{}", START + day * DAY));
    site.run(&["report", "--format=json", "--since", &since, "--until", &until, flag])
}

/// The unknown and the idle seconds of one GPU, whether jobs waited or not.
fn unknown_and_idle(site: &Site, since: u64) -> [u64; 2] {
    let report: Value = serde_json::from_str(&report(site, since, "--capacity=1").ok().stdout).unwrap();
    let seconds = |state: &str| report["totals"][0]["seconds"][state].as_u64().unwrap_or(0);
    [seconds("unknown"), seconds("idle") + seconds("idle_wanted")]
}

#[test]
fn time_before_a_log_without_archives_is_unknown_and_fails_no_bill() {
    let site = site_with(&[("", &[4, 6])]);
    assert_eq!(unknown_and_idle(&site, 0), [4 * DAY, 6 * DAY - 200]);
    assert!(report(&site, 0, "--by=account").ok().stdout.contains("reach no further back"));
    assert!(!report(&site, 5, "--by=account").ok().stdout.contains("reach no further back"));
}

#[test]
fn time_before_an_empty_log_was_written_is_unknown() {
    assert_eq!(unknown_and_idle(&site_with(&[("", &[])]), 0), [100, 10 * DAY - 100]);
}

#[test]
fn archive_from_before_the_period_shows_that_the_log_reaches_back() {
    let site = site_with(&[(".1", &[0]), ("", &[6])]);
    assert_eq!(unknown_and_idle(&site, 3), [0, 7 * DAY - 100]);
}

#[test]
fn missing_archive_makes_earlier_time_unknown_and_fails_the_bill() {
    for (older, newer, missing) in [(".3", ".1", 2), (".3", ".2", 1), (".7", ".9", 8)] {
        let site = site_with(&[(older, &[0]), (newer, &[4]), ("", &[6])]);
        let day = if missing == 1 { 6 } else { 4 };
        assert_eq!(unknown_and_idle(&site, 3)[1], (10 - day) * DAY - if day == 4 { 200 } else { 100 });
        report(&site, 3, "--by=account").failed().saying(&format!("lsb.acct.{missing} is missing"));
        report(&site, 7, "--by=account").ok();
    }
}

#[test]
fn dates_and_overlapping_archives_are_no_sign_of_a_missing_one() {
    for (older, newer, days) in
        [(".2023", ".2025", [0, 1]), (".01", ".04", [0, 1]), (".7", ".8", [0, 1]), (".3", ".1", [0, 4])]
    {
        report(&site_with(&[(older, &days), (newer, &[4]), ("", &[6])]), 0, "--by=account").ok();
    }
}

#[test]
fn archive_in_a_foreign_format_fails_the_bills_of_its_time() {
    for suffix in [".1.lz4", ".1.Z", ".1.zip", ".1.7z", "-20250619.tar.gz"] {
        let site = site_with(&[(suffix, &[4]), ("", &[6])]);
        report(&site, 0, "--by=account").failed().saying(&format!("{suffix}: this format cannot be read"));
        report(&site, 6, "--by=account").ok();
    }
}
