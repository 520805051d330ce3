//! A command or a request fails, hangs, is slow or is cut off.

use std::time::Duration;

use rustix::process::Signal;

use crate::cluster::{Cluster, Fault, Listing, family_of};

pub fn failure_marks_its_source_down_once_and_heals(cluster: Cluster) {
    let server = cluster.serve(&[]);
    let healthy = server.all_up();
    for Listing { source, query, .. } in cluster.scheduler.listings() {
        for fault in [Fault::Fails, Fault::FailsLate] {
            let logged = server.log().len();
            cluster.set_fault(query, fault);
            let metrics = server.source_is(source, false);
            assert_eq!(metrics.sum(family_of(source), &[]), None, "{query} {fault:?}");
            assert!(source != "reservations" || metrics.is_up("nodes") && metrics.is_up("jobs"));
            server.poll_again();
            let is_about_it =
                |line: &&str| line.contains("is down") && line.contains(&format!(":\"{source}\""));
            assert_eq!(server.log()[logged..].lines().filter(is_about_it).count(), 1, "{query} {fault:?}");

            cluster.set_fault(query, Fault::None);
            assert_eq!(server.all_up().sum(family_of(source), &[]), healthy.sum(family_of(source), &[]));
        }
    }
}

pub fn hang_ends_at_the_timeout_and_heals(cluster: Cluster) {
    let [.., reservations] = cluster.scheduler.listings();
    cluster.set_fault(reservations.query, Fault::Takes(Duration::from_secs(600)));
    let server = cluster.serve(&["--timeout=3s"]);
    let metrics = server.scrape_until("the timeout", |metrics| {
        server.log().contains("gave no answer within 3s") && metrics.is_up("nodes") && metrics.is_up("jobs")
    });
    assert!(!metrics.is_up("reservations"));
    cluster.set_fault(reservations.query, Fault::None);
    server.all_up();
}

/// Grid Engine's nodes take ten commands, and five timeouts in all.
pub fn slow_answers_within_the_timeout_are_no_fault(cluster: Cluster) {
    for query in cluster.queries() {
        cluster.set_fault(&query, Fault::Takes(Duration::from_secs(2)));
    }
    let server = cluster.serve(&["--timeout=4s"]);
    server.all_up();
    assert!(!server.log().contains("is down"));
}

pub fn answer_that_is_cut_off_or_foreign_gives_no_figures(cluster: Cluster) {
    for Listing { source, query, .. } in cluster.scheduler.listings() {
        let whole = cluster.answer(query);
        for broken in [whole[..whole.len() * 2 / 3].trim_end(), "Please log in.\n"] {
            cluster.set_answer(query, broken);
            let metrics = cluster.run(&["metrics"]).saying("source is down");
            assert_eq!(
                (metrics.is_up(source), metrics.sum(family_of(source), &[])),
                (false, None),
                "{broken}"
            );
        }
        cluster.set_answer(query, &whole);
    }
}

pub fn failed_refresh_keeps_the_last_good_configuration(cluster: Cluster) {
    let server = cluster.serve(&[]);
    let healthy = server.all_up();
    cluster.scheduler.configuration().iter().for_each(|query| cluster.set_fault(query, Fault::Fails));
    server.signal(Signal::HUP);
    server.scrape_until("the refresh", |_| server.log().contains("keeping the last good"));
    server.poll_again();
    assert_eq!(server.scrape().series("devices", &[]), healthy.series("devices", &[]));
    assert!(!server.log().contains("is down"));
}
