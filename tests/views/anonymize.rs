//! `capture --anonymize` of every capture in the repository.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::*;

/// What the labs, the demo and the LSF fixture were set up with. `gpu`, `cpu`, `mig` and `shared` name partitions
/// too, but are also the schedulers' own words, so only the labels can show that they are gone.
const NAMES: &str = "alice bob monitor physics chem lab head a100-1 resv1 hidden1 two-gpus whole later firmware \
    short busy busy2 plan susp secret cloud normal low spot high capped p-held y \
    campus astro genomics radiology vision1 large viz sweep scavenger science defaultdepartment ml-course upgrade \
    alpha gpu01 mig01 login1 vision cpu01 gpu.q short.q pbs01 numa01 speech grant1";

fn captures(folder: &Path) -> Vec<PathBuf> {
    if ["capture.json", "capture.json.gz"].iter().any(|name| folder.join(name).exists()) {
        return vec![folder.to_owned()];
    }
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_dir()).flat_map(|path| captures(&path)).collect()
}

fn names_in(folder: &TempDir) -> BTreeSet<&'static str> {
    let answers = folder.path().read_dir().unwrap().map(|file| file.unwrap().path());
    let answers = answers.filter(|path| path.extension().is_some_and(|ending| ending == "txt"));
    let text: String =
        answers.map(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()).collect();
    let words: BTreeSet<_> = text.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c)).collect();
    NAMES.split_whitespace().filter(|name| words.contains(name)).collect()
}

/// The lines of the metrics, of `jobs` and of `report`, without their names and sorted. Also those names.
fn figures(folder: &TempDir) -> (Vec<String>, BTreeSet<String>) {
    let label = Regex::new(
        r#"\b(?:node|host|user|account|parent|department|reservation|partition|qos)="((?:[^"\\]|\\.)*)""#,
    )
    .unwrap();
    let varies = Regex::new(r#"scheduler_reason="(?:[^"\\]|\\.)*"|_seconds\{source=.*"#).unwrap();
    let replay = |args: &str| run(exporter().args(args.split(' ')).arg(replay_flag(folder)));
    let metrics = replay("metrics --collector.users --collector.jobs").ok();
    let names = label.captures_iter(&metrics.stdout).map(|found| found[1].to_owned()).collect();
    let series = metrics.stdout.lines().filter(|line| line.starts_with("hpc_gpu_"));
    let mut lines: Vec<_> =
        series.map(|line| varies.replace(&label.replace_all(line, ""), "").into_owned()).collect();
    for (args, fields) in [
        ("jobs --all --format=json", &["job_id", "gpus", "start", "end"][..]),
        ("jobs --pending --format=json", &["job_id", "gpus", "reason", "cause"]),
        ("report --format=json", &["rows"]),
        ("report --activity --format=json", &["totals"]),
    ] {
        let rows = replay(args).rows();
        lines.extend(
            rows.iter().map(|row| format!("{:?}", Vec::from_iter(fields.iter().map(|&field| &row[field])))),
        );
    }
    lines.sort();
    (lines, names)
}

#[test]
fn every_capture_loses_its_names_and_keeps_its_figures() {
    let alias = Regex::new(
        r"^((user|account|node|reservation|partition|qos|[RSM])?\d+(_mig_unknown)?|root|unknown|)$",
    )
    .unwrap();
    let mut seen = BTreeSet::new();
    for capture in [captures(&in_repository("tests/fixtures")), vec![in_repository("demo")]].concat() {
        let (original, copy) = (copy_capture(&capture), TempDir::new().unwrap());
        run(exporter().args(["capture", "--anonymize", &replay_flag(&original)]).arg(copy.path())).ok();
        seen.extend(names_in(&original));
        assert_eq!(names_in(&copy), BTreeSet::new(), "{}", capture.display());

        let ((before, _), (after, names)) = (figures(&original), figures(&copy));
        let differing = before.iter().zip(&after).find(|(before, after)| before != after);
        assert_eq!((differing, before.len()), (None, after.len()), "{}", capture.display());
        assert!(names.iter().all(|name| alias.is_match(name)), "{}: {names:?}", capture.display());
    }
    assert_eq!(seen, NAMES.split_whitespace().collect(), "a name that no capture has proves nothing");
}
