//! `capture --anonymize`.

use tempfile::TempDir;

use crate::recording::Recording;
use crate::support::{Printed, exporter, read, run};

/// The values of every series, without the labels that get aliases.
fn figures(metrics: &Printed) -> Vec<String> {
    let private = regex::Regex::new(r#"(node|host|account|partition)="[^"]+""#).unwrap();
    let lines = metrics.stdout.lines().filter(|line| line.starts_with("hpc_gpu_"));
    let steady = lines.filter(|line| !line.contains("source_duration") && !line.contains("source_last"));
    let mut figures: Vec<_> = steady.map(|line| private.replace_all(line, "$1").into_owned()).collect();
    figures.sort();
    figures
}

pub fn check_anonymized(recording: &Recording) {
    let folder = TempDir::new().unwrap();
    run(recording.command().args(["capture", "--anonymize"]).arg(folder.path())).ok();
    let replayed = run(exporter().args(["metrics", "--replay"]).arg(folder.path())).ok();
    assert_eq!(figures(&replayed), figures(&recording.metrics()));
    for file in folder.path().read_dir().unwrap().map(|file| file.unwrap().path()) {
        let text = read(&file);
        for private in [
            "alice",
            "bob",
            "vision",
            "gpu0",
            "cpu01",
            "/home",
            "serial",
            "grant7",
            "\"login\"",
            "rack",
            ".q",
        ] {
            assert!(!text.contains(private), "{private} is in {}", file.display());
        }
    }
}

#[test]
fn capture_from_a_host_without_qconf_has_no_names_and_the_same_figures() {
    check_anonymized(&Recording::of("busy").without_qconf());
}

#[test]
fn patterns_match_the_same_queues_after_anonymizing() {
    for queues in
        ["<hard_req_queue>sh*</hard_req_queue>", "<hard_request name='qname'>!short.q</hard_request>"]
    {
        let job = format!("<slots>1</slots><hard_request name='gpu'>1</hard_request>{queues}");
        let recording = Recording::of("history").with_pending(&job);
        assert!(recording.metrics().sum("partition_pending_devices", &[]) > Some(0), "{queues}");
        check_anonymized(&recording);
    }
}

#[test]
fn patterns_match_the_same_hosts_after_anonymizing() {
    let value = "<resourcevalue name='place' dominance='hf'>rack7</resourcevalue><queue name='short.q'>";
    for (name, pattern) in [("hostname", "gpu0[12]"), ("place", "rack*")] {
        let job = format!(
            "<slots>1</slots><hard_request name='gpu'>9</hard_request><hard_request name='{name}'>{pattern}</hard_request>"
        );
        let recording =
            Recording::of("history").replacing("qhost", "<queue name='short.q'>", value).with_pending(&job);
        assert_eq!(recording.metrics().sum("idle_wanted_devices", &[]), Some(8));
        check_anonymized(&recording);
    }
}
