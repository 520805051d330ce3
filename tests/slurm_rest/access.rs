//! What `PrivateData` may hide is missing, and never zero.

use serde_json::json;

use crate::restd::{ALL_UP, Restd, sources_up, token, token_with};
use crate::support::{Server, run};

const SEES_ALL: &str = "--slurm.rest-sees-all";

fn without_operators(release: &str) -> Restd {
    let restd = Restd::start(release);
    restd.edit("user", |reply| reply["users"][0]["administrator_level"] = json!(["None"]));
    restd
}

fn up_as(restd: &Restd, user: &str, flags: &[&str]) -> String {
    sources_up(&run(restd.metrics_command().env("SLURM_JWT", token(user)).args(flags)))
}

#[test]
fn ordinary_user_has_to_be_vouched_for() {
    for release in ["22.05", "24.11"] {
        let restd = without_operators(release);
        let metrics = restd.metrics().ok().saying("AdminLevel=Operator").saying(SEES_ALL);
        assert_eq!((sources_up(&metrics).as_str(), metrics.sum("pending_jobs", &[])), ("nodes", None));
        assert_eq!(up_as(&restd, "monitor", &[SEES_ALL]), ALL_UP);
        assert_eq!(up_as(&restd, "root", &[]), ALL_UP);
    }
}

#[test]
fn configuration_decides_where_the_server_tells_it() {
    let restd = without_operators("26.05");
    assert_eq!(up_as(&restd, "monitor", &[]), "jobs nodes reservations");
    restd.edit("config", |reply| reply["slurm_conf"]["PrivateData"] = json!(["reservations"]));
    assert_eq!(up_as(&restd, "monitor", &[SEES_ALL]), "accounting jobs nodes");
    restd.edit("config", |reply| reply["slurm_conf"]["PrivateData"] = json!(["jobs", "usage"]));
    assert_eq!(up_as(&restd, "monitor", &[SEES_ALL]), "nodes reservations");
    assert_eq!(up_as(&restd, "slurm", &[]), ALL_UP);
}

#[test]
fn empty_queue_beside_busy_nodes_is_hidden_until_jobs_show_again() {
    let (restd, state) = (without_operators("24.11"), tempfile::TempDir::new().unwrap());
    let jobs = restd.body("jobs");
    restd.edit("jobs", |reply| reply["jobs"] = json!([]));
    let server =
        Server::start(restd.exporter().args([SEES_ALL, "--interval=1s", "--state-dir"]).arg(state.path()));
    let metrics = server.scrape_until("only the nodes", |metrics| sources_up(metrics) == "nodes");
    assert_eq!(metrics.sum("pending_jobs", &[]), None);
    restd.set("jobs", "200 OK", jobs);
    server.scrape_until("every source", |metrics| sources_up(metrics) == ALL_UP);
}

#[test]
fn empty_queue_beside_idle_nodes_is_zero() {
    let restd = without_operators("24.11");
    restd.edit("jobs", |reply| reply["jobs"] = json!([])).edit("nodes", |reply| {
        reply["nodes"].as_array_mut().unwrap().iter_mut().for_each(|node| node["alloc_cpus"] = 0.into());
    });
    assert_eq!(run(restd.metrics_command().arg(SEES_ALL)).sum("pending_jobs", &[]), Some(0));
}

#[test]
fn operator_outlasts_an_outage_of_slurmdbd_but_not_a_demotion() {
    let (restd, state) = (Restd::start("24.11"), tempfile::TempDir::new().unwrap());
    restd.edit("reservations", |reply| reply["reservations"] = json!([]));
    let server = Server::start(restd.exporter().args(["--interval=1s", "--state-dir"]).arg(state.path()));
    server.scrape_until("every source", |metrics| sources_up(metrics) == ALL_UP);

    restd.set("user", "502 BAD GATEWAY", "").state().requests.clear();
    let metrics = server.scrape_until("three polls", |metrics| {
        restd.paths().iter().filter(|path| path.ends_with("/reservations")).count() >= 3
            && !metrics.is_up("accounting")
    });
    assert_eq!(sources_up(&metrics), "jobs nodes reservations");

    restd.set("user", "200 OK", r#"{"users": []}"#);
    server.scrape_until("only the nodes", |metrics| sources_up(metrics) == "nodes");
}

#[test]
fn user_comes_from_the_token_or_the_flag() {
    let restd = Restd::start("24.11");
    let with = |claims, flags: &[&str]| {
        run(restd.metrics_command().env("SLURM_JWT", token_with(claims)).args(flags))
    };
    assert_eq!(sources_up(&with(json!({"username": "monitor"}), &[])), ALL_UP);
    assert_eq!(sources_up(&with(json!({"sub": "7"}), &["--slurm.rest-user=monitor"])), ALL_UP);
    assert!(restd.state().requests.iter().all(|head| head.contains("x-slurm-user-name: monitor")));
    assert_eq!(sources_up(&with(json!({"sub": "7"}), &[]).saying("--slurm.rest-user")), "nodes");
    assert_eq!(sources_up(&with(json!({"sun": "../a@b"}), &[])), "nodes");
    assert!(restd.paths().contains(&"/slurmdb/v0.0.42/user/..%2Fa%40b".to_owned()));
}
