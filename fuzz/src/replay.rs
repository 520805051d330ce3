//! A capture of any scheduler, all the way to the metrics.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use crate::ledger::usage::{Moment, Usage};
use crate::ledger::{Explainer, InventoryLookup, Ledger, Overrides};
use crate::metrics::{Collectors, Figures, render};
use crate::scheduler::fuzz::replay;
use crate::source::SourceError;
use crate::source::capture::Capture;

/// The name and the content of each file, all delimited by NUL bytes.
pub fn capture(data: &[u8]) {
    let pieces: Vec<_> = data.split(|&byte| byte == 0).collect();
    let read = |name: &str| match pieces.chunks_exact(2).find(|file| file[0] == name.as_bytes()) {
        Some(file) => Ok(file[1].to_vec().into()),
        None => Err(SourceError::NotRecorded { query: name.to_owned() }),
    };
    let other = pieces.last().copied().unwrap_or_default();
    let Some((snapshot, runs)) = Capture::from_files(read).ok().and_then(|capture| replay(capture, other))
    else {
        return;
    };
    let ledger = Ledger::new(snapshot, &Overrides::default());
    states_add_up(&ledger);
    if let Some(explainer) = Explainer::new(&ledger) {
        explainer.waits.iter().take(20).for_each(|wait| drop(explainer.explain(wait)));
    }

    let mut usage = Usage::default();
    let types = ledger.snapshot.inventory.as_deref().map(InventoryLookup::new);
    for mut run in runs {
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
