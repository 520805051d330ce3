//! Which job holds which GPU.

use serde_json::{Value, json};

use crate::site::{Fields, Site, node};
use crate::support::{Exposition, Printed, read, run};

const START: u64 = 1_700_000_100;

/// A job's id, its nodes, its TRES, and its `gres_detail`.
type Job<'a> = (&'a str, &'a str, &'a str, &'a [&'a str]);

const SHARING: [Job<'_>; 2] =
    [("1", "n1", "gres/gpu=2", &["gpu:a100:2(IDX:0,3)"]), ("2", "n1", "gres/gpu=1", &["gpu:a100:1(IDX:1)"])];
const SHARED_NODE: &str = "gpu:a100:3(IDX:0-1,3)";

/// Each node has 4 GPUs, and `used` as its `GresUsed`.
fn site(used: &[&str], jobs: &[Job<'_>]) -> Site {
    let site = Site::new();
    let nodes = (1..)
        .zip(used)
        .map(|(number, used)| node(&[("NodeName", &format!("n{number}")), ("GresUsed", used)]));
    site.write("nodes.txt", nodes.collect::<String>()).write("squeue-version.txt", "slurm-wlm 24.05.1\n");
    start(&site, jobs, START);
    site
}

fn start(site: &Site, jobs: &[Job<'_>], time: u64) {
    let detail = |&(id, nodes, _, details): &Job<'_>| {
        let (id, time) = (id.parse::<u64>().unwrap(), json!({"set": true, "number": time}));
        json!({"job_id": id, "start_time": time, "nodes": nodes, "gres_detail": details, "comment": "SECRET"})
    };
    let answer = json!({"jobs": jobs.iter().map(detail).collect::<Vec<Value>>()}).to_string();
    // Slurm passes on bytes that are not UTF-8.
    site.write(
        "job-details.txt",
        answer.bytes().map(|byte| if byte == b'T' { 0xff } else { byte }).collect::<Vec<_>>(),
    );
    let time = time.to_string();
    let rows: Vec<_> = (jobs.iter())
        .map(|&(id, hosts, tres, _)| {
            [("id", id), ("state", "RUNNING"), ("start", &time), ("hosts", hosts), ("tres", tres)]
        })
        .collect();
    site.set_jobs(&rows.iter().map(|row| &row[..]).collect::<Vec<Fields<'_>>>());
}

fn metrics(site: &Site) -> Printed {
    run(site.live().args(["metrics", "--collector.jobs"])).ok()
}

fn holdings(metrics: &Exposition) -> String {
    metrics.holdings().join("; ")
}

#[test]
fn only_gpu_job_of_its_nodes_needs_no_query() {
    let jobs: [Job<'_>; 2] = [("1", "n[1-2]", "gres/gpu=3", &[]), ("2", "n1", "cpu=1", &[])];
    let site = site(&["gpu:a100:2(IDX:1,3)", "gpu:a100:1(IDX:2)"], &jobs);
    assert_eq!(holdings(&metrics(&site)), "1 n1 running 2 [1, 3]; 1 n2 running 1 [2]");
    assert_eq!(site.asked("job-details"), [""; 0]);
}

#[test]
fn declared_numbering_does_not_hold_on_a_node_with_mig() {
    let jobs: [Job<'_>; 2] = [("1", "n1", "gres/gpu=1", &[]), ("2", "n2", "gres/gpu=1", &[])];
    let site = site(&[], &jobs);
    let whole = node(&[("GresUsed", "gpu:a100:1(IDX:1)")]);
    let used = ("GresUsed", "gpu:a100:1(IDX:1),gpu:3g.40gb:0(IDX:N/A)");
    site.write("nodes.txt", whole + &node(&[("NodeName", "n2"), ("Gres", "gpu:a100:2,gpu:3g.40gb:2"), used]));
    for declared in ["pci", "minor"] {
        let metrics =
            run(site.live().args(["metrics", "--collector.jobs", "--gpu-numbering", declared])).ok();
        for (node, numbering) in [("n1", declared), ("n2", "unknown")] {
            assert_eq!(metrics.sum("job_device_info", &[("node", node), ("numbering", numbering)]), Some(1));
        }
    }
}

#[test]
fn jobs_that_share_a_node_are_asked_about_once_for_each_start() {
    let site = site(&[SHARED_NODE], &SHARING);
    let server = site.serve(&["--collector.jobs", "--gpu-numbering=minor"]);
    server.scrape_until("five polls", |scrape| {
        site.asked("jobs").len() > 5
            && holdings(scrape) == "1 n1 running 2 [0, 3]; 2 n1 running 1 [1]"
            && scrape.sum("job_device_info", &[("numbering", "minor")]) == Some(3)
    });
    assert_eq!(site.asked("job-details"), ["--local -a --json --jobs=1,2"]);

    let requeued: [Job<'_>; 2] = [
        ("1", "n1", "gres/gpu=2", &["gpu:a100:2(IDX:0-1)"]),
        ("2", "n1", "gres/gpu=1", &["gpu:a100:1(IDX:3)"]),
    ];
    start(&site, &requeued, START + 1);
    server.scrape_until("the new indices", |scrape| {
        holdings(scrape) == "1 n1 running 2 [0, 1]; 2 n1 running 1 [3]"
    });
}

#[test]
fn nothing_more_is_asked_without_the_collector() {
    let site = site(&[SHARED_NODE], &SHARING);
    run(site.live().arg("metrics")).ok();
    assert_eq!(site.asked("squeue-version").len() + site.asked("job-details").len(), 0);
}

#[test]
fn squeue_that_would_print_the_whole_queue_is_not_asked() {
    for version in ["slurm 24.05.0", "slurm-wlm 22.05.8", "a wrapper 99.1.1"] {
        let site = site(&[SHARED_NODE], &SHARING);
        let metrics = metrics(site.write("squeue-version.txt", version)).saying("24.05.1");
        assert_eq!(holdings(&metrics), "1 n1 running 2 []; 2 n1 running 1 []");
        assert_eq!(site.asked("job-details"), [""; 0]);
    }
}

#[test]
fn failed_query_leaves_the_counts() {
    for fault in ["echo 'no such plugin' >&2; exit 1", "echo '{\"jobs\": ['; exit"] {
        let site = site(&[SHARED_NODE], &SHARING);
        let metrics = metrics(site.write("job-details.sh", fault)).saying("GPU indices");
        assert_eq!(holdings(&metrics), "1 n1 running 2 []; 2 n1 running 1 []");
    }
}

#[test]
fn indices_that_do_not_add_up_are_left_out() {
    for used in ["gpu:a100:3(IDX:0-2)", "gpu:a100:4(IDX:0-3)", "gpu:4", "gpu:a100:3(IDX:0-4000000000)"] {
        assert_eq!(
            holdings(&metrics(&site(&[used], &SHARING))),
            "1 n1 running 2 []; 2 n1 running 1 []",
            "{used}"
        );
    }
    let overlapping = [SHARING[0], ("2", "n1", "gres/gpu=1", &["gpu:a100:1(IDX:3)"])];
    for used in ["gpu:a100:2(IDX:0,3)", "gpu:3"] {
        assert_eq!(holdings(&metrics(&site(&[used], &overlapping))), "1 n1 running 2 []; 2 n1 running 1 []");
    }
}

#[test]
fn on_a_node_that_lists_no_indices_even_the_only_job_is_asked_about() {
    let site = site(&["gpu:2"], &[("1", "n1", "gres/gpu=2", &["gpu:2(IDX:0,3)"])]);
    site.serve(&["--collector.jobs"])
        .scrape_until("its indices", |scrape| holdings(scrape) == "1 n1 running 2 [0, 3]");
}

#[test]
fn uneven_job_has_a_count_only_where_its_node_agrees() {
    let jobs = |details| [("1", "n[1-2]", "gres/gpu=3", details), SHARING[1]];
    let used = [SHARED_NODE, "gpu:a100:1(IDX:2)"];
    for (details, expected) in [
        (
            &["gpu:a100:2(IDX:0,3)", "gpu:a100:1(IDX:2)"][..],
            "1 n1 running 2 [0, 3]; 1 n2 running 1 [2]; 2 n1 running 1 [1]",
        ),
        (&["gpu:a100:1(IDX:2)", "gpu:a100:2(IDX:0,3)"], "2 n1 running 1 []"),
        (&["gpu:a100:0(IDX:)", "gpu:a100:0(IDX:)"], "2 n1 running 1 []"),
        (&[], "2 n1 running 1 []"),
    ] {
        assert_eq!(holdings(&metrics(&site(&used, &jobs(details)))), expected, "{details:?}");
    }
}

#[test]
fn shards_name_their_device_only_if_every_gpu_has_shards() {
    for (shards, expected) in [
        ("shard:2(0/4,0/4,2/4,0/4)", "1 n1 running 2 [0, 3]; 2 n1 shared 1 [2]"),
        ("shard:2(0/4,2/4)", "1 n1 running 2 []; 2 n1 shared 1 []"),
        ("shard:2(IDX:2)", "1 n1 running 2 []; 2 n1 shared 1 []"),
        ("shard:2(2/4,0/4,0/4,0/4)", "1 n1 running 2 []; 2 n1 shared 1 []"),
    ] {
        let site = site(&["gpu:a100:2(IDX:0,3)"], &[SHARING[0], ("2", "n1", "gres/shard=2", &[shards])]);
        assert_eq!(holdings(&metrics(&site)), expected, "{shards}");
    }
}

#[test]
fn many_new_jobs_are_asked_about_in_turns_even_if_some_get_no_answer() {
    let ids: Vec<_> = (1..=300).map(|id| id.to_string()).collect();
    let jobs: Vec<Job<'_>> = ids.iter().map(|id| (id.as_str(), "n1", "gres/shard=1", &[][..])).collect();
    let site = site(&["gpu:a100:0(IDX:N/A)"], &jobs);
    site.serve(&["--collector.jobs"]).scrape_until("two queries", |_| site.asked("job-details").len() > 2);
    let asked = site.asked("job-details");
    assert_eq!(asked[0], format!("--local -a --json --jobs={}", ids[..250].join(",")));
    assert!(asked[1].contains(&ids[250..].join(",")) && asked[1].split(',').count() == 250, "{}", asked[1]);
}

#[test]
fn capture_keeps_the_indices_and_not_the_rest_of_a_job() {
    let site = site(&[SHARED_NODE], &SHARING);
    for (folder, flags, node) in [("plain", &[][..], "n1"), ("anonymized", &["--anonymize"], "node00001")] {
        run(site.live().args(["capture", "--collector.jobs"]).arg(site.path(folder)).args(flags)).ok();
        assert!(!read(site.path(folder).join("job-details.txt")).contains("SECRE"));
        let replayed =
            run(site.live().args(["metrics", "--collector.jobs", "--replay"]).arg(site.path(folder))).ok();
        assert_eq!(holdings(&replayed), format!("1 {node} running 2 [0, 3]; 2 {node} running 1 [1]"));
    }
}

#[test]
fn suspended_job_says_so_beside_its_nodes() {
    let site = site(&["gpu:a100:1(IDX:2)", "gpu:a100:1(IDX:0)"], &[]);
    site.set_jobs(&[&[("state", "SUSPENDED"), ("hosts", "n[1-2]"), ("tres", "gres/gpu=2")]]);
    let metrics = metrics(&site);
    assert_eq!(holdings(&metrics), "1 n1 suspended 1 [2]; 1 n2 suspended 1 [0]");
    assert_eq!(
        metrics.sum("job_info", &[("raw_job_id", "1"), ("partition", "gpu"), ("qos", "normal")]),
        Some(1)
    );

    let listed = |format| run(site.replay().args(["jobs", "--running", "--format", format])).ok();
    let row = &listed("json").rows()[0];
    assert_eq!((&row["hosts"], &row["suspended"]), (&json!(["n1", "n2"]), &json!(true)));
    let (csv, table) = (listed("csv").stdout, listed("table").stdout);
    assert!(csv.contains(",granted_pe,hosts,suspended\n") && csv.ends_with(",n1 n2,true\n"), "{csv}");
    assert!(
        table.contains(" HOSTS\n") && table.contains(" suspended ") && table.ends_with(" n1,n2\n"),
        "{table}"
    );
}
