//! The rounds, on a clock that the tests move.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::rounds::Poller;
use super::tasks::perform;
use super::{LatestPoll, Reader, Settings};
use crate::metrics::Collectors;
use crate::model::{Inventory, Name, Privacy, Snapshot, Source};
use crate::scheduler::{
    BadRecord, Batch, Cluster, History, Position, RecordCounts, RunSink, Scheduler, Selection,
};
use crate::source::{Progress, SourceError};

/// Its accounting has a batch for each word, with a good record for `+`, a bad one for `x` and a panic for `!`.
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
        for (number, mark) in self.0.split(' ').nth(at).unwrap_or_default().chars().enumerate() {
            assert_ne!(mark, '!');
            counts.count(
                "a run",
                || format!("{at}:{number}"),
                if mark == '+' { Ok(()) } else { Err(BadRecord::new("bad")) },
            );
        }
        Ok(Batch { runs: Vec::new(), cursor: (at + 1).into(), more: false, period: None })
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

/// Polls every 30 s, with a timeout of 25 s. Gives each publication's second and text. `hangs` says from which
/// second a source answers no more.
fn publications(batches: &'static str, hangs: Option<(Source, u64)>, seconds: u64) -> Vec<(u64, String)> {
    let settings = Settings {
        scheduler: "test",
        cluster: Cluster::new(Batches(batches)),
        recorded: None,
        poll: Arc::default(),
        rules: Default::default(),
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
    let (mut poller, mut now, mut hung) =
        (Poller::new(settings.clone(), &latest, start), start, None::<Progress>);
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
        let is_idle = tasks.is_empty();
        for (source, task, progress) in tasks {
            if hangs.is_some_and(|(which, from)| which == source && second >= from) {
                assert!(hung.replace(progress).is_none(), "a busy source is asked again");
            } else {
                poller.take(perform(&settings, source, task), now).unwrap();
            }
        }
        now = if is_idle { poller.next_tick() } else { now };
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
    let published = publications("", Some((Source::Jobs, 30)), 100);
    assert_eq!(values(&published, "hpc_gpu_source_up{source=\"jobs\"}"), [(0, 1), (33, 1), (63, 1), (93, 0)]);
    assert_eq!(values(&published, "hpc_gpu_source_up{source=\"nodes\"}").last(), Some(&(93, 1)));
}

#[test]
fn bad_records_add_up_over_batches_until_a_good_one_follows() {
    let passed = publications("xxxxxxxxxx xxxxxxxxx + xxxxxxxxxx", None, 100);
    assert_eq!(values(&passed, ACCOUNTING_UP), [(0, 1), (30, 1), (60, 1), (90, 1)]);
    // Once it is down, it reads the stretch again and again, and counts each record once.
    let blocked = publications("xxxxxxxxxx xxxxxxxxxx +", None, 130);
    assert_eq!(values(&blocked, ACCOUNTING_UP), [(0, 1), (30, 0), (60, 0), (90, 0), (120, 0)]);
    assert_eq!(
        values(&blocked, "hpc_gpu_source_rejected_records_total{source=\"accounting\"}").last(),
        Some(&(120, 20))
    );
}

#[test]
fn panic_in_a_parser_takes_down_its_source_at_once_and_no_other() {
    let published = publications("+ !", None, 40);
    assert_eq!(values(&published, ACCOUNTING_UP), [(0, 1), (30, 0)]);
    assert_eq!(values(&published, "hpc_gpu_source_up{source=\"nodes\"}"), [(0, 1), (30, 1)]);
}
