//! Accounting records that cannot be read.

use crate::cluster::Cluster;
use crate::support::{Exposition, Server};

fn seconds(metrics: &Exposition) -> Option<u64> {
    metrics.sum("finished_device_seconds_total", &[])
}

fn await_refusal(server: &Server) {
    server.scrape_until("the refusal", |_| server.log().contains("--accounting.skip-unreadable"));
    server.poll_again();
    let metrics = server.scrape();
    assert_eq!((metrics.is_up("accounting"), seconds(&metrics)), (false, None));
}

pub fn unreadable_stretch_is_down_and_is_counted_once_it_is_readable(cluster: Cluster) {
    cluster.set_runs(&"x".repeat(20));
    assert!(!cluster.run(&["metrics"]).is_up("accounting"));
    await_refusal(&cluster.serve(&[]));

    cluster.set_runs(&"+".repeat(20));
    let server = cluster.serve(&[]);
    server.scrape_until("the runs", |metrics| seconds(metrics) == Some(2000) && metrics.is_up("accounting"));
}

pub fn lone_bad_record_waits_for_a_good_one_and_is_rejected_once(cluster: Cluster) {
    cluster.set_runs("x");
    let server = cluster.serve(&[]);
    server.scrape_until("the bad record", |metrics| metrics.rejected("accounting") > 0);
    server.poll_again();
    assert!(server.scrape().is_up("accounting"));

    cluster.set_runs("x+");
    server.scrape_until("the good run", |metrics| seconds(metrics) == Some(100));
    server.poll_again();
    let metrics = server.scrape();
    assert_eq!((metrics.is_up("accounting"), metrics.rejected("accounting")), (true, 1));
}

pub fn unreadable_stretch_stays_down_until_it_is_skipped(cluster: Cluster) {
    let stretch = "x".repeat(40);
    cluster.set_runs(&stretch);
    await_refusal(&cluster.serve(&[]));
    cluster.set_runs(&format!("{stretch}+"));
    await_refusal(&cluster.serve(&[]));

    let server = cluster.serve(&["--accounting.skip-unreadable"]);
    let metrics = server.scrape_until("the run after it", |metrics| seconds(metrics) == Some(100));
    assert_eq!((metrics.is_up("accounting"), metrics.rejected("accounting")), (true, 40));
}

pub fn every_bad_record_is_reported(cluster: Cluster) {
    cluster.set_runs(&format!("+{}", "x".repeat(40)));
    assert_eq!(cluster.run(&["metrics"]).rejected("accounting"), 40);
    let jobs = cluster.run(&["jobs", "--since=1h", "--format=json"]).failed().saying("40 of the records");
    assert_eq!(jobs.rows().len(), 1);
}
