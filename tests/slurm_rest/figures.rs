//! The replies give what the commands gave at the same moment, whatever their version leaves out.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::restd::{ALL_UP, RELEASES, Restd, figures, replay, sources_up, unpack};
use crate::support::{Server, exporter, in_repository, read, run};

#[test]
fn figures_and_runs_equal_those_of_the_commands() {
    for release in RELEASES {
        let [commands, rest] = ["commands", "rest"].map(|transport| unpack(release, transport));
        let [expected, found] = [&commands, &rest].map(|folder| replay(folder.path(), &["metrics"]));
        assert_eq!(sources_up(&found), ALL_UP, "{release}: {}", found.stderr);
        // Only 26.05's API shows PreemptType, and 22.05's commands do not tell which GPUs a shared node's jobs hold.
        let left_out: &[&str] = match release {
            "22.05" => &["preemptible_devices", "job_node_devices", "job_device_info"],
            "24.11" => &["preemptible_devices"],
            _ => &[],
        };
        let [found_figures, expected_figures] = [&found, &expected].map(|metrics| {
            let mut lines = figures(metrics);
            lines.retain(|line| {
                !left_out.iter().any(|family| line.contains(family)) && !line.contains(r#"gap="api""#)
            });
            lines
        });
        assert_eq!(found_figures, expected_figures, "{release}");
        let all = found.holdings();
        for held in expected.holdings() {
            assert!(all.iter().any(|whole| whole.starts_with(held.trim_end_matches("[]"))), "{held} {all:?}");
        }

        let [expected, found] = [&commands, &rest].map(|folder| {
            let mut rows = replay(folder.path(), &["jobs", "--all", "--format=json"]).rows();
            rows.sort_by_key(ToString::to_string);
            rows
        });
        assert!(found.iter().any(|run| run["outcome"] == "requeued"));
        assert_eq!(found, expected, "{release}");
    }
}

#[test]
fn tasks_beyond_a_limit_are_those_that_were_submitted_beyond_it() {
    for release in RELEASES {
        let truth = read(in_repository("tests/fixtures/slurm-rest").join(release).join("truth.json"));
        let truth: Value = serde_json::from_str(&truth).unwrap();
        let beyond = truth["pending"].as_array().unwrap().iter().filter_map(|job| {
            Some((job["id"].to_string(), job["tasks"].as_u64()? - job["allowed_tasks"].as_u64()?))
        });
        let listed = replay(unpack(release, "rest").path(), &["jobs", "--pending", "--format=json"]).rows();
        let found = listed.iter().filter(|job| job["reason"] == "limit").map(|job| {
            let id = job["job_id"].as_str().unwrap().split('_').next().unwrap();
            (id.to_owned(), job["tasks"].as_u64().unwrap())
        });
        assert_eq!(BTreeMap::from_iter(found), BTreeMap::from_iter(beyond), "{release}");
    }
}

#[test]
fn newest_version_is_found_and_an_older_one_asked_where_it_tells_more() {
    for (release, served, newest, exception) in [
        ("22.05", vec![36, 37, 38], 38, None),
        ("22.05", vec![37, 38, 39], 39, Some("/slurm/v0.0.38/partitions")),
        ("24.11", vec![39, 40], 40, None),
        ("24.11", vec![40, 41, 42], 42, None),
        ("26.05", vec![44, 45, 46], 45, Some("/slurm/v0.0.44/jobs")),
    ] {
        let restd = Restd::start(release);
        restd.state().versions = served;
        assert_eq!(sources_up(&restd.metrics()), ALL_UP);
        let mut others = restd.paths();
        others.retain(|path| !path.contains(&format!("/v0.0.{newest}/")));
        let search = (newest + 1..=45).rev().map(|version| format!("/slurm/v0.0.{version}/diag"));
        assert_eq!(others, Vec::from_iter(search.chain(exception.map(String::from))));
    }
    let restd = Restd::start("26.05");
    restd.state().versions = vec![45];
    assert_eq!(sources_up(&restd.metrics()), ALL_UP);
    restd.state().versions = vec![37, 46];
    restd.metrics().failed().saying("none of the APIs v0.0.38 to v0.0.45");
}

#[test]
fn host_of_a_slinky_node_comes_from_its_comment_and_is_anonymized() {
    let (restd, folder) = (Restd::start("26.05"), TempDir::new().unwrap());
    let pod = json!({"namespace": "slurm", "podName": "slurm-worker-slinky-0", "node": "worker-17"});
    restd.edit_record("nodes", "a100-1", |node| node["comment"] = pod.to_string().into());
    assert_eq!(restd.metrics().sum("node_host_info", &[("node", "a100-1"), ("host", "worker-17")]), Some(1));
    run(restd.exporter().args(["capture", "--anonymize"]).arg(folder.path())).ok();
    assert!(!read(folder.path().join("rest-nodes.txt")).contains("worker"));
}

#[test]
fn array_that_is_cut_short_counts_its_listed_tasks_and_names_the_remedy() {
    let restd = Restd::start("22.05");
    let whole = restd.metrics().sum("pending_jobs", &[]).unwrap();
    restd.edit_record("jobs", "p-array-list", |job| job["array_task_string"] = "1,4,7-9,1...".into());
    let metrics = restd.metrics().saying("SLURM_BITSTR_LEN=0");
    assert_eq!((metrics.sum("pending_jobs", &[]), metrics.rejected("jobs")), (Some(whole - 40 + 5), 1));
}

#[test]
fn array_that_is_cut_short_keeps_the_ids_of_its_tasks() {
    // As the lab's workload submits `p-array-list`.
    let submitted = Vec::from_iter((1..=40).map(|n| (n * n / 2 + n).to_string())).join(",");
    for release in RELEASES {
        let folder = unpack(release, "rest");
        let listed = replay(folder.path(), &["jobs", "--pending", "--format=json"]).rows();
        let array = listed.iter().find(|job| job["tasks"] == 40).unwrap();
        let (id, tasks) = array["job_id"].as_str().unwrap().split_once('_').unwrap();
        assert_eq!(tasks, format!("[{submitted}]"), "{release}");
        let why =
            |task: u32| run(exporter().args(["why", &format!("{id}_{task}"), "--replay"]).arg(folder.path()));
        why(840).ok();
        why(2).failed().saying("no GPU job");
    }
}

#[test]
fn task_with_a_record_of_its_own_is_not_counted_again_in_its_array() {
    let restd = Restd::start("24.11");
    let before = restd.metrics().by("reason", "pending_jobs", &[]);
    restd.edit("jobs", |reply| {
        let jobs = reply["jobs"].as_array_mut().unwrap();
        let mut task = jobs.iter().find(|job| job["name"] == "p-array-list").unwrap().clone();
        (task["array_task_string"], task["array_task_id"]) = ("".into(), 840.into());
        task["state_reason"] = "JobHeldUser".into();
        jobs.push(task);
    });
    let after = restd.metrics().by("reason", "pending_jobs", &[]);
    assert_eq!((after["held"], after["priority"]), (before["held"] + 1, before["priority"] - 1));
}

#[test]
fn memory_strands_devices_only_where_some_is_allocated() {
    let restd = Restd::start("24.11");
    restd.edit_record("nodes", "shrink2", |node| {
        (node["real_memory"], node["alloc_memory"]) = (500.into(), 1.into())
    });
    assert_eq!(restd.metrics().node("shrink2"), "stranded=4");
    restd.edit("nodes", |reply| {
        reply["nodes"].as_array_mut().unwrap().iter_mut().for_each(|node| node["alloc_memory"] = 0.into());
    });
    assert_eq!(restd.metrics().node("shrink2"), "free=4");
}

#[test]
fn cluster_defaults_come_from_the_configuration() {
    let restd = Restd::start("26.05");
    restd.edit("config", |reply| {
        reply["slurm_conf"]["JobDefaults"] = json!([{"type": "DefCpuPerGPU", "value": 8}])
    });
    assert_eq!(restd.metrics().node("shrink2"), "stranded=2 free=2");
}

#[test]
fn accounting_is_down_where_no_node_has_gpus_in_its_tres() {
    let restd = Restd::start("24.11");
    restd.edit("nodes", |reply| {
        reply["nodes"].as_array_mut().unwrap().iter_mut().for_each(|node| node["tres"] = "cpu=16".into());
    });
    let metrics = restd.metrics().saying("add gres/gpu to AccountingStorageTRES");
    assert_eq!(sources_up(&metrics), "jobs nodes reservations");
}

#[test]
fn account_that_slurmdbd_does_not_know_is_no_label() {
    let restd = Restd::start("24.11");
    restd.edit_record("jobs", "p-held", |job| job["account"] = "typed by a user".into());
    assert_eq!(restd.metrics().sum("account_pending_devices", &[("account", "unknown")]), Some(4));
}

#[test]
fn oldest_api_spreads_reserved_cores_over_the_nodes() {
    let restd = Restd::start("22.05");
    restd.edit_record("reservations", "whole", |reservation| {
        (reservation["node_list"], reservation["end_time"]) = ("shrink2".into(), 4_000_000_000_u64.into());
        (reservation["core_spec_cnt"], reservation["core_count"]) = (1.into(), 15.into());
        reservation["start_time"] = 1.into();
    });
    assert_eq!(restd.metrics().node("shrink2"), "stranded=3 free=1");
}

#[test]
fn oldest_api_needs_the_name_of_one_among_several_clusters() {
    let restd = Restd::start("22.05");
    let serve = |flags: &[&str], state: &TempDir| {
        Server::start(restd.exporter().args(flags).arg("--state-dir").arg(state.path()))
    };
    let keeps_state_of = |name: &str, flags: &[&str]| {
        let state = TempDir::new().unwrap();
        serve(flags, &state).scrape_until("every source", |metrics| sources_up(metrics) == ALL_UP);
        let mut files = state.path().read_dir().unwrap().map(|file| file.unwrap().file_name());
        assert!(files.any(|file| file.to_str().unwrap().contains(name)));
    };
    restd.set("clusters", "200 OK", r#"{"clusters": [{"name": "first"}]}"#);
    keeps_state_of("first", &[]);
    restd.set("clusters", "200 OK", r#"{"clusters": [{"name": "first"}, {"name": "second"}]}"#);
    keeps_state_of("second", &["--slurm.rest-cluster=Second"]);

    let state = TempDir::new().unwrap();
    let server = serve(&[], &state);
    server.scrape_until("the advice", |metrics| {
        sources_up(metrics) == "jobs nodes reservations" && server.log().contains("--slurm.rest-cluster")
    });
}

#[test]
fn cluster_that_the_server_does_not_serve_is_refused() {
    for release in ["22.05", "24.11", "26.05"] {
        let restd = Restd::start(release);
        restd.set("clusters", "200 OK", r#"{"clusters": [{"name": "lab"}]}"#);
        assert_eq!(sources_up(&run(restd.metrics_command().env("SLURM_CLUSTERS", "lab")).ok()), ALL_UP);
        for command in ["report", "free"] {
            run(restd.exporter().env("SLURM_CLUSTERS", "small").arg(command))
                .failed()
                .saying("use one of small");
        }
    }
}
