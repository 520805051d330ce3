//! The files of `backfill`, against sums over what was generated. tests/live loads them into Prometheus.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;

use super::histories::{Job, TYPES, jobs, midnight, sacct};
use super::support::{Server, run_on, wait_for};
use super::*;

const BLOCK: i64 = 486 * 3600;
const OUTPUT: &str = "history";
const HEADER: &str = "JobID|Account|State|Eligible|Start|End|AllocTRES|ReqTRES\n";

/// The samples of each series by time, which is checked for what promtool would drop or refuse.
struct History(BTreeMap<String, BTreeMap<i64, i64>>);

impl History {
    fn in_folder(folder: &Path) -> Self {
        let mut paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()));
        paths.sort();
        let (mut all, mut blocks) = (BTreeMap::<_, BTreeMap<_, _>>::new(), Vec::new());
        for text in paths.iter().map(read) {
            for line in
                text.strip_suffix("# EOF\n").unwrap().lines().filter(|line| !line.starts_with("# TYPE "))
            {
                let (series, figures) = line.rsplit_once("origin=\"accounting\"} ").unwrap();
                let (value, time) = figures.split_once(' ').unwrap();
                let (samples, time) = (all.entry(series.to_owned()).or_default(), time.parse().unwrap());
                assert!(samples.keys().next_back() < Some(&time), "{line}");
                samples.insert(time, value.parse().unwrap());
                if blocks.last() != Some(&(time / BLOCK)) {
                    blocks.push(time / BLOCK);
                }
            }
        }
        assert_eq!(blocks.len(), paths.len(), "each file is one block");
        Self(all)
    }

    fn matching(&self, name: &str, label: &str) -> Vec<&BTreeMap<i64, i64>> {
        let prefix = format!("hpc_gpu_{name}{{");
        let found = self.0.iter().filter(|(series, _)| series.starts_with(&prefix) && series.contains(label));
        found.map(|(_, samples)| samples).collect()
    }

    fn at(&self, time: i64, name: &str, label: &str) -> Option<i64> {
        self.matching(name, label)
            .iter()
            .filter_map(|samples| samples.get(&time).copied())
            .reduce(|a, b| a + b)
    }

    fn end(&self) -> i64 {
        *self.0.values().filter_map(|samples| samples.keys().next_back()).max().unwrap()
    }
}

/// It has a state directory of its own, unless `args` name one.
fn attempt(input: &str, args: &[&str]) -> (Printed, TempDir) {
    let (folder, mut command) = (tempfile::tempdir().unwrap(), exporter());
    command.env("HPC_GPU_STATE_DIR", folder.path()).args(["backfill", "--label=job=gpus", "--output"]);
    command.arg(folder.path().join(OUTPUT)).args(args);
    (run_on(command, input.as_bytes()), folder)
}

fn backfill(input: &str, args: &[&str]) -> (Printed, History) {
    let (printed, folder) = attempt(input, args);
    (printed.ok(), History::in_folder(&folder.path().join(OUTPUT)))
}

fn hours_ago(hours: i64) -> i64 {
    Timestamp::now().as_second() - hours * 3600
}

fn one_run(account: &str, start: i64, end: i64) -> String {
    format!("{HEADER}1|{account}|COMPLETED|{start}|{start}|{end}|gres/gpu=2,gres/gpu:a100=2|\n")
}

#[test]
fn every_sample_equals_a_sum_over_the_jobs() {
    // A block ends on the 20th.
    let (since, until) = (midnight(2025, 1, 20) + 77, midnight(2025, 1, 24) + 11);
    let jobs = jobs(1, 300, [since - 5 * 86400, until + 86400]);
    let period = [format!("--since=@{since}"), format!("--until=@{until}")];
    let capacity = "--capacity=a100=5000,h100=5000,nvidia_a100_3g.20gb=5000";
    let (printed, history) = backfill(&sacct(&jobs), &[&period[0], &period[1], capacity, "-"]);
    assert_eq!(printed.stdout.matches("create-blocks-from openmetrics --max-block-duration=486h").count(), 2);
    assert_eq!(history.end(), until);

    let sum = |each: &dyn Fn(&Job) -> i64| jobs.iter().map(each).sum::<i64>();
    for time in (since + 300 - since % 300..until).step_by(300).chain([until]) {
        let shown = |name, label| history.at(time, name, label).unwrap_or(0);
        let finished = |job: &Job| i64::from((since..time).contains(&job.end));
        let started = |job: &Job| finished(job) * i64::from(job.start.is_some());
        let wait = |job: &Job| job.start.unwrap_or(0) - job.eligible;
        let of_chem = |job: &Job| i64::from(job.account == "chem");
        let counters = [
            (
                "account_finished_device_seconds_total",
                "chem",
                sum(&|job| of_chem(job) * finished(job) * job.held([0, time])),
            ),
            ("finished_jobs_total", "", sum(&finished)),
            ("job_wait_seconds_count", "", sum(&started)),
            ("job_wait_seconds_sum", "", sum(&|job| started(job) * wait(job))),
            (
                "job_wait_seconds_bucket",
                "le=\"300.0\"",
                sum(&|job| started(job) * i64::from(wait(job) <= 300)),
            ),
            ("history_device_seconds_total", "allocated", sum(&|job| job.held([since, time]))),
            ("history_device_seconds_total", "idle_wanted", sum(&|job| job.waited([since, time]))),
            ("history_device_seconds_total", "", 5000 * TYPES.len() as i64 * (time - since)),
        ];
        let gauges = [
            ("account_allocated_devices", "chem", sum(&|job| of_chem(job) * job.held([time, time + 1]))),
            ("qos_allocated_devices", "normal", sum(&|job| job.held([time, time + 1]))),
            ("history_devices", "allocated", sum(&|job| job.held([time, time + 1]))),
            ("history_info", "capacity_basis=\"declared\"", 1),
        ];
        for (name, label, expected) in counters {
            assert_eq!(shown(name, label), expected, "{name} {label} at {time}");
        }
        // A later gauge would linger, and be added to the first live one.
        for (name, label, expected) in gauges {
            assert_eq!(
                shown(name, label),
                if time + 300 <= until { expected } else { 0 },
                "{name} at {time}"
            );
        }
    }
    for (series, samples) in &history.0 {
        let is_counter = series.contains("_total{") || series.contains("_seconds_");
        assert!(!is_counter || samples.values().next() == Some(&0), "{series} does not begin at 0");
    }
    assert!(history.matching("history_devices", "unavailable").is_empty(), "down time is not known");
}

#[test]
fn without_a_capacity_only_allocated_is_written_and_a_gauge_returns_to_0() {
    let start = midnight(2025, 3, 1);
    let (printed, history) = backfill(&one_run("a\"b\\", start, start + 900), &["--label=site=x\ny", "-"]);
    printed.saying("allocated is the only state").saying("--storage.tsdb.retention.time");
    assert_eq!(history.matching("history_devices", "").len(), 1);
    let labels = r#"{account="a\"b\\",gpu_type="a100",mig_profile="",job="gpus",site="x\ny","#;
    let [held] = history.matching("account_allocated_devices", labels)[..] else { panic!("{:?}", history.0) };
    assert_eq!(Vec::from_iter(held.values().copied()), [2, 2, 2, 0]);
    assert!(history.0.keys().all(|series| !series.contains("user=")));
    let (_, history) = backfill(&one_run("a", start, start + 900), &["--collector.users", "-"]);
    assert_eq!(history.at(start + 1200, "user_finished_device_seconds_total", ""), Some(1800));
}

#[test]
fn history_has_the_seconds_of_the_finished_jobs_on_each_scheduler() {
    for capture in ["released/capture-27-fields", "lsf/cluster", "gridengine/history"] {
        let replay = format!("--replay={}", in_repository("tests/fixtures").join(capture).display());
        let runs = command(&["jobs", &replay, "--format=json"]).ok().rows();
        let expected: i64 = runs.iter().filter_map(|run| run["gpu_seconds"].as_i64()).sum();
        let (printed, folder) = attempt("", &[&replay]);
        // LSF's recording lacks the starts of its running jobs.
        _ = if capture == "lsf/cluster" { printed.failed().saying("is incomplete") } else { printed.ok() };
        let history = History::in_folder(&folder.path().join(OUTPUT));
        let written = history.at(history.end(), "account_finished_device_seconds_total", "mig_profile=\"\"");
        assert!(expected > 0 && written == Some(expected), "{capture}: {written:?}, {expected}");
    }
}

#[test]
fn end_within_the_last_three_hours_is_refused_before_anything_is_written() {
    let text = one_run("a", hours_ago(5), hours_ago(1));
    let (printed, folder) = attempt(&text, &[&format!("--until=@{}", hours_ago(3) + 600), "-"]);
    printed.failed().saying("last three hours");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    let earliest = hours_ago(3);
    let (printed, history) = backfill(&text, &["-"]);
    printed.saying("found no saved counters");
    assert!((earliest..=hours_ago(3)).contains(&history.end()));
}

/// The state of an exporter that follows an empty accounting file, from `since` on.
fn counting_since(since: i64) -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let (path, flag) = (folder.path(), format!("--state-dir={}", folder.path().join("state").display()));
    fs::write(path.join("lsb.acct"), "").unwrap();
    std::os::unix::fs::symlink(in_repository("tests/fixtures/lsf/stand-in"), path.join("lsid")).unwrap();
    fs::copy(in_repository("tests/fixtures/lsf/cluster/lsid.txt"), path.join("lsid.txt")).unwrap();
    let mut command = exporter();
    command.args(["--scheduler=lsf", "--interval=50ms", &flag, &format!("--accounting.since=@{since}")]);
    let server =
        Server::start(command.arg("--bin-dir").arg(path).arg("--accounting.file").arg(path.join("lsb.acct")));
    wait_for("the state", || {
        server.get("/metrics").filter(|text| text.contains("\nhpc_gpu_accounting_start_timestamp_seconds"))
    });
    (folder, flag)
}

#[test]
fn history_ends_where_live_counting_began() {
    let (text, began) = (one_run("a", hours_ago(9), hours_ago(4)), hours_ago(6));
    let (folder, state) = counting_since(began);
    let bin_dir = format!("--bin-dir={}", folder.path().display());
    let later = format!("--until=@{}", hours_ago(4));
    for args in [&[&state, "-"][..], &[&state, "--scheduler=lsf", &bin_dir, "-"], &[&state, &later, "-"]] {
        let (printed, history) = backfill(&text, args);
        printed.saying("where live counting began");
        assert_eq!(history.end(), began);
        assert!(
            history.matching("account_finished_device_seconds_total", "").is_empty(),
            "the run is the exporter's"
        );
    }
    let (_folder, state) = counting_since(hours_ago(1));
    attempt(&text, &[&state, "-"]).0.failed().saying("run this again after");
}

#[test]
fn state_that_does_not_say_when_it_began_needs_an_end() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("slurm-lab")).unwrap();
    fs::copy(
        in_repository("tests/fixtures/released/state-1.json"),
        folder.path().join("slurm-lab/state.json"),
    )
    .unwrap();
    let (text, state) =
        (one_run("a", hours_ago(9), hours_ago(8)), format!("--state-dir={}", folder.path().display()));
    attempt(&text, &[&state, "-"]).0.failed().saying("give --until");
    backfill(&text, &[&state, &format!("--until=@{}", hours_ago(7)), "-"]).0.saying("cannot check");
}

#[test]
fn what_would_load_wrongly_or_fill_the_disk_is_refused() {
    let text = one_run("a", hours_ago(9), hours_ago(8));
    for (flag, remedy) in [
        ("--label=job=other", "give it once"),
        ("--label=origin=mine", "of its own"),
        ("--label=__name__=up", "as in job=gpus"),
        ("--label=cluster=", "as in job=gpus"),
        ("--until=2020", "no job is known"),
    ] {
        attempt(&text, &[flag, "-"]).0.failed().saying(remedy);
    }
    attempt(&one_run("a", midnight(2005, 1, 1), hours_ago(8)), &["-"]).0.failed().saying("over 10 years");
    let in_use = in_repository("tests");
    run(exporter().args(["backfill", "--demo", "--output"]).arg(in_use)).failed().saying("is not empty");
}

#[test]
fn failed_backfill_can_be_run_again_and_replaces_only_its_own_files() {
    let (start, state) = (midnight(2025, 3, 1), tempfile::tempdir().unwrap());
    let (output, good) = (state.path().join(OUTPUT), one_run("a", start, start + 600));
    let again = |limit: &str, input: &str| {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &format!("{limit} \"$@\" || exit 1"), "-", env!("CARGO_BIN_EXE_hpc-gpu-exporter")]);
        shell
            .env("HPC_GPU_STATE_DIR", state.path().join("state"))
            .args(["backfill", "-", "--output"])
            .arg(&output);
        run_on(shell, input.as_bytes())
    };
    let files = || output.read_dir().unwrap().count();

    // The limit on a file's size kills the process, or with the signal ignored acts as a full disk.
    let long = one_run("a", start - 86400, start);
    again("ulimit -c 0; ulimit -f 1;", &long);
    assert_eq!(files(), 1);
    again("trap '' XFSZ; ulimit -f 1;", &long).failed().saying("free some space");
    assert_eq!(files(), 0);
    again("", &(one_run("a", start - 50 * 86400, start) + "2|a|COMPLETED||soon|later|gres/gpu=1|\n"))
        .failed();
    assert!(files() > 2);

    let foreign = output.join("2020-01-01T00.om");
    fs::write(&foreign, "mine").unwrap();
    again("", &good).failed().saying("is not empty");
    assert!(files() > 3 && read(&foreign) == "mine");
    fs::remove_file(foreign).unwrap();

    let lock = fs::File::open(&output).unwrap();
    lock.lock().unwrap();
    again("", &good).failed().saying("another backfill");
    lock.unlock().unwrap();

    again("", &good).ok();
    let history = History::in_folder(&output);
    assert_eq!((files(), history.matching("account_allocated_devices", "").len()), (1, 1));
    again("", &good).failed().saying("is not empty");
}

#[test]
fn accounts_are_named_in_the_order_in_which_their_runs_ended_and_the_rest_are_other() {
    let start = midnight(2025, 3, 1);
    let run = |id, account, seconds| {
        format!("{id}|{account}|COMPLETED||{start}|{}|gres/gpu={id},gres/gpu:a100={id}|\n", start + seconds)
    };
    let never_started = format!("9|gave-up|CANCELLED|{start}|None|{}||gres/gpu=1\n", start + 1);
    let text = [HEADER, &never_started, &run(1, "third", 700), &run(2, "second", 600), &run(4, "first", 500)]
        .concat();
    for limit in ["--accounting.max-accounts=1", "--max-series=2"] {
        let (printed, history) = backfill(&text, &[limit, "-"]);
        printed.saying("are written as \"other\"");
        let shown = |time, name| {
            ["first", "other", "second"]
                .map(|account| history.at(time, name, &format!("account=\"{account}\"")))
        };
        assert_eq!(shown(start + 300, "account_allocated_devices"), [Some(4), Some(1 + 2), None]);
        let seconds = shown(start + 900, "account_finished_device_seconds_total");
        assert_eq!(seconds, [Some(4 * 500), Some(700 + 2 * 600), None]);
    }
}

#[test]
fn control_characters_and_quotes_in_a_label_are_escaped_as_in_a_scrape() {
    let rename = |log: String| log.replace("\"default\"", "\"a\tb\"\"c\"");
    let (folder, replay) = changed("tests/fixtures/lsf/cluster", "accounting-log.txt", rename);
    let label = r#"account="a\\u{9}b\"c""#;
    let live = command(&["metrics", &replay]).ok().stdout;
    let name = "account_finished_device_seconds_total";
    assert!(live.lines().any(|line| line.contains(name) && line.contains(label)), "{live}");
    let (_, history) = backfill(&read(folder.path().join("accounting-log.txt")), &["-"]);
    assert!(!history.matching(name, label).is_empty());
    assert!(history.0.keys().all(|series| !series.contains('\t')));
}

#[test]
fn demo_is_moved_to_end_three_hours_ago() {
    let earliest = hours_ago(3) - 301;
    let (printed, history) = backfill("", &["--demo", "--since=5h"]);
    printed.saying("workload is generated");
    assert!((earliest..=hours_ago(3)).contains(&history.end()));
    assert_eq!(history.matching("history_info", "capacity_basis=\"events\"").len(), 1);
}
