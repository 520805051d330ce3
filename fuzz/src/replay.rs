//! A capture of any scheduler, all the way to the metrics.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::ledger::{Ledger, Moment, Rules, Types, Usage};
use crate::metrics::{Collectors, Figures, render};
use crate::model::TypeNames;
use crate::scheduler::{Cluster, Context, Drivers, Position, Rejects};
use crate::source::capture::Capture;
use crate::source::{Host, SourceError};

/// The name and the content of each file, all parted by NUL bytes.
pub fn capture(data: &[u8]) {
    let pieces: Vec<_> = data.split(|&byte| byte == 0).collect();
    let read = |name: &str| match pieces.chunks_exact(2).find(|file| file[0] == name.as_bytes()) {
        Some(file) => Ok(file[1].to_vec().into()),
        None => Err(SourceError::NotRecorded { query: name.to_owned() }),
    };
    let Some(cluster) = Capture::from_files(read).ok().and_then(connect) else { return };
    let rejects = &mut Rejects::default();
    Cluster::LIVE_SOURCES.into_iter().for_each(|source| _ = cluster.refresh(source, rejects));
    let ledger = Ledger::new(cluster.snapshot(|_| true), &Rules::default());
    states_add_up(&ledger);

    let mut usage = Usage::default();
    let types = ledger.snapshot.inventory.as_deref().map(Types::new);
    let batch = cluster.history().finished_since(Position::Since(Timestamp::UNIX_EPOCH), rejects);
    for mut run in batch.into_iter().flat_map(|batch| batch.runs) {
        run.gpus = types.as_ref().map_or(run.gpus.clone(), |types| types.settle(&run));
        usage.add_run(&run, true);
    }
    usage.add_devices(&ledger, Duration::from_secs(30));
    usage.add_idle_wanted(&ledger, Duration::from_secs(30));
    crate::files::reads_back(&usage);
    usage.release(Moment { uptime: Duration::ZERO, scrapes: 0 }, Duration::ZERO);
    no_series_repeats(Figures {
        ledger: Arc::new(ledger),
        usage: Some(Arc::new(usage)),
        ..Figures::default()
    });
}

pub fn context(host: Host) -> Context {
    Context { host: Arc::new(host), type_names: TypeNames::default(), accounting_file: None }
}

fn connect(capture: Capture) -> Option<Cluster> {
    let drivers = Drivers::default();
    let driver = drivers.all().into_iter().find(|driver| driver.name() == capture.scheduler)?;
    driver.connect(&context(Host::Replay(capture))).ok()
}

fn states_add_up(ledger: &Ledger) {
    let (Some(inventory), Some(supply)) = (&ledger.snapshot.inventory, &ledger.supply) else { return };
    for (node, states) in inventory.nodes.iter().zip(&supply.nodes) {
        for (devices, counts) in node.devices.iter().zip(&states.devices) {
            assert_eq!(counts.total(), devices.total, "{node:?}");
        }
    }
}

/// Prometheus refuses a scrape in which one does.
pub fn no_series_repeats(figures: Figures) {
    let collectors = Collectors { nodes: true, users: true, jobs: true, max_series: 100_000 };
    let page = render(&Arc::new(figures), collectors).classic();
    let mut seen = HashSet::new();
    for sample in page.split_terminator('\n').filter(|line| !line.starts_with('#')) {
        assert!(seen.insert(sample.rsplit_once(' ').unwrap().0), "{sample}");
    }
}
