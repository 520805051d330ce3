//! Every reason that Slurm gives from 22.05 to 26.05, and one that it does not.

use serde_json::{Value, json};

use crate::site::{Fields, Site, node};
use crate::support::{in_repository, read, run};

const GPU: (&str, &str) = ("per-node", "gres/gpu:1");

/// The reasons that say that a partition bars the job.
const BARRED: [&str; 9] = [
    "AccountNotAllowed",
    "QOSNotAllowed",
    "Job's QOS not known, so it can't use this partition (gpu allows high)",
    "Job's QOS not permitted to use this partition (gpu allows high not normal)",
    "Job's QOS not permitted to use this partition (gpu denies normal including normal)",
    "Job's account not known, so it can't use this partition (gpu allows chem)",
    "Job's account not permitted to use this partition (gpu allows chem not physics)",
    "Job's account not permitted to use this partition (gpu denies physics including physics)",
    "uid 1000 not in group permitted to use this partition (gpu). groups allowed: chem",
];

/// The other texts that Slurm puts in a job's `state_desc`.
const SENTENCES: Fields<'static> = &[
    ("resources", "ReqNodeNotAvail, May be reserved for other job"),
    (
        "resources",
        "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions",
    ),
    (
        "resources",
        "Nodes required for job are DOWN, DRAINED, REBOOTING or reserved for jobs in higher priority partitions",
    ),
    ("resources", "Required nodes lack available resources"),
    ("resources", "Required nodes do not fit topology"),
    ("resources", "No suitable topology unit found"),
    ("resources", "No suitable topology unit found for segment"),
    ("resources", "Insufficient resources in topology unit"),
    ("resources", "Weight-based selection could not satisfy request within topology unit"),
    ("resources", "Exceeded maximum node limit during topology allocation"),
    ("resources", "No available nodes in topology"),
    ("unavailable", "ReqNodeNotAvail, UnavailableNodes:n[1-4]"),
    ("reservation", "ReqNodeNotAvail, Reserved for maintenance"),
    ("reservation", "Reservation course is invalid"),
    ("reservation", "Reservation course was deleted"),
    ("reservation", "Reservation course, which this job was running under, has ended"),
    ("held", "job requeued in held state"),
    ("held", "job requeued in special exit state"),
    ("held", "launch failed requeued held"),
    ("held", "launch failure limit exceeded requeued held"),
    ("held", "user env retrieval failed requeued held"),
    ("held", "License request 'ReqNodeNotAvail' is no longer valid, holding job"),
    ("limit", "Job is at or exceeds QOS normal's group wall limit of 10 with 11"),
    (
        "limit",
        "Job is at or exceeds association (acc=physics/user=alice/part=gpu) max TRES(cpu) minutes of 1 with 2",
    ),
    ("other", "burst_buffer/lua: Invalid burst buffer spec (ReqNodeNotAvail)"),
    ("other", "burst_buffer/datawarp: Stage-out in progress"),
    ("other", "Burst buffer pre_run error"),
    ("other", "Burst buffer create_persistent error"),
    ("other", "Could not find burst buffer record"),
    ("other", "Error managing persistent burst buffers"),
    ("other", "Memory resize to 100MB failed on node n1"),
    ("other", "RaisedSignal:53(Real-time signal 19)"),
    ("other", "Unable to load job batch script"),
    ("other", "Unable to load job environment"),
];

/// A site with one job for each reason.
fn site_with(reasons: &[&str]) -> Site {
    let ids = Vec::from_iter((1..=reasons.len()).map(|id| id.to_string()));
    let jobs =
        Vec::from_iter(ids.iter().zip(reasons).map(|(id, reason)| [GPU, ("id", id), ("reason", reason)]));
    let site = Site::new();
    site.write("nodes.txt", node(&[])).set_jobs(&Vec::from_iter(jobs.iter().map(|job| &job[..])));
    site
}

fn reason_gaps(site: &Site) -> Vec<String> {
    site.metrics().by("detail", "exporter_gap_info", &[("gap", "reason")]).into_keys().collect()
}

fn why(site: &Site, job: usize) -> Value {
    run(site.replay().args(["why", &job.to_string(), "--format=json"])).ok().rows().remove(0)
}

#[test]
fn every_reason_of_slurm_has_its_class_and_is_no_gap() {
    // Each line has a class, and words of `job_state_reason.c`.
    let words = read(in_repository("tests/fixtures/slurm-reason-words.txt"));
    let words = words.lines().flat_map(|line| {
        let (class, words) = line.split_once(' ').unwrap();
        words.split(' ').map(move |word| (class, word))
    });
    let all =
        Vec::from_iter(words.chain(SENTENCES.iter().copied()).chain(BARRED.map(|text| ("limit", text))));
    let site = site_with(&Vec::from_iter(all.iter().map(|&(_, reason)| reason)));
    let jobs = run(site.replay().args(["jobs", "--pending", "--format=json"])).ok().rows();
    assert_eq!(jobs.len(), all.len());
    for job in jobs {
        let (class, reason) = all[job["job_id"].as_str().unwrap().parse::<usize>().unwrap() - 1];
        assert_eq!(job["reason"], class, "{reason}");
    }
    assert_eq!(reason_gaps(&site), [""; 0]);
}

#[test]
fn unknown_reason_is_a_gap_that_quotes_no_sentence() {
    let long = "N".repeat(100);
    let site = site_with(&["WaitsForTea", "my secret project is 1 held up", &long]);
    assert_eq!(reason_gaps(&site), [&long[..48], "Other", "WaitsForTea"]);
    assert_eq!(site.metrics().by("reason", "pending_devices", &[]), [("other".to_owned(), 3)].into());
}

#[test]
fn job_that_its_partition_bars_never_starts() {
    let site = site_with(&BARRED);
    for (job, reason) in (1..).zip(BARRED) {
        assert_eq!(why(&site, job)["never_starts"], true, "{reason}");
    }
}

#[test]
fn reason_of_one_partition_does_not_speak_for_all() {
    let site = Site::new();
    let partitions = "PartitionName=gpu State=UP TotalNodes=2\nPartitionName=small State=UP TotalNodes=1\n\
        PartitionName=tiny State=UP TotalNodes=1\nPartitionName=chem State=UP TotalNodes=2 AllowQos=high\n";
    site.write("partitions.txt", partitions).write("nodes.txt", node(&[]) + &node(&[("NodeName", "n2")]));
    let two = [GPU, ("nodes", "2"), ("max-nodes", "2"), ("ntasks", "2"), ("tres", "cpu=2,node=2")];
    for (partitions, reason, planned, class) in [
        ("gpu,small", "PartitionNodeLimit", "", "priority"),
        ("tiny,small", "PartitionNodeLimit", "", "limit"),
        ("gpu,chem", BARRED[3], "", "priority"),
        ("small,chem", BARRED[3], "", "limit"),
        ("gpu,small", "PartitionConfig", "n[1-2]", "priority"),
        ("gpu,small", "PartitionConfig", "", "other"),
    ] {
        site.set_jobs(&[
            &[&two[..], &[("partition", partitions), ("reason", reason), ("planned", planned)]].concat()
        ]);
        assert_eq!(why(&site, 1)["reason"], json!(class), "{partitions} {reason}");
    }
}
