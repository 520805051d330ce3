//! `capture` and `--replay` over REST.

use tempfile::TempDir;

use crate::restd::{ALL_UP, Restd, replay, sources_up, unpack};
use crate::support::run;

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
