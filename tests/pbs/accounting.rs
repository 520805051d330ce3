//! Accounting logs that are read whole.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::record::{JOB, Job, START};
use crate::recording::{Recording, fixture};
use crate::support::{Printed, exporter, gzip, run, run_on, silent_misreads};

const DAY: u64 = 86_400;

pub fn jobs(log: &str) -> Printed {
    let mut command = exporter();
    command.args(["jobs", "--format=json", "-"]);
    run_on(command, log.as_bytes())
}

fn seconds(log: &[String]) -> Value {
    jobs(&log.concat()).ok().column("gpu_seconds")
}

#[test]
fn suspension_counts_only_where_the_job_keeps_its_gpus() {
    for (released, expected) in [
        ("", json!([100, 600])),
        (" resources_released=(gpu01:ncpus=1:ngpus=1)", json!([100, 600])),
        (" resources_released=(gpu01:ncpus=1)", json!([1000])),
    ] {
        let suspended = JOB.line('z', START + 100, &format!("resources_used.walltime=00:01:40{released}"));
        let log =
            [JOB.begin(), suspended, JOB.line('r', START + 400, ""), JOB.finish('E', START + 1000, 0, 700)];
        assert_eq!(seconds(&log), expected, "{released}");
    }
    let never_resumed =
        [JOB.begin(), JOB.line('z', START + 100, ""), JOB.finish('E', START + 1000, 271, 100)];
    assert_eq!(seconds(&never_resumed), json!([100]));
}

#[test]
fn changes_are_timed_in_the_servers_zone_whatever_it_is() {
    for offset in [-7 * 3600, 0, 5 * 3600 + 2700, 14 * 3600] {
        let job = Job { hosts: 3, offset, ..JOB };
        assert_eq!(
            seconds(&[job.begin(), job.release(START + 100, 1), job.end(START + 500)]),
            json!([300, 400])
        );
    }
}

#[test]
fn change_of_summer_time_is_followed_or_else_is_a_doubt() {
    let (winter, summer) = (Job { hosts: 2, ..JOB }, Job { hosts: 2, offset: 3600, ..JOB });
    let other = Job { id: 2, start: START + 4000, hosts: 1, ..summer };
    let (release, end) = (summer.release(START + 5000, 1), summer.end(START + 9000));
    assert_eq!(
        seconds(&[winter.begin(), other.begin(), release.clone(), end.clone()]),
        json!([10_000, 4000])
    );
    let unsure = jobs(&[winter.begin(), release, end].concat()).saying("summer time");
    assert_eq!(unsure.column("gpu_seconds")[0], Value::Null);
}

#[test]
fn run_whose_earlier_records_were_not_read_is_exact_only_if_it_was_undisturbed() {
    let job = Job { hosts: 2, ..JOB };
    assert_eq!(seconds(&[job.finish('E', START + 1000, 0, 990)]), json!([2000]));
    for log in [job.finish('E', START + 1000, 0, 300), job.release(START + 10, 1) + &job.end(START + 1000)] {
        assert_eq!(jobs(&log).saying("logs that were not read").column("gpu_seconds"), json!([null]));
    }
}

#[test]
fn rerun_waits_from_when_it_was_requeued_and_ends_once() {
    let again = Job { start: START + 160, ..JOB };
    let first_etime = |text: String| text.replace(&format!("time={}", again.start), &format!("time={START}"));
    let log = [
        JOB.begin(),
        JOB.finish('R', START + 100, -11, 100),
        first_etime(again.begin()),
        first_etime(again.end(START + 200)),
    ];
    assert_eq!(
        jobs(&log.concat()).ok().column("eligible"),
        json!(["2026-03-02T00:00:00Z", "2026-03-02T00:01:40Z"])
    );
    assert_eq!(
        seconds(&[JOB.begin(), JOB.finish('R', START + 100, -11, 100), JOB.end(START + 101)]),
        json!([100])
    );
}

#[test]
fn exit_status_gives_the_outcome() {
    for (kind, status, outcome) in [
        ('E', 1, "failed"),
        ('E', 271, "cancelled"),
        ('E', -27, "out_of_memory"),
        ('E', -29, "timeout"),
        ('E', -14, "node_failure"),
        ('R', -3, "requeued"),
        ('R', 0, "node_failure"),
    ] {
        assert_eq!(jobs(&JOB.finish(kind, START + 9, status, 9)).column("outcome"), json!([outcome]));
    }
    let deleted = JOB.begin()
        + &JOB.line('D', START + 8, "requestor=alice@pbs01")
        + &JOB.finish('E', START + 9, 143, 9);
    assert_eq!(jobs(&deleted).column("outcome"), json!(["cancelled"]));
}

/// Three runs, of which the second has this account.
fn with_account(account: &str) -> Printed {
    let names = format!("account=\"{account}\" project=vision");
    let all =
        [JOB, Job { id: 2, start: START + 1, names: &names, ..JOB }, Job { id: 3, start: START + 2, ..JOB }];
    let log = all.iter().map(Job::begin).chain(all.iter().map(|job| job.end(job.start + 10)));
    jobs(&String::from_iter(log))
}

#[test]
fn account_cannot_change_its_run_or_add_one() {
    assert_eq!(jobs(&fixture("traps/newline.accounting")).ok().column("gpu_seconds"), json!([2]));
    let forged = Job { id: 99, start: START + 1, hosts: 8, ..JOB };
    let whole_run = forged.begin() + &forged.end(START + 9);
    for account in [
        "a b;c Resource_List.ngpus=99 \"x\" project=other queue=free end=1".to_owned(),
        "one\ntwo\n\n# three\nfour".to_owned(),
        format!("x\n{whole_run}"),
        format!("x\"\n{whole_run}y"),
        format!("x\n{}", Job { id: 2, ..JOB }.line('z', START + 2, "")),
        format!("x\n{}", forged.line('E', START + 9, "user=bob")),
    ] {
        let printed = with_account(&account).ok();
        let found = ["job_id", "gpu_seconds", "account"].map(|field| printed.column(field));
        assert_eq!(
            found,
            [json!(["1", "2", "3"]), json!([10, 10, 10]), json!(["vision", "vision", "vision"])],
            "{account}"
        );
    }
}

#[test]
fn account_that_hides_where_its_record_ends_is_named_and_bills_nobody_else() {
    let forged = Job { id: 99, start: START + 1, hosts: 8, ..JOB };
    let other_head = forged.line('E', START + 9, "user=bob group=lab account=\"y");
    let own_tail = JOB.end(START + 1).split_once("lab ").unwrap().1.to_owned();
    for account in [
        format!("x\"\n{}", other_head.trim_end()),
        format!("x\" {own_tail}{}{}", forged.end(START + 9), other_head.trim_end()),
        format!("x\" {}", own_tail.trim_end()),
    ] {
        let printed = with_account(&account).failed().saying("not counted");
        assert_eq!(printed.column("job_id"), json!(["1", "3"]), "{account}");
    }
}

#[test]
fn record_that_a_full_disk_cut_off_is_never_misread() {
    let second = Job { id: 2, names: "project=speech", hosts: 2, ..JOB };
    assert_eq!(silent_misreads(&JOB.end(START + 5), &second.end(START + 9), jobs), [0; 0]);
}

#[test]
fn daily_files_are_read_as_one_log_and_a_missing_day_is_named() {
    let (long, short) = (Job { hosts: 2, ..JOB }, Job { id: 2, start: START + DAY + 200, ..JOB });
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("20260302.gz"), gzip(long.begin().as_bytes())).unwrap();
    fs::write(path("20260303"), long.release(START + DAY + 100, 1) + &short.begin()).unwrap();
    fs::write(path("20260304"), short.end(START + 2 * DAY) + &long.end(START + 2 * DAY + 50)).unwrap();
    let bill = |names: &[&str]| {
        run(exporter()
            .args(["report", "--by=job", "--format=json"])
            .args(names.iter().map(|name| path(name))))
    };
    let total = json!(2 * (DAY + 100) + (DAY - 50) + (DAY - 200));
    for names in [
        &[""][..],
        &["20260304", "20260302.gz", "20260303"],
        &["", "20260303", "20260304"],
        &["", "20260304"],
    ] {
        assert_eq!(bill(names).ok().rows()[0]["totals"][0]["seconds"]["gpu"], total, "{names:?}");
    }
    bill(&["20260302.gz", "20260304"]).failed().saying("a day whose log was not read");
}

#[test]
fn file_takes_its_types_from_the_nodes_only_if_the_scheduler_is_named() {
    let busy = Recording::busy();
    let path = busy.0.path().join("log");
    fs::write(
        &path,
        JOB.end(START + 5).replace("session=", "Resource_List.select=1:ngpus=1:gpu_type=cc80 session="),
    )
    .unwrap();
    for (flags, gpu_type) in [(&[][..], "cc80"), (&["--scheduler=pbs"], "a100")] {
        let printed = run(busy.live().args(["jobs", "--format=json"]).args(flags).arg(&path)).ok();
        assert_eq!(printed.rows()[0]["gpus"][0]["gpu_type"], gpu_type);
    }
}
