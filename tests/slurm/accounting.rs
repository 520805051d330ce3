//! The counters of finished runs, and the state directory that keeps them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use jiff::Timestamp;

use crate::site::{Site, released};
use crate::support::{Exposition, Server, read, run};

const SECONDS: &str = "account_finished_device_seconds_total";

/// Runs of two GPUs and 100 seconds, which ended a minute ago.
fn end_runs(site: &Site, count: u64) {
    let now = Timestamp::now().as_second();
    let (start, end) = ((now - 160).to_string(), (now - 60).to_string());
    let indices: Vec<_> = (0..count).map(|number| number.to_string()).collect();
    let runs: Vec<_> =
        indices.iter().map(|index| [("raw-id", index.as_str()), ("start", &start), ("end", &end)]).collect();
    site.set_runs(&runs.iter().map(|run| &run[..]).collect::<Vec<_>>());
}

fn serve(site: &Site) -> Server {
    site.serve(&["--accounting.since", "1h ago"])
}

fn counted(server: &Server, seconds: u64) -> Exposition {
    server.scrape_until("the runs", |metrics| {
        assert!(metrics.sum(SECONDS, &[]) <= Some(seconds));
        metrics.sum(SECONDS, &[]) == Some(seconds)
    })
}

fn state_file(site: &Site) -> PathBuf {
    site.path("state/slurm-lab/state.json")
}

#[test]
fn totals_survive_a_kill_and_no_run_counts_twice() {
    let site = Site::new();
    let mut observed = None;
    for runs in 1..4 {
        end_runs(&site, runs);
        let metrics = counted(&serve(&site), runs * 200);
        assert_eq!(metrics.sum("finished_jobs_total", &[]), Some(runs));
        assert!(metrics.sum("device_seconds_total", &[]) >= observed);
        observed = metrics.sum("device_seconds_total", &[]);
    }
    assert!(site.asked("runs").iter().all(|args| args.contains("--state=CD,CA,F,TO,NF,PR,BF,DL,OOM,RQ,RS")));
}

#[test]
fn first_start_counts_from_now() {
    let site = Site::new();
    end_runs(&site, 1);
    let metrics = site.serve(&[]).scrape_until("accounting", |metrics| metrics.is_up("accounting"));
    assert_eq!(metrics.sum(SECONDS, &[]), None);
}

#[test]
fn new_series_is_scraped_at_zero_first() {
    let site = Site::new();
    end_runs(&site, 1);
    let server = site.serve(&["--accounting.since", "1h ago", "--accounting.hold", "1ms"]);
    let first = server.scrape_until("the series", |metrics| metrics.sum(SECONDS, &[]).is_some());
    assert_eq!((first.sum(SECONDS, &[]), first.sum("job_wait_seconds_count", &[])), (Some(0), Some(0)));
    counted(&server, 200);
}

#[test]
fn long_downtime_is_caught_up_in_bounded_windows() {
    let site = Site::new();
    end_runs(&site, 1);
    let since = Timestamp::now().as_second() - 20 * 3600;
    let server = site.serve(&["--accounting.since", &format!("@{since}")]);
    let metrics = counted(&server, 200);
    assert_eq!(metrics.sum("accounting_start_timestamp_seconds", &[]), Some(since.unsigned_abs()));
    assert!(
        metrics.sum("accounting_position_timestamp_seconds", &[]) > Some(since.unsigned_abs() + 19 * 3600)
    );
    assert!(server.log().contains("accounting is catching up"));
    let second = |args: &str, flag: &str| {
        args.split_once(flag).unwrap().1.split(' ').next().unwrap().parse::<u64>().unwrap()
    };
    let spans: Vec<_> = site
        .asked("runs")
        .iter()
        .map(|args| second(args, "--endtime=uts") - second(args, "--starttime=uts"))
        .collect();
    assert!(spans.len() >= 4 && spans.iter().all(|&span| span <= 6 * 3600), "{spans:?}");
}

#[test]
fn controllers_clock_that_steps_back_repeats_and_skips_nothing() {
    let site = Site::new();
    let set_clock = |second: u64| {
        site.write("backlog.sh", format!("date() {{ echo {second}; }}"));
        let asked = site.asked("backlog").len();
        crate::support::wait_for("the clock to be read", || {
            (site.asked("backlog").len() > asked + 2).then_some(())
        });
    };
    site.write("backlog.sh", "date() { echo 1700009000; }");
    site.set_runs(&[&[]]);
    let server = site.serve(&["--accounting.since", "@1700000000"]);
    counted(&server, 200);
    set_clock(1_700_000_150);
    site.set_runs(&[&[], &[("raw-id", "2"), ("end", "1700000160")]]);
    set_clock(1_700_000_400);
    set_clock(1_700_000_900);
    counted(&server, 200 + 120);
}

#[test]
fn full_disk_marks_accounting_down_and_loses_nothing() {
    let site = Site::new();
    end_runs(&site, 1);
    let server = serve(&site);
    counted(&server, 200);
    let draft = state_file(&site).with_extension("json.new");
    // It can lose the race with a write that is under way.
    server.scrape_until("the disk to fill", |metrics| {
        _ = symlink("/dev/full", &draft);
        !metrics.is_up("accounting")
    });
    let asked = site.asked("runs").len();
    end_runs(&site, 2);
    let metrics = server.scrape_until("more readings", |_| site.asked("runs").len() > asked + 3);
    assert_eq!((metrics.sum(SECONDS, &[]), metrics.is_up("nodes")), (Some(200), true));
    assert_eq!(server.log().matches("No space left").count(), 1);
    fs::remove_file(draft).unwrap();
    assert!(counted(&server, 400).is_up("accounting"));
}

#[test]
fn second_exporter_is_refused() {
    let site = Site::new();
    let first = serve(&site);
    first.scrape_until("the state", |metrics| metrics.is_up("accounting"));
    run(site.live().args(["--web.listen-address", "127.0.0.1:0"]))
        .failed()
        .saying("another exporter is using");
}

#[test]
fn damaged_or_newer_state_is_refused_and_left_as_it_is() {
    let whole = read(released("state-1.json"));
    for (text, complaint) in
        [("", "is damaged"), (&whole[..200], "is damaged"), ("{\"format\": 2}", "has format 2")]
    {
        let site = Site::new();
        fs::create_dir_all(state_file(&site).parent().unwrap()).unwrap();
        fs::write(state_file(&site), text).unwrap();
        run(site.live().args(["--web.listen-address", "127.0.0.1:0"])).failed().saying(complaint);
        assert_eq!(read(state_file(&site)), text);
    }
}

/// `state-1.json` is never changed. It counts one run of job 7, and its watermark is before that run.
#[test]
fn state_of_format_1_opens_whole() {
    let site = Site::new();
    fs::create_dir_all(state_file(&site).parent().unwrap()).unwrap();
    fs::copy(released("state-1.json"), state_file(&site)).unwrap();
    site.set_runs(&[&[("raw-id", "7")], &[("raw-id", "8"), ("account", "chem")]]);
    let server = site.serve(&["--collector.users"]);
    let metrics =
        server.scrape_until("the new run", |metrics| metrics.sum(SECONDS, &[("account", "chem")]).is_some());
    assert_eq!(
        metrics.by("account", SECONDS, &[]),
        [("chem".into(), 200), ("physics".into(), 200 + 300 + 40)].into()
    );
    assert_eq!(
        metrics.by("mig_profile", SECONDS, &[]),
        [("".into(), 400), ("3g.20gb".into(), 300), ("unknown".into(), 40)].into()
    );
    assert_eq!(metrics.sum("user_finished_device_seconds_total", &[("user", "alice")]), Some(400));
    assert_eq!(metrics.sum("finished_device_seconds_total", &[("outcome", "out_of_memory")]), Some(300));
    assert_eq!(metrics.sum("finished_jobs_total", &[]), Some(3));
    assert_eq!(metrics.sum("accounting_start_timestamp_seconds", &[]), None);
    assert_eq!(metrics.sum("job_wait_seconds_bucket", &[("le", "300")]), Some(2));
    assert_eq!(
        metrics.sum("device_seconds_total", &[("gpu_type", "retired"), ("state", "powered_down")]),
        Some(86_400)
    );
    assert_eq!(metrics.sum("idle_wanted_device_seconds_total", &[("gpu_type", "retired")]), Some(60));
}

#[test]
fn only_serving_a_real_cluster_touches_the_state() {
    let site = Site::new();
    run(site.live().arg("metrics")).ok();
    Server::start(site.replay().arg("--state-dir").arg(site.path("state"))).scrape();
    assert!(!site.path("state").exists());
}

#[test]
fn state_goes_where_systemd_or_xdg_says() {
    for (variable, below) in [
        ("STATE_DIRECTORY", ""),
        ("XDG_STATE_HOME", "hpc-gpu-exporter"),
        ("HOME", ".local/state/hpc-gpu-exporter"),
    ] {
        let site = Site::new();
        let mut command = crate::support::exporter();
        command.arg("--bin-dir").arg(site.path("")).env(variable, site.path("here"));
        Server::start(&mut command).scrape_until("the state", |metrics| metrics.is_up("accounting"));
        assert!(site.path("here").join(below).join("slurm-lab/state.json").exists(), "{variable}");
    }
}

#[test]
fn without_a_database_everything_else_works() {
    let site = Site::new();
    site.configure("AccountingStorageType", "(null)");
    let metrics = site.metrics().saying("AccountingStorageType=accounting_storage/slurmdbd");
    assert_eq!((metrics.is_up("accounting"), metrics.sum("source_up", &[])), (false, Some(3)));
    let quiet = run(site.replay().args(["metrics", "--no-accounting"])).ok();
    assert!(quiet.sum("source_up", &[("source", "accounting")]).is_none() && !quiet.stderr.contains("down"));
}

#[test]
fn bad_run_is_rejected_once_however_often_it_is_read() {
    let site = Site::new();
    let end = (Timestamp::now().as_second() + 60).to_string();
    site.set_runs(&[&[("end", &end), ("hosts", "n[0-99999999999]")]]);
    let server = site.serve(&[]);
    let metrics = server.scrape_until("several readings", |_| site.asked("runs").len() > 4);
    assert_eq!((metrics.rejected("accounting"), metrics.sum(SECONDS, &[])), (1, None));
}

#[test]
fn window_shrinks_until_max_query_time_range_allows_it() {
    let site = Site::new();
    end_runs(&site, 1);
    site.write(
        "runs.sh",
        r#"for arg; do case $arg in --starttime=*) from=${arg#*uts} ;; --endtime=*) to=${arg#*uts} ;; esac; done
        [ $((to - from)) -le 7200 ] || { echo 'sacct: error: slurmdbd: Too wide of a date range in query' >&2; exit 1; }"#,
    );
    counted(&serve(&site), 200);
    assert_eq!(run(site.live().args(["jobs", "--format=json"])).ok().rows().len(), 1);
}

#[test]
fn run_that_is_cancelled_while_suspended_counts_once_across_a_kill() {
    let site = Site::new();
    let now = Timestamp::now().as_second();
    let (start, suspension) = ((now - 7300).to_string(), (now - 7200).to_string());
    site.set_jobs(&[&[
        ("id", "7"),
        ("state", "SUSPENDED"),
        ("start", &start),
        ("hosts", "a100-1"),
        ("tres", "gres/gpu=2"),
    ]]);
    end_runs(&site, 1);
    let server = serve(&site);
    counted(&server, 200);
    crate::support::wait_for("the job to be saved", || {
        read(state_file(&site)).contains("suspended").then_some(())
    });
    drop(server);

    site.set_jobs(&[]);
    site.set_runs(&[&[
        ("id", "7"),
        ("raw-id", "7"),
        ("state", "CANCELLED"),
        ("start", &start),
        ("end", &suspension),
    ]]);
    for _ in 0..2 {
        let server = serve(&site);
        server.poll_again();
        server.poll_again();
        counted(&server, 400);
    }
}

/// The records are as Slurm writes them when a job's next run has the submission time of the last.
#[test]
fn record_that_slurm_overwrites_counts_to_its_last_end_and_no_second_twice() {
    let now = Timestamp::now().as_second();
    let [resize, requeue, end] = [now - 70, now - 50, now - 10].map(|second| second.to_string());
    for (state, first_end, jobs) in
        [("RESIZING", &resize, 1), ("REQUEUED", &resize, 2), ("REQUEUED", &requeue, 2)]
    {
        let site = Site::new();
        let record = [("submit", resize.as_str()), ("start", &resize)];
        site.set_runs(&[&[&record[..], &[("state", state), ("end", first_end)]].concat()]);
        let server = serve(&site);
        server.scrape_until("the first record", |metrics| {
            metrics.is_up("accounting") && site.asked("runs").len() > 2
        });
        drop(server);
        site.set_runs(&[&[&record[..], &[("end", &end)]].concat()]);
        let server = serve(&site);
        counted(&server, 2 * 60);
        server.poll_again();
        assert_eq!(counted(&server, 2 * 60).sum("finished_jobs_total", &[]), Some(jobs), "{state}");
    }
}

#[test]
fn series_that_no_longer_rises_is_forgotten() {
    let site = Site::new();
    end_runs(&site, 1);
    counted(&serve(&site), 200);
    let metrics =
        site.serve(&["--accounting.forget-after=1s"]).scrape_until("the account to go", |metrics| {
            metrics.is_up("accounting") && metrics.sum(SECONDS, &[]).is_none()
        });
    assert!(metrics.sum("device_seconds_total", &[]).is_some());
}

#[test]
fn other_gres_is_named_and_counts_when_chosen() {
    let site = Site::new();
    site.write(
        "nodes.txt",
        crate::site::node(&[("Gres", "dcu:z100:8,tmp:9G"), ("GresUsed", "dcu:z100:3(IDX:0-2),tmp:0")]),
    );
    site.configure("AccountingStorageTRES", "cpu,gres/dcu,gres/npu");
    site.set_jobs(&[&[("per-node", "gres/dcu:8"), ("tres", "cpu=1,node=1,gres/dcu=8")]]);
    site.set_runs(&[&[("hosts", "n1"), ("tres", "gres/dcu=2,gres/npu=1,gres/gpu=50,node=1")]]);
    site.metrics().saying("there are dcu, tmp. Name the one that counts as a GPU with --slurm.gres");
    let metrics = run(site.replay().args(["metrics", "--slurm.gres=dcu", "--slurm.gres=npu"])).ok();
    assert_eq!(metrics.node("n1"), "allocated=3 free=5");
    assert_eq!((metrics.sum("pending_devices", &[]), metrics.sum(SECONDS, &[])), (Some(8), Some(300)));
}

#[test]
fn gpus_that_select_linear_has_only_in_the_request_are_counted() {
    let site = Site::new();
    site.configure("SelectType", "select/linear").set_runs(&[&[("tres", "cpu=16,node=1")]]);
    assert_eq!(site.metrics().sum(SECONDS, &[]), Some(200));
}
