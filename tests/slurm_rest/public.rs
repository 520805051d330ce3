//! Replies of other sites' servers, and of the lab under other settings, served as they are.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::restd::{RELEASES, Restd, gunzip};
use crate::support::{in_repository, read, run};

type Counts = BTreeMap<String, u64>;

/// `untyped` is what an empty type is called.
fn counts(value: &Value, untyped: &str) -> Counts {
    let count = |(name, count): (&String, &Value)| {
        (if name.is_empty() { untyped } else { name }.to_owned(), count.as_u64().unwrap())
    };
    value.as_object().unwrap().iter().map(count).filter(|&(_, count)| count > 0).collect()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

#[test]
#[ignore = "reads ../shared"]
fn public_json_samples_give_their_counts() {
    let (mut nodes, mut jobs) = (0, 0);
    for name in ["nodes-23.11-mig", "24.11-two-types-no-gpu-tres", "25.05-typed", "25.11-untyped"] {
        let folder = in_repository("../shared/captures/slurm-public").join(format!("json-{name}"));
        let files = |beginning: &'static str| {
            let files = folder.read_dir().unwrap().map(|file| file.unwrap());
            files
                .filter(move |file| file.file_name().to_str().unwrap().starts_with(beginning))
                .map(|file| read(file.path()))
        };
        let expected: Value = serde_json::from_str(&read(folder.join("expected.json"))).unwrap();
        let restd = Restd::start("24.11");
        let metrics = restd.set("nodes", "200 OK", files("node").next().unwrap()).metrics().ok();
        assert_eq!(metrics.rejected("nodes"), 0, "{name}: {}", metrics.stderr);
        assert_eq!(metrics.by("node", "node_devices", &[]).len(), entries(&expected["nodes"]).count());
        for (node, facts) in entries(&expected["nodes"]) {
            nodes += 1;
            let by_type =
                |state: &[_]| metrics.by("gpu_type", "node_devices", &[&[("node", &**node)], state].concat());
            assert_eq!(by_type(&[]), counts(&facts["total"], "untyped"), "{node}");
            assert_eq!(by_type(&[("state", "allocated")]), counts(&facts["allocated"], "untyped"), "{node}");
            assert_eq!(
                by_type(&[("state", "unavailable")]).is_empty(),
                facts["availability"] == "usable",
                "{node}"
            );
            if let Some(count) = facts["free_without_cpu"].as_u64() {
                assert_eq!(by_type(&[("state", "stranded")]).values().sum::<u64>(), count, "{node}");
            }
        }

        // A type shows only if some node has it, and one sample lacks its job's node.
        restd.edit("nodes", |reply| {
            let mut node = reply["nodes"][0].clone();
            (node["name"], node["gres"]) = ("another".into(), "gpu:h100:4".into());
            reply["nodes"].as_array_mut().unwrap().push(node);
        });
        for reply in files("job") {
            jobs += 1;
            let id = serde_json::from_str::<Value>(&reply).unwrap()["jobs"][0]["job_id"].to_string();
            let metrics = restd.set("jobs", "200 OK", reply).metrics().ok();
            if let Some(job) = expected["pending_jobs"].get(&id) {
                assert_eq!(job["reason"], "BeginTime");
                assert_eq!(
                    metrics.sum("pending_devices", &[("reason", "begin_time")]),
                    job["gpus"][""].as_u64()
                );
            } else {
                let held = metrics.by("gpu_type", "job_devices", &[("job_id", &id)]);
                assert_eq!(held, counts(&expected["running_jobs"][&id]["gpus"], "untyped"), "{name} {id}");
            }
        }
    }
    assert_eq!((nodes, jobs), (10, 8));
}

#[test]
#[ignore = "reads ../shared"]
fn public_lab_replies_give_true_allocations_whatever_is_accounted() {
    for (release, scenario) in
        RELEASES.into_iter().flat_map(|release| [(release, "untyped"), (release, "no-gpu")])
    {
        let folder = in_repository("../shared/captures/slurm").join(format!("{release}-{scenario}-tres"));
        let truth: Value = serde_json::from_str(&read(folder.join("truth.json"))).unwrap();
        let restd = Restd::start(release);
        for reply in ["nodes", "jobs"] {
            restd.set(reply, "200 OK", gunzip(&folder.join(format!("rest-{reply}.json.gz"))));
        }
        let mut held = Counts::new();
        for (_, node) in entries(&truth["nodes"]) {
            for (gpu_type, gpus) in entries(&node["gpus"]).filter(|(_, gpus)| gpus["allocated"] != 0) {
                let gpu_type = if gpu_type.is_empty() { "untyped" } else { gpu_type };
                *held.entry(gpu_type.to_owned()).or_default() += gpus["allocated"].as_u64().unwrap();
            }
        }
        let metrics = run(restd.metrics_command().arg("--no-accounting")).ok();
        assert_eq!(metrics.by("gpu_type", "job_devices", &[]), held, "{release} {scenario}");
        held.extend(["l40s", "t4"].map(|under_shares| (under_shares.to_owned(), 1)));
        assert_eq!(
            metrics.by("gpu_type", "devices", &[("state", "allocated")]),
            held,
            "{release} {scenario}"
        );
    }
}
