//! How commands are started and ended, and what only Slurm's can say. tests/contract has the other faults.

use std::fs;
use std::path::Path;

use rustix::process::Signal;

use crate::site::Site;
use crate::support::{Server, exporter, read, run, wait_for};

/// Waits for a few more polls, so that a line that was going to repeat has done so.
fn poll_again(site: &Site) {
    let before = site.asked("reservations").len();
    wait_for("more polls", || (site.asked("reservations").len() > before + 3).then_some(()));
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
fn answer_that_cannot_be_used_is_named() {
    for (query, script, cause) in [
        (
            "jobs",
            "echo 'squeue: error: Invalid job format specification: tres-per-node' >&2",
            "too old to print",
        ),
        ("jobs", "exec cat /dev/zero", "longer than the limit"),
        ("nodes", "exit 0", "scontrol gave no data"),
        ("nodes", "echo 'No nodes in the system'; exit 0", "Slurm lists no nodes"),
    ] {
        let metrics = run(Site::new().write(&format!("{query}.sh"), script).live().arg("metrics"));
        assert!(!metrics.saying(cause).is_up(query));
    }
}

/// A queue that has emptied may be a hidden one, which only the configuration can tell.
#[test]
fn failed_look_at_the_configuration_after_the_queue_empties_spares_the_nodes() {
    let site = Site::new();
    let server = site.serve(&["--max-age=0s"]);
    server.all_up();
    site.write("config.sh", "exit 1").set_jobs(&[]);
    server.source_is("jobs", false);
    server.poll_again();
    assert!(server.scrape().is_up("nodes") && server.scrape().is_up("reservations"));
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
        server.source_is("nodes", false);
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
    assert!(!server.source_is("nodes", true).is_up("jobs"));
    wait_for("the stuck command", || {
        fs::read_to_string(site.path("pids")).ok().filter(|pids| pids.lines().count() == 2)
    });
    poll_again(&site);
    assert_eq!(site.asked("jobs").len(), 1);

    server.signal(Signal::TERM);
    assert!(server.child.wait().unwrap().success());
    assert_all_ended(&site.path("pids"));
}

#[test]
fn hangup_ends_a_single_command_with_its_children() {
    let site = Site::new();
    // Under `nohup`, a child would inherit that the signal is ignored.
    signal_hook::flag::register(signal_hook::consts::SIGHUP, std::sync::Arc::default()).unwrap();
    site.write("jobs.sh", "echo $$ >pids; exec sleep 1000");
    let mut command = Server::adopt(site.live().args(["metrics", "--timeout=1h"]).spawn().unwrap());
    wait_for("the stuck command", || {
        fs::read_to_string(site.path("pids")).ok().filter(|pid| !pid.is_empty())
    });
    command.signal(Signal::HUP);
    assert!(!command.child.wait().unwrap().success());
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
    server.all_up();
    let asked = read(site.path("asked.log"));
    (0..20).for_each(|_| _ = server.scrape());
    assert_eq!(read(site.path("asked.log")), asked);
    assert_eq!(site.asked("config").len(), 1);
}
