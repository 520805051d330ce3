//! The machine that a node runs on, which dcgm-exporter names.

use tempfile::TempDir;

use crate::site::{Site, node};
use crate::support::{Exposition, exporter, read, run};

const POD: &str = r#"{"namespace":"slurm","podName":"slurm-worker-slinky-0","node":"worker-17"}"#;

/// `rest` follows `NodeHostName=` on the line of the node n1.
fn site(rest: &str) -> Site {
    let site = Site::new();
    site.write("nodes.txt", format!("{} NodeHostName={rest}\n", node(&[]).trim_end()));
    site
}

fn hosts(metrics: &Exposition) -> Vec<String> {
    metrics.by("host", "node_host_info", &[]).into_keys().collect()
}

#[test]
fn host_is_the_host_name_or_where_slinky_runs_the_pod() {
    for (rest, expected) in [
        ("gpu01.example.org", &["gpu01.example.org"][..]),
        ("gpu01 Comment=rack 4", &["gpu01"]),
        (r#"gpu01 Comment={"node":"not a pod"}"#, &["gpu01"]),
        (&format!("slinky-0 Comment={POD}"), &["worker-17"]),
        (&format!("slinky-0 Reason=fans [root@1700000000] Comment={POD} Extra=more"), &["worker-17"]),
        // Slinky before 1.0 does not say where the pod runs.
        (r#"slinky-0 Comment={"namespace":"slurm","podName":"slinky-0"}"#, &[]),
    ] {
        assert_eq!(hosts(&site(rest).metrics()), expected, "{rest}");
    }
}

#[test]
fn anonymized_capture_has_an_alias_for_the_host() {
    let (site, folder) = (site(&format!("slinky-0 Comment={POD}")), TempDir::new().unwrap());
    run(site.replay().args(["capture", "--anonymize"]).arg(folder.path())).ok();
    let saved = read(folder.path().join("nodes.txt"));
    assert!(!saved.contains("slinky") && !saved.contains("worker"), "{saved}");
    let metrics = run(exporter().args(["metrics", "--replay"]).arg(folder.path())).ok();
    let [(labels, _)] = &metrics.series("node_host_info", &[])[..] else { panic!("not one host") };
    assert_ne!(labels["node"], labels["host"]);
}
