//! What a reader who has not authenticated is served, and what the commands tell an ordinary user.

use super::support::{Server, set_private_data};
use super::*;

const EVERY_WORD: &str = "accounts,events,jobs,nodes,partitions,reservations,usage,users";

/// A name that the lab's workload creates, for each subject.
const NAMES: [(&str, &str); 6] = [
    ("accounts", "physics"),
    ("jobs", "job_id="),
    ("nodes", "a100-1"),
    ("partitions", "short"),
    ("reservations", "two-gpus"),
    ("users", "alice"),
];

fn lab(release: &str, controller: &str, database: &str) -> TempDir {
    let folder = copy_capture(format!("tests/fixtures/slurm/{release}-typed-tres"));
    set_private_data(&folder, "config.txt", controller);
    set_private_data(&folder, "database-config.txt", database);
    read_by(&folder, "uid=0(root) gid=0(root)", "");
    folder
}

fn read_by(folder: &TempDir, identity: &str, admin_level: &str) {
    edit(folder, "capture.json", |text| {
        let mut manifest: Value = serde_json::from_str(&text).unwrap();
        for (query, answer) in [("identity", identity), ("admin-level", admin_level)] {
            fs::write(folder.path().join(format!("{query}.txt")), format!("{answer}\n")).unwrap();
            manifest["answers"][query] = serde_json::json!({"status": 0, "stderr": ""});
        }
        manifest.to_string()
    });
}

/// Waits for the second poll, as the first may be published before a slow source is in.
fn serve(folder: &TempDir, flags: &[&str]) -> Server {
    let collectors = ["--collector.users", "--collector.jobs", "--interval=200ms"];
    let server = Server::start(exporter().arg(replay_flag(folder)).args(collectors).args(flags));
    server.scrape();
    server.poll_again();
    server
}

fn withheld(server: &Server) -> String {
    Vec::from_iter(server.scrape().by("detail", "exporter_gap_info", &[("gap", "withheld")]).into_keys())
        .join(" ")
}

/// The subjects of which no route gives the name.
fn missing(server: &Server) -> String {
    let served = ["/metrics", "/", "/api/v1/gpus"].map(|path| server.get(path).unwrap()).concat();
    // The page explains that "a short job may fit".
    let served = served.replace("short job", "");
    let missing = NAMES.into_iter().filter(|(_, name)| !served.contains(name));
    missing.map(|(subject, _)| subject).collect::<Vec<_>>().join(" ")
}

fn api(server: &Server) -> Value {
    serde_json::from_str(&server.get("/api/v1/gpus").unwrap()).unwrap()
}

#[test]
fn each_word_in_either_file_withholds_its_names_and_no_others() {
    for (word, subjects, names) in [
        ("none", "", ""),
        ("events", "", ""),
        ("accounts", "accounts", "accounts jobs"),
        ("users", "users", "users"),
        ("usage", "accounts users", "accounts jobs users"),
        ("jobs", "accounts jobs users", "accounts jobs users"),
        ("reservations", "reservations", "reservations"),
        ("nodes", "nodes", "nodes"),
        ("partitions", "partitions", "partitions"),
    ] {
        for (controller, database) in [(word, "none"), ("none", word)] {
            let folder = lab("24.11", controller, database);
            let server = serve(&folder, &[]);
            assert_eq!([withheld(&server), missing(&server)], [subjects, names], "{controller} {database}");
        }
    }
}

#[test]
fn word_of_a_later_slurm_withholds_everything() {
    let folder = lab("24.11", "licenses", "none");
    assert_eq!(missing(&serve(&folder, &[])), "accounts jobs nodes partitions reservations users");
}

#[test]
fn with_everything_hidden_the_totals_stay_and_the_log_says_why_once() {
    let folder = lab("24.11", EVERY_WORD, EVERY_WORD);
    let (private, open) = (serve(&folder, &[]), serve(&folder, &["--web.ignore-private-data"]));
    assert_eq!([missing(&open), withheld(&open)], ["", ""]);
    let (public, whole) = (private.scrape(), open.scrape());
    for family in
        ["devices", "mig_slices", "pending_devices", "idle_wanted_cause_devices", "maintenance_devices"]
    {
        assert!(public.sum(family, &[]) > Some(0), "{family}");
        assert_eq!(public.series(family, &[]), whole.series(family, &[]));
    }
    assert_eq!(private.log().matches("Withheld from readers").count(), 1, "{}", private.log());

    let overview = api(&private);
    assert!(overview["nodes"].is_null() && overview["partitions"].is_null());
    assert_eq!((each(&overview["withheld"]).count(), &overview["reservations_known"]), (6, &false.into()));
    assert!(each(&overview["types"]).all(|row| each(&row["free_until"]).count() == 0));
    assert!(each(&api(&open)["types"]).any(|row| each(&row["free_until"]).count() > 0));
    let page = private.get("/").unwrap();
    assert!(page.contains("Free now") && page.contains("nodes, partitions, coming reservations"));

    let free = |flags: &[&str]| command(&[&["free", "--from", &private.address], flags].concat());
    let summary = free(&[]).ok().stdout;
    assert!(summary.contains("(all)") && summary.contains("Not shown without a password"), "{summary}");
    free(&["--nodes"]).failed().saying("shows nodes only with a password");
    free(&["--gpus=1"]).failed().saying("only with a password");
    free(&["--partition=gpu"]).failed().saying("shows partitions only with a password");
}

#[test]
fn slurmdbd_is_asked_without_accounting_too_and_withholds_until_it_answers() {
    let folder = lab("24.11", "none", "none");
    assert_eq!(withheld(&serve(&folder, &["--no-accounting"])), "");
    edit(&folder, "database-config.txt", |_| String::new());
    assert_eq!(withheld(&serve(&folder, &["--no-accounting"])), "accounts jobs reservations users");
    edit(&folder, "config.txt", |text| text.replace("accounting_storage/slurmdbd", "(null)"));
    assert_eq!(withheld(&serve(&folder, &["--no-accounting"])), "");
}

#[test]
fn slurm_26_05_hides_slurmdbds_setting_which_matters_only_for_an_operator() {
    let folder = lab("26.05", "none", "none");
    for (level, subjects) in [("Operator", "accounts jobs reservations users"), ("None", "")] {
        read_by(&folder, "uid=1002(monitor) gid=1002(monitor)", level);
        assert_eq!(withheld(&serve(&folder, &[])), subjects, "{level}");
    }
}

#[test]
fn slurmrestd_withholds_what_its_version_does_not_show() {
    let everything = "accounts jobs nodes partitions reservations users";
    for (release, subjects) in
        [("22.05", everything), ("24.11", everything), ("26.05", "accounts jobs reservations users")]
    {
        let folder = copy_capture(format!("tests/fixtures/slurm-rest/{release}/rest"));
        let server = serve(&folder, &[]);
        assert_eq!([withheld(&server), missing(&server)], [subjects; 2], "{release}");
    }
}

#[test]
fn lsf_withholds_from_level_1_and_while_its_level_is_not_known() {
    let of_jobs = "accounts jobs users";
    for (answer, subjects) in
        [("SECURE_JOB_INFO_LEVEL = 0\n", ""), ("SECURE_JOB_INFO_LEVEL = 1\n", of_jobs), ("", of_jobs)]
    {
        let folder = copy_capture("tests/fixtures/lsf/cluster");
        edit(&folder, "bparams.txt", |_| answer.to_owned());
        let server = serve(&folder, &[]);
        assert_eq!(withheld(&server), subjects, "{answer}");
        assert_eq!(server.scrape().text.contains("account=\"default\""), subjects.is_empty(), "{answer}");
    }
}

#[test]
fn problem_that_quotes_a_record_is_withheld() {
    for (word, is_quoted) in [("none", true), ("accounts", false)] {
        let folder = lab("24.11", word, "none");
        edit(&folder, "reservations.txt", |_| "ReservationName=physics-course\n".to_owned());
        let overview = api(&serve(&folder, &[]));
        let source = each(&overview["sources"]).find(|source| source["source"] == "reservations").unwrap();
        assert_eq!(source["problem"].as_str().unwrap().contains("physics"), is_quoted, "{source}");
    }
}

#[test]
fn coming_maintenance_counts_within_a_day_unless_it_is_always_near() {
    // The reservation `later` has plain1, with four GPUs, from two days after the recording.
    let clock = |folder: &TempDir| {
        let manifest: Value = serde_json::from_str(&read(folder.path().join("capture.json"))).unwrap();
        manifest["clock"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second()
    };
    let later = regex::Regex::new(r"(later StartTime=)\d+(.* Flags=)").unwrap();
    for (hours, flags, coming) in [
        (23, "MAINT", 4),
        (25, "MAINT", 0),
        (2, "MAINT,WEEKLY", 4),
        (2, "MAINT,DAILY", 0),
        (2, "MAINT,TIME_FLOAT", 0),
        (2, "", 0),
    ] {
        let folder = lab("24.11", "none", "none");
        let changed = format!("${{1}}{}${{2}}{flags},", clock(&folder) + hours * 3600);
        edit(&folder, "reservations.txt", |text| later.replace(&text, changed).into_owned());
        let metrics = command(&["metrics", &replay_flag(&folder)]).ok();
        let phases =
            ["active", "coming"].map(|phase| metrics.sum("maintenance_devices", &[("phase", phase)]));
        assert_eq!(phases, [Some(4), Some(coming)], "{hours} {flags}");
    }
}

#[test]
fn ordinary_user_gets_plain_notes_and_no_advice_for_administrators() {
    let folder = lab("24.11", "accounts,jobs,reservations,usage,users", "accounts,jobs,usage,users");
    read_by(&folder, "uid=1000(alice) gid=1000(alice)", "None");
    let replay = |args: &str| run(exporter().args(args.split(' ')).arg(replay_flag(&folder)));
    let pending =
        replay("jobs --pending --format=json").ok().rows()[0]["job_id"].as_str().unwrap().to_owned();
    for (args, note) in [
        ("free", "Other users' jobs are hidden."),
        ("free", "Reservations are hidden, so one may be coming."),
        (&format!("why {pending}"), "Other users' jobs are hidden from you"),
        ("jobs", "Only your own jobs count"),
        ("jobs --running", "Only your own jobs count"),
        ("report --by=user", "Only your own jobs count"),
    ] {
        let printed = replay(args);
        // The lab has devices of unknown size, which fail a bill.
        assert_eq!(printed.succeeded, !args.starts_with("report"), "{args}: {}", printed.stderr);
        let all = printed.stdout.clone() + &printed.stderr;
        assert!(all.contains(note) && !all.contains("sacctmgr"), "{args}: {all}");
        assert!(
            printed.stderr.lines().all(|line| line.starts_with("hpc-gpu-exporter: ")),
            "{}",
            printed.stderr
        );
    }
    replay("free --log.level=debug").saying("AdminLevel=Operator");
    replay("metrics").saying("AdminLevel=Operator");
}
