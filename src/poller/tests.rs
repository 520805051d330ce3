//! The rounds, on a clock that the tests move.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::rounds::Poller;
use super::tasks::{TaskResult, perform};
use super::{LatestPoll, Reader, Settings};
use crate::metrics::Collectors;
use crate::model::{Affects, Doubt, Inventory, Name, Privacy, Run, Snapshot, Source};
use crate::scheduler::{
    BadRecord, Batch, Cluster, History, Position, RecordCounts, RunSink, Scheduler, Selection,
};
use crate::source::SourceError;

/// Its accounting has a batch for each word, with a good record for `+`, a bad one for `x` and a panic for `!`.
/// The run of `g` has a doubt about its GPU time, `t` about its type, and `n` about nothing.
struct Batches(&'static str);

impl History for Batches {
    fn cluster_name(&self) -> Result<Name, SourceError> {
        Err(SourceError::NoData)
    }
    fn runs(&self, _: &Selection, _: &mut dyn RunSink) -> Result<(), SourceError> {
        Err(SourceError::NoData)
    }
    fn recent_runs(&self, _: &mut dyn RunSink) -> Result<(), SourceError> {
        Err(SourceError::NoData)
    }

    fn finished_since(
        &self,
        position: Position<'_>,
        counts: &mut RecordCounts,
    ) -> Result<Batch, SourceError> {
        let at = if let Position::After(cursor) = position { cursor.as_u64().unwrap() as usize } else { 0 };
        let mut runs = Vec::new();
        for (number, mark) in self.0.split(' ').nth(at).unwrap_or_default().chars().enumerate() {
            assert_ne!(mark, '!');
            let affects = "gtn".find(mark).map(|at| [Affects::GpuTime, Affects::Types, Affects::Nothing][at]);
            let doubts = Vec::from_iter(affects.map(|affects| Doubt::of_records(affects, "test", "", "")));
            runs.push(Run { doubts, ..Run::default() });
            counts.count(
                "a run",
                || format!("{at}:{number}"),
                if mark != 'x' { Ok(()) } else { Err(BadRecord::new("bad")) },
            );
        }
        Ok(Batch { runs, cursor: (at + 1).into(), more: false, period: None })
    }
}

impl Scheduler for Batches {
    type Nodes = ();
    type Jobs = ();
    type Reservations = ();

    fn nodes(&self, _: &mut RecordCounts) -> Result<(), SourceError> {
        Ok(())
    }
    fn jobs(&self, _: &mut RecordCounts) -> Result<(), SourceError> {
        Ok(())
    }
    fn reservations(&self, _: &mut RecordCounts) -> Result<(), SourceError> {
        Ok(())
    }
    fn assemble(&self, nodes: Option<&()>, _: Option<&()>, _: Option<&()>) -> Snapshot {
        Snapshot { inventory: nodes.map(|()| Arc::new(Inventory::default())), ..Snapshot::default() }
    }
    fn privacy(&self) -> Privacy {
        Privacy::default()
    }
}

/// Polls every 30 s, with a timeout of 25 s. A reading of a source that starts at some second takes as many seconds
/// as `takes` says. Gives each publication's second and text.
fn publications(
    batches: &'static str,
    mut takes: impl FnMut(Source, u64) -> u64,
    seconds: u64,
) -> Vec<(u64, String)> {
    let settings = Settings {
        scheduler: "test",
        cluster: Cluster::new(Batches(batches)),
        recorded: None,
        poll: Arc::default(),
        overrides: Default::default(),
        collectors: Collectors { nodes: true, users: false, jobs: false, max_series: 100 },
        withholds: true,
        interval: Duration::from_secs(30),
        timeout: Duration::from_secs(25),
        max_age: Duration::from_secs(100),
        state_dir: None,
        accounting: true,
        accounting_since: None,
        skip_unreadable: false,
        max_accounts: 10,
        forget_after: Duration::MAX,
        hold: Duration::ZERO,
    };
    let (latest, start, mut found) = (LatestPoll::default(), Instant::now(), Vec::new());
    let (mut poller, mut now) = (Poller::new(settings.clone(), None, &latest, start), start);
    let mut under_way = Vec::<(Instant, TaskResult)>::new();
    while let second = (now - start).as_secs()
        && second < seconds
    {
        let served = latest.of(Reader::Anonymous);
        let before = served.get();
        let tasks = poller.tick(now);
        if let Some(published) = served.get().filter(|new| !before.is_some_and(|old| Arc::ptr_eq(new, &old)))
        {
            found.push((second, String::from_utf8(published.classic_metrics.plain().to_vec()).unwrap()));
        }
        for (source, task, _) in tasks {
            assert!(
                under_way.iter().all(|(_, other)| other.source != source),
                "a busy source is asked again"
            );
            let duration = Duration::from_secs(takes(source, second));
            under_way.push((now + duration, TaskResult { duration, ..perform(&settings, source, task) }));
        }
        now = under_way.iter().map(|&(end, _)| end).fold(poller.next_tick(), Instant::min);
        for (_, result) in under_way.extract_if(.., |(end, _)| *end == now) {
            poller.take(result, now).unwrap();
        }
    }
    found
}

fn values(publications: &[(u64, String)], series: &str) -> Vec<(u64, u64)> {
    let value =
        |text: &str| text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse::<f64>().ok());
    publications.iter().map(|(second, text)| (*second, value(text).unwrap() as u64)).collect()
}

const ACCOUNTING_UP: &str = "hpc_gpu_source_up{source=\"accounting\"}";

#[test]
fn round_waits_three_seconds_for_a_source_that_is_down_after_two_timeouts() {
    let published =
        publications("", |source, second| if source == Source::Jobs && second >= 30 { 999 } else { 0 }, 100);
    assert_eq!(values(&published, "hpc_gpu_source_up{source=\"jobs\"}"), [(0, 1), (33, 1), (63, 1), (93, 0)]);
    assert_eq!(values(&published, "hpc_gpu_source_up{source=\"nodes\"}").last(), Some(&(93, 1)));
}

/// The seconds at which `slow` and another source are read, where the first readings of `slow` take so long.
fn readings(slow: Source, durations: &[u64], seconds: u64) -> [Vec<u64>; 2] {
    let (mut durations, mut starts) = (durations.iter(), [Vec::new(), Vec::new()]);
    let takes = |source, second| {
        starts[0].extend((source == slow).then_some(second));
        starts[1].extend((source == Source::Reservations).then_some(second));
        if source == slow { durations.next().copied().unwrap_or(0) } else { 0 }
    };
    publications("", takes, seconds);
    starts
}

#[test]
fn slow_source_rests_three_times_as_long_as_its_reading_took() {
    // 18 s and 54 s of rest end after the round at 60 s. 7 s and 21 s fit into an interval.
    let [jobs, others] = readings(Source::Jobs, &[18, 7, 8], 220);
    assert_eq!(jobs, [0, 90, 120, 180, 210]);
    assert_eq!(others, [0, 30, 60, 90, 120, 150, 180, 210]);
    // The first opens the counters.
    assert_eq!(readings(Source::Accounting, &[0, 18], 130)[0], [0, 0, 90, 120]);
}

#[test]
fn resting_source_keeps_its_figures_beyond_the_max_age() {
    let published = publications("", |source, _| if source == Source::Nodes { 45 } else { 0 }, 179);
    let up = values(&published, "hpc_gpu_source_up{source=\"nodes\"}");
    assert_eq!(up, [(3, 0), (33, 0), (45, 1), (60, 1), (90, 1), (120, 1), (150, 1)]);
}

#[test]
fn source_that_was_stuck_needs_no_rest() {
    assert_eq!(readings(Source::Jobs, &[1000], 1060)[0], [0, 1020, 1050]);
}

#[test]
fn bad_records_add_up_over_batches_until_a_good_one_follows() {
    let passed = publications("xxxxxxxxxx xxxxxxxxx + xxxxxxxxxx", |_, _| 0, 100);
    assert_eq!(values(&passed, ACCOUNTING_UP), [(0, 1), (30, 1), (60, 1), (90, 1)]);
    // Once it is down, it reads the stretch again and again, and counts each record once.
    let blocked = publications("xxxxxxxxxx xxxxxxxxxx +", |_, _| 0, 130);
    assert_eq!(values(&blocked, ACCOUNTING_UP), [(0, 1), (30, 0), (60, 0), (90, 0), (120, 0)]);
    assert_eq!(
        values(&blocked, "hpc_gpu_source_rejected_records_total{source=\"accounting\"}").last(),
        Some(&(120, 20))
    );
}

#[test]
fn run_whose_gpu_time_is_a_guess_is_a_rejected_record_and_a_gap() {
    let published = publications("tn gggggggggggggggggggg +", |_, _| 0, 70);
    assert_eq!(values(&published, ACCOUNTING_UP), [(0, 1), (30, 1), (60, 1)]);
    assert_eq!(
        values(&published, "hpc_gpu_source_rejected_records_total{source=\"accounting\"}"),
        [(0, 0), (30, 20), (60, 20)]
    );
    let has_gap = published.iter().map(|(_, text)| text.contains("gap=\"records\""));
    assert_eq!(Vec::from_iter(has_gap), [false, true, true]);
}

#[test]
fn panic_in_a_parser_takes_down_its_source_at_once_and_no_other() {
    let published = publications("+ !", |_, _| 0, 40);
    assert_eq!(values(&published, ACCOUNTING_UP), [(0, 1), (30, 0)]);
    assert_eq!(values(&published, "hpc_gpu_source_up{source=\"nodes\"}"), [(0, 1), (30, 1)]);
}
