//! `capture` and `--replay` over REST.

use tempfile::TempDir;

use crate::restd::{ALL_UP, RELEASES, Restd, replay, sources_up, unpack};
use crate::support::{Printed, exporter, read, run};

/// The figures that have no name of a node, user, account or reservation.
fn nameless(metrics: &Printed) -> Vec<&str> {
    let names = ["node=", "user=", "account=", "reservation="];
    let figures = crate::restd::figures(metrics);
    figures.into_iter().filter(|line| !names.iter().any(|name| line.contains(name))).collect()
}

#[test]
fn anonymized_capture_has_no_names_and_the_same_figures() {
    for release in RELEASES {
        let (original, copy) = (unpack(release, "rest"), TempDir::new().unwrap());
        run(exporter()
            .args(["capture", "--anonymize"])
            .arg(copy.path())
            .arg("--replay")
            .arg(original.path()))
        .ok();
        let text = |folder: &TempDir| -> String {
            folder.path().read_dir().unwrap().map(|file| read(file.unwrap().path())).collect()
        };
        let (before, after) = (text(&original), text(&copy));
        for private in
            ["alice", "monitor", "physics", "resv1", "\"lab\"", "\"whole\"", "firmware", "/lab", "p-held"]
        {
            assert!(before.contains(private) && !after.contains(private), "{release}: {private}");
        }
        let [before, after] = [&original, &copy].map(|folder| replay(folder.path(), &["metrics"]));
        assert_eq!(sources_up(&after), ALL_UP, "{}", after.stderr);
        assert_eq!(nameless(&after), nameless(&before));
        assert_eq!(after.by("account", "account_allocated_devices", &[]).len(), 2);
    }
}

#[test]
fn failure_replays_as_the_same_failure() {
    let (restd, folder) = (Restd::start("24.11"), TempDir::new().unwrap());
    restd.set("jobs", "500 INTERNAL ERROR", r#"{"jobs": [], "errors": [{"error": "Zero Bytes"}]}"#);
    run(restd.exporter().arg("capture").arg(folder.path())).ok();
    let metrics = replay(folder.path(), &["metrics"]).saying("status 500").saying("Zero Bytes");
    assert_eq!(sources_up(&metrics), "accounting nodes reservations");
}

#[test]
fn replay_never_asks_the_server() {
    let (restd, folder) = (Restd::start("24.11"), unpack("22.05", "commands"));
    let metrics = run(restd.exporter().args(["metrics", "--replay"]).arg(folder.path()));
    assert_eq!((sources_up(&metrics).as_str(), restd.paths().len()), (ALL_UP, 0));
}
