use jiff::tz::TimeZone;

use super::*;
use crate::model::Snapshot;
use crate::view::tests::{cluster, figures, node, noon, with_nodes};

fn shown(snapshot: Snapshot, filter: &Filter, print: impl Fn(&Screen<'_>) -> String) -> String {
    let mut overview = Overview::new(&figures(snapshot)).listed();
    let findings = filter.narrow(&mut overview, noon()).unwrap();
    let clock = Clock(noon().to_zoned_datetime(TimeZone::UTC));
    let text = print(&Screen {
        overview: &overview,
        findings: &findings,
        gaps: Vec::new(),
        clock,
        width: 80,
        age: None,
    });
    let text = anstream::adapter::strip_str(&text).to_string();
    assert!(text.lines().all(|line| line.chars().count() <= 80), "too wide:\n{text}");
    text
}

fn summary(snapshot: Snapshot, all: bool) -> String {
    let filter = Filter { all, ..Filter::default() };
    shown(snapshot, &filter, |screen| screen.summary(&filter))
}

#[test]
fn summary_table() {
    insta::assert_snapshot!(summary(cluster(), false));
}

#[test]
fn summary_without_jobs_and_reservations() {
    insta::assert_snapshot!(summary(Snapshot { queue: None, reservations: None, ..cluster() }, false));
}

#[test]
fn node_table() {
    insta::assert_snapshot!(shown(cluster(), &Filter::default(), |screen| screen.nodes()));
}

#[test]
fn job_that_fits_nowhere_is_told_what_would() {
    let filter = Filter { job: Some(Job { gpus: 9, ..Job::default() }), ..Filter::default() };
    let text = shown(cluster(), &filter, |screen| super::no_room::explain(screen, 9));
    assert!(text.contains("one node has free is 8 h100"), "{text}");
}

#[test]
fn five_thousand_nodes_in_a_hundred_partitions_fit_on_a_screen() {
    let each = |n: u64| {
        node(&format!("n{n}"), &[&format!("lab{}", n % 100)], ["a100", "h100"][n as usize / 2500], 8, n % 9)
    };
    let snapshot = with_nodes((0..5000).map(each).collect());
    insta::assert_snapshot!(summary(snapshot.clone(), false));
    assert_eq!(summary(snapshot, true).lines().filter(|line| line.starts_with("lab")).count(), 200);
}

#[test]
fn time_is_read_as_sbatch_takes_it_unless_that_is_a_guess() {
    for (typed, seconds) in
        [("90m", 5400), ("12:00:00", 43_200), ("100:00:01", 360_001), ("2-0", 172_800), ("1-00:30", 88_200)]
    {
        assert_eq!(time_limit(typed), Ok(Duration::from_secs(seconds)), "{typed}");
    }
    for typed in ["12", "12:00", "-5h", "1-2-3", "a:b:c", ""] {
        assert!(time_limit(typed).is_err(), "{typed}");
    }
}
