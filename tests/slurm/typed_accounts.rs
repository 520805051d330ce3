//! Accounts that Slurm does not check, so that users may type anything.

use std::fs;

use serde_json::json;

use crate::site::Site;
use crate::support::{read, run};

/// Jobs 1 and 2 run, and 3 and 4 wait. The odd ones are of `physics`, and the even ones of `made-up`.
fn site() -> Site {
    let site = Site::new();
    let running =
        [("state", "RUNNING"), ("start", "1700000100"), ("hosts", "a100-1"), ("tres", "gres/gpu=1,node=1")];
    let waiting = [("per-node", "gres/gpu:1")];
    let of = |id, account, state: &[_]| [&[("id", id), ("account", account)], state].concat();
    site.set_jobs(&[
        &of("1", "physics", &running),
        &of("2", "made-up", &running),
        &of("3", "physics", &waiting),
        &of("4", "made-up", &waiting),
    ]);
    site.configure("AccountingStorageEnforce", "none").write("accounts.txt", "physics\nchem\n");
    site
}

fn assert_jobs_are_found_by_account(site: &Site) {
    for (list, account, job) in [
        ("--running", "physics", "1"),
        ("--running", "made-up", "2"),
        ("--pending", "physics", "3"),
        ("--pending", "made-up", "4"),
    ] {
        let printed = run(site.live().args(["jobs", list, "--account", account, "--format=json"])).ok();
        assert_eq!([printed.column("job_id"), printed.column("account")], [json!([job]), json!([account])]);
    }
}

#[test]
fn jobs_lists_the_account_that_was_typed_while_the_label_is_unknown() {
    let site = site();
    assert_jobs_are_found_by_account(&site);
    let metrics = run(site.live().args(["metrics", "--no-accounting"])).ok();
    let held = metrics.by("account", "account_allocated_devices", &[]);
    assert_eq!((held.len(), held["physics"], held["unknown"]), (2, 1, 1));
}

#[test]
fn jobs_are_found_by_account_without_slurmdbd() {
    let site = site();
    site.configure("AccountingStorageType", "accounting_storage/none");
    fs::remove_file(site.path("sacctmgr")).unwrap();
    std::os::unix::fs::symlink("/bin/false", site.path("sacctmgr")).unwrap();
    assert_jobs_are_found_by_account(&site);
}

#[test]
fn made_up_accounts_take_one_place_together_in_backfill() {
    let site = site();
    let runs =
        ["typo", "made-up", "physics", "invented", "chem"].into_iter().zip(1..).map(|(account, id)| {
            format!("{id}|{account}|COMPLETED|1700000000|170000000{id}|gres/gpu=1,gres/gpu:a100=1\n")
        });
    site.write("dump", format!("JobID|Account|State|Start|End|AllocTRES\n{}", String::from_iter(runs)));
    let mut backfill = site.live();
    backfill.args(["backfill", "--scheduler=slurm", "--capacity=a100=8", "--accounting.max-accounts=2"]);
    run(backfill.arg("--output").arg(site.path("history")).arg(site.path("dump"))).ok();

    let history = read(site.path("history").read_dir().unwrap().next().unwrap().unwrap().path());
    let seconds = |account| {
        let series = format!("hpc_gpu_account_finished_device_seconds_total{{account=\"{account}\"");
        history.lines().rfind(|line| line.starts_with(&series))?.rsplit(' ').nth(1)?.parse().ok()
    };
    assert_eq!(
        ["unknown", "physics", "other", "chem"].map(seconds),
        [Some(1 + 2 + 4), Some(3), Some(5), None]
    );
}
