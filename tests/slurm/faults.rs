//! Commands that fail in each way, against the running exporter.

use std::fs;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

use crate::site::Site;
use crate::support::{Server, exporter, read, run, wait_for};

/// Waits for a few more polls, so that a line that was going to repeat has done so.
fn poll_again(site: &Site) {
    let before = site.asked("reservations").len();
    wait_for("more polls", || (site.asked("reservations").len() > before + 3).then_some(()));
}

fn source_is(server: &Server, source: &str, up: bool) -> crate::support::Exposition {
    server.scrape_until(&format!("{source} to change"), |metrics| metrics.is_up(source) == up)
}

/// A zombie has ended, although this machine's init may be slow to reap it.
fn assert_all_ended(pids: &Path) {
    let pids = read(pids);
    assert!(!pids.is_empty());
    for pid in pids.split_whitespace() {
        let runs =
            || fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
        wait_for("a child to end", || (!runs()).then_some(()));
    }
}

#[test]
fn each_fault_marks_its_source_down_once_and_heals_without_a_restart() {
    let site = Site::new();
    let server = site.serve(&["--max-age", "0s"]);
    let pending = source_is(&server, "jobs", true).sum("pending_devices", &[]);
    for (script, cause) in [
        (
            "echo 'slurm_load_jobs error: Unable to contact slurm controller' >&2; exit 1",
            "Unable to contact slurm controller); check",
        ),
        ("kill -SEGV $$", "ended by a signal"),
        ("sed() { command sed \"$@\" | head -c 1000; }", "is cut off"),
        ("echo 'please log in'; exit", "does not have the fields"),
        ("echo 'squeue: error: Invalid job format specification: tres-per-node' >&2", "too old to print"),
        ("exec cat /dev/zero", "longer than the limit"),
    ] {
        site.write("jobs.sh", script);
        let metrics = source_is(&server, "jobs", false);
        assert_eq!(metrics.sum("pending_devices", &[]), None, "{script}");
        assert!(metrics.is_up("nodes") && metrics.sum("devices", &[]) > Some(0));
        poll_again(&site);
        assert_eq!(server.log().matches(cause).count(), 1, "{script}");
        site.write("jobs.sh", "");
        assert_eq!(source_is(&server, "jobs", true).sum("pending_devices", &[]), pending);
    }
}

#[test]
fn nodes_that_are_cut_off_or_absent_give_no_figures() {
    for script in [
        "head -c 5000 nodes.txt; exit",
        "exit",
        "echo 'No nodes in the system'; exit",
        "cat nodes.txt; exit 1",
    ] {
        let metrics = run(Site::new().write("nodes.sh", script).live().arg("metrics"))
            .failed()
            .saying("source is down");
        assert_eq!((metrics.is_up("nodes"), metrics.sum("devices", &[])), (false, None), "{script}");
    }
}

#[test]
fn missing_command_names_the_remedy() {
    let site = Site::new();
    fs::remove_file(site.path("squeue")).unwrap();
    let metrics = run(site.live().arg("metrics")).ok().saying("or set --bin-dir");
    assert!(metrics.is_up("nodes") && !metrics.is_up("jobs"));
    run(exporter().env("PATH", "/nowhere").arg("metrics")).failed().saying("found no scheduler");
}

#[test]
fn last_good_data_serves_until_it_is_too_old_and_counters_stay() {
    for (max_age, is_served) in [("1h", true), ("200ms", false)] {
        let site = Site::new();
        let server = site.serve(&["--max-age", max_age]);
        let counted = |metrics: &crate::support::Exposition| metrics.sum("device_seconds_total", &[]);
        server.scrape_until("time to be counted", |metrics| counted(metrics) > Some(0));
        site.write("nodes.sh", "exit 1");
        source_is(&server, "nodes", false);
        poll_again(&site);
        let before = server
            .scrape_until("the age to tell", |metrics| metrics.sum("devices", &[]).is_some() == is_served);
        poll_again(&site);
        assert_eq!(counted(&server.scrape()), counted(&before), "an outage is not observed time");
        assert!(counted(&before) > Some(0));
        assert_eq!(server.get("/-/ready").is_some(), is_served);
        assert!(server.get("/-/healthy").is_some());
    }
}

#[test]
fn stuck_source_holds_up_no_other_and_is_not_asked_twice() {
    let site = Site::new();
    site.write("jobs.sh", "trap '' TERM; echo $$ >>pids; sleep 1000 & echo $! >>pids; wait");
    let mut server = site.serve(&["--timeout", "1h"]);
    assert!(!source_is(&server, "nodes", true).is_up("jobs"));
    wait_for("the stuck command", || {
        fs::read_to_string(site.path("pids")).ok().filter(|pids| pids.lines().count() == 2)
    });
    poll_again(&site);
    assert_eq!(site.asked("jobs").len(), 1);

    kill_process(Pid::from_child(&server.child), Signal::TERM).unwrap();
    assert!(server.child.wait().unwrap().success());
    assert_all_ended(&site.path("pids"));
}

#[test]
fn hang_and_endless_trickle_end_at_the_deadline_with_their_children() {
    for script in ["sleep 1000", "while :; do echo more; sleep 0.05; done"] {
        let site = Site::new();
        site.write(
            "reservations.sh",
            format!("trap '' TERM; echo $$ >>pids; sleep 1000 & echo $! >>pids; {script}"),
        );
        let metrics = run(site.live().args(["metrics", "--timeout", "5s"])).saying("no answer within 5s");
        assert!(!metrics.is_up("reservations"));
        assert_all_ended(&site.path("pids"));
    }
}

#[test]
fn grandchild_that_holds_the_pipe_delays_nothing_and_is_ended() {
    let site = Site::new();
    site.write("nodes.sh", "sleep 1000 & echo $! >>pids");
    assert!(run(site.live().args(["metrics", "--timeout", "1h"])).ok().is_up("nodes"));
    assert_all_ended(&site.path("pids"));
}

#[test]
fn variables_that_filter_are_not_passed_on() {
    let site = Site::new();
    site.write("jobs.sh", "env >environment");
    run(site
        .live()
        .arg("metrics")
        .env("SQUEUE_USERS", "bob")
        .env("SLURM_TIME_FORMAT", "relative")
        .env("SLURM_CONF", "/c"))
    .ok();
    let environment = read(site.path("environment"));
    assert!(
        !environment.contains("SQUEUE_")
            && environment.contains("SLURM_TIME_FORMAT=%s")
            && environment.contains("SLURM_CONF=/c")
    );
}

#[test]
fn scrapes_ask_the_scheduler_nothing() {
    let site = Site::new();
    let server = site.serve(&["--interval", "1h"]);
    server.scrape_until("every source", |metrics| metrics.sum("source_up", &[]) == Some(4));
    let asked = read(site.path("asked.log"));
    (0..20).for_each(|_| _ = server.scrape());
    assert_eq!(read(site.path("asked.log")), asked);
    assert_eq!(site.asked("config").len(), 1);
}
