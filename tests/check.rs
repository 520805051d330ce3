//! `check`, and the same gaps in the metrics, the log and `report`.

#[path = "support/mod.rs"]
mod support;

use std::fs;

use serde_json::{Value, json};
use support::{
    Printed, Server, copy_capture, edit, exporter, in_repository, replay_flag, run, set_private_data,
};
use tempfile::TempDir;

fn replay(folder: &TempDir, args: &[&str]) -> Printed {
    run(exporter().args(args).arg(replay_flag(folder)))
}

fn check(folder: &TempDir, flags: &[&str]) -> Value {
    replay(folder, &[&["check", "--format=json"], flags].concat()).rows().remove(0)
}

fn gaps<'a>(answer: &'a Value, kind: &str) -> Vec<&'a Value> {
    answer["gaps"].as_array().unwrap().iter().filter(|gap| gap["gap"] == kind).collect()
}

fn details<'a>(answer: &'a Value, kind: &str) -> Vec<&'a str> {
    gaps(answer, kind).iter().map(|gap| gap["detail"].as_str().unwrap()).collect()
}

/// The demo with other values for some settings of one answer.
fn demo_with(file: &str, settings: &[(&str, &str)]) -> TempDir {
    let folder = copy_capture("demo");
    edit(&folder, file, |text| {
        let changed = |line: &str| {
            let setting = settings.iter().find(|(key, _)| line.split(' ').next() == Some(key));
            setting.map_or(format!("{line}\n"), |(key, value)| format!("{key} = {value}\n"))
        };
        text.lines().map(changed).collect()
    });
    folder
}

#[test]
fn exit_status_is_1_only_if_a_source_is_down() {
    for (capture, query) in [
        ("demo", "reservations"),
        ("tests/fixtures/slurm-rest/24.11/rest", "rest-reservations"),
        ("tests/fixtures/lsf/cluster", "brsvs"),
        ("tests/fixtures/gridengine/busy", "qrstat-details"),
    ] {
        let folder = copy_capture(capture);
        let text = replay(&folder, &["check"]).ok().stdout;
        assert!(text.contains("Every source is up"), "{text}");
        fs::write(folder.path().join(format!("{query}.txt")), "<garbage").unwrap();
        let printed = replay(&folder, &["check"]).failed();
        assert!(printed.stdout.contains("DOWN: reservations."), "{}", printed.stdout);
        assert!(!printed.stderr.contains("source is down"), "it is said twice: {}", printed.stderr);
        let sources = check(&folder, &[])["sources"].clone();
        let up = sources
            .as_array()
            .unwrap()
            .iter()
            .map(|row| json!([row["source"], row["up"], row["problem"].is_null()]));
        let expected = ["nodes", "jobs", "reservations", "accounting"]
            .map(|name| json!([name, name != "reservations", name != "reservations"]));
        assert_eq!(Vec::from_iter(up), expected);
    }
}

#[test]
fn accounting_that_is_turned_off_is_not_down() {
    let folder = copy_capture("tests/fixtures/slurm/24.11-no-gpu-tres");
    replay(&folder, &["check"]).failed();
    replay(&folder, &["check", "--no-accounting"]).ok();
}

/// The demo's nodes have a100, h100, l40s, 1g.10gb and 3g.40gb.
#[test]
fn missing_types_have_one_remedy_and_are_the_same_gaps_everywhere() {
    assert!(gaps(&check(&copy_capture("demo"), &[]), "untracked_type").is_empty());
    let tres = "cpu,gres/gpu,gres/gpu:A100,gres/gpu:1g.10gb,gres/gpu:3g.40gb,gres/gpu:h1000";
    let folder = demo_with("config.txt", &[("AccountingStorageTRES", tres)]);
    let answer = check(&folder, &[]);
    assert_eq!(details(&answer, "untracked_type"), ["h100", "l40s"]);
    let remedy = "Add gres/gpu:h100,gres/gpu:l40s to AccountingStorageTRES.";
    assert_eq!(replay(&folder, &["check"]).ok().stdout.matches(remedy).count(), 1);

    let report = replay(&folder, &["report", "--by=account", "--format=json"]).ok().rows().remove(0);
    assert_eq!(report["gaps"], json!(gaps(&answer, "untracked_type")));
    let server = Server::start(exporter().arg(replay_flag(&folder)).arg("--interval=200ms"));
    server.all_up();
    server.poll_again();
    let served = server.scrape().by("detail", "exporter_gap_info", &[("gap", "untracked_type")]);
    assert_eq!(Vec::from_iter(served.into_keys()), ["h100", "l40s"]);
    assert_eq!(server.log().matches(remedy).count(), 1);
}

#[test]
fn gpus_and_shares_that_are_not_accounted_are_gaps_and_the_remedy_can_be_copied() {
    let folder = copy_capture("tests/fixtures/slurm/24.11-no-gpu-tres");
    let answer = check(&folder, &[]);
    let found = details(&answer, "untracked_type");
    assert!(
        ["gres/gpu", "a100", "gres/shard", "gres/mps"].iter().all(|name| found.contains(name)),
        "{found:?}"
    );
    assert!(!found.contains(&"untyped"));
    let text = replay(&folder, &["check"]).stdout;
    let names = text.split_whitespace().find(|word| word.starts_with("gres/gpu,gres/")).unwrap();
    edit(&folder, "config.txt", |text| text.replace("vmem,pages", &format!("vmem,pages,{names}")));
    assert!(gaps(&check(&folder, &[]), "untracked_type").is_empty());
}

#[test]
fn slurmrestd_has_the_gaps_of_its_version_and_the_untracked_types_of_the_commands() {
    for (release, has_configuration) in [("22.05", false), ("24.11", false), ("26.05", true)] {
        let [commands, rest] = ["commands", "rest"].map(|transport| {
            check(&copy_capture(format!("tests/fixtures/slurm-rest/{release}/{transport}")), &[])
        });
        assert!(details(&rest, "untracked_type").contains(&"l40s"));
        assert_eq!(gaps(&rest, "untracked_type"), gaps(&commands, "untracked_type"), "{release}");
        assert!(gaps(&commands, "api").is_empty());
        let hidden = details(&rest, "api");
        assert!(hidden.contains(&"events"));
        assert_eq!(hidden.contains(&"PreemptType"), !has_configuration);
        assert_eq!(hidden.contains(&"ExclusiveUser"), release == "24.11");
    }
}

/// The demo was recorded on 2026-12-29, in UTC.
#[test]
fn purge_is_a_gap_of_the_reports_that_reach_back_to_it() {
    let folder =
        demo_with("database-config.txt", &[("PurgeJobAfter", "1 months"), ("PurgeEventAfter", "2 days")]);
    let answer = check(&folder, &[]);
    assert_eq!(details(&answer, "purge"), ["jobs", "events"]);
    let of_jobs = gaps(&answer, "purge")[0];
    assert!(of_jobs["effect"].as_str().unwrap().contains("2026-11-01T00:00:00Z"), "{of_jobs}");
    let metrics = replay(&folder, &["metrics"]).ok().saying("PurgeJobAfter=1 months");
    assert_eq!(metrics.sum("exporter_gap_info", &[("gap", "purge")]), Some(2));

    let report =
        |flags: &[&str]| replay(&folder, &[&["report", "--format=json"], flags].concat()).rows().remove(0);
    assert_eq!(report(&["--by=account", "--since=2026-10"])["gaps"], json!([of_jobs]));
    assert_eq!(report(&["--by=account", "--since=2026-12"])["gaps"], json!([]));
    assert_eq!(details(&report(&["--since=2026-12"]), "purge"), ["events"]);
}

#[test]
fn bad_record_is_a_gap_whose_detail_is_only_its_source() {
    let folder = copy_capture("demo");
    edit(&folder, "jobs.txt", |text| text.replacen("~PENDING~", "~SECRET~", 1));
    edit(&folder, "runs.txt", |text| text.replacen("cpu=", "cpu=SECRET", 1));
    let answer = check(&folder, &[]);
    assert_eq!(details(&answer, "records"), ["jobs", "accounting"]);
    assert!(gaps(&answer, "records")[0]["remedy"].as_str().unwrap().contains("SECRET"));
    let metrics = replay(&folder, &["metrics"]).ok();
    assert_eq!(metrics.sum("exporter_gap_info", &[("gap", "records")]), Some(2));
    assert!(!metrics.stdout.contains("SECRET"));
    let report = replay(&folder, &["report", "--by=user", "--format=json"]).failed().rows().remove(0);
    assert_eq!(details(&report, "records"), ["accounting"]);
}

#[test]
fn last_runs_of_a_live_log_are_tried_and_no_state_is_written() {
    let folder = copy_capture("tests/fixtures/lsf/cluster");
    for command in ["bhosts", "bjobs", "lshosts", "bqueues", "bmgroup", "brsvs", "bparams", "lsid"] {
        std::os::unix::fs::symlink(in_repository("tests/fixtures/lsf/stand-in"), folder.path().join(command))
            .unwrap();
    }
    let (log, state) = (folder.path().join("accounting-log.txt"), folder.path().join("state"));
    let live = || {
        let mut command = exporter();
        command.args(["check", "--format=json", "--scheduler=lsf", "--bin-dir"]).arg(folder.path());
        run(command.arg("--accounting.file").arg(&log).arg("--state-dir").arg(&state))
    };
    assert!(gaps(&live().ok().rows()[0], "records").is_empty());
    edit(&folder, "accounting-log.txt", |text| text + "\"JOB_FINISH\" garbage\n");
    assert_eq!(details(&live().ok().rows()[0], "records"), ["accounting"]);
    fs::write(&log, "\"JOB_FINISH\" garbage\n").unwrap();
    assert_eq!(live().failed().rows()[0]["sources"][3]["up"], false);
    assert!(!state.exists());
}

#[test]
fn what_is_withheld_or_open_follows_the_web_flags_and_their_variables() {
    let folder = copy_capture("tests/fixtures/slurm/24.11-typed-tres");
    set_private_data(&folder, "config.txt", "users");
    let file = folder.path().join("web.yml");
    fs::write(&file, format!("basic_auth_users:\n  prom: {}\n", bcrypt::hash("secret", 4).unwrap())).unwrap();
    let password = format!("--web.config.file={}", file.display());
    for (flags, expected) in [
        (&[][..], "users open"),
        (&["--web.config.file=/dev/null"], "users open"),
        (&["--web.listen-address=127.0.0.1:10077"], "users"),
        (&["--web.listen-address=127.0.0.1:10077,:10078"], "users open"),
        (&["--web.ignore-private-data"], "open"),
        (&["--no-accounting"], "users open"),
        (&[&password], ""),
        (&[&password, "--web.public-page"], "users open"),
    ] {
        assert_eq!(details(&check(&folder, flags), "withheld").join(" "), expected, "{flags:?}");
    }
    let by_variable = run(exporter()
        .args(["check", "--format=json", &replay_flag(&folder)])
        .env("HPC_GPU_WEB_CONFIG_FILE", file));
    assert!(gaps(&by_variable.ok().rows()[0], "withheld").is_empty());
    replay(&folder, &["check", "--web.config.file=missing.yml"]).failed().saying("missing.yml");
}

#[test]
fn misspelt_time_zone_is_an_error_and_every_form_of_a_real_one_works() {
    let in_zone = |zone: &str, args: &[&str]| {
        run(exporter().env("TZ", zone).env("TZDIR", "/nowhere").args(args).arg("--demo"))
    };
    for command in ["check", "serve", "metrics", "free", "jobs", "report"] {
        in_zone("Europe/Berln", &[command]).failed().saying(r#"TZ is "Europe/Berln", which is no time zone"#);
    }
    let start_of_day = |zone| {
        let day = ["report", "--format=json", "--since=2026-12-01", "--until=2026-12-02"];
        in_zone(zone, &day).ok().rows()[0]["since"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
            .to_string()
    };
    for zone in ["Europe/Berlin", ":Europe/Berlin", "CET-1CEST", "CET-1CEST,M3.5.0,M10.5.0/3", "<+01>-1"] {
        assert_eq!(start_of_day(zone), "2026-11-30T23:00:00Z", "{zone}");
    }
    assert_eq!(start_of_day(""), "2026-12-01T00:00:00Z");
    in_zone(":/etc/localtime", &["free"]).ok();
    run(exporter().env_remove("TZ").args(["free", "--demo"])).ok();
}
