//! Accounting files, read whole or followed, and the state file.

use std::fs;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use crate::ledger::usage::Usage;
use crate::metrics::Figures;
use crate::model::Run;
use crate::replay::no_series_repeats;
use crate::scheduler::{Context, Drivers, RunSink, log_files};
use crate::source::Backend;
use crate::source::command::Runner;
use crate::source::follow::{Follower, LogPosition};
use crate::state::Store;

/// Of any scheduler, plain or compressed.
pub fn accounting_file(data: &[u8]) {
    // No scheduler's command is found there.
    let runner = Runner { bin_dir: Some("/nonexistent".into()), timeout: Duration::ZERO };
    let context = Context { reads_samples: true, ..Context::new(Backend::Live(runner)) };
    let drivers = Drivers::default();
    let mut usage = Usage::default();
    log_files::read_bytes("file", data, &drivers.accounting_format(&context), &mut usage);
    reads_back(&usage);
}

impl RunSink for Usage {
    fn run(&mut self, run: Run) -> ControlFlow<()> {
        self.add_run(&run, true);
        ControlFlow::Continue(())
    }

    fn reject(&mut self, _: String) {}
}

/// Totals that the exporter saves and cannot read would stop its next start.
pub fn reads_back(usage: &Usage) {
    assert_eq!(&serde_json::from_slice::<Usage>(&serde_json::to_vec(usage).unwrap()).unwrap(), usage);
}

/// NUL bytes part the texts that the log has in turn. Each one then becomes its archive.
pub fn followed_log(data: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("log");
    let (mut follower, mut position) = (Follower::new(log.clone(), |_| None), LogPosition::default());
    for text in data.split(|&byte| byte == 0).take(4) {
        _ = fs::rename(&log, folder.path().join("log.1"));
        fs::write(&log, text).unwrap();
        _ = (follower.end(), follower.tail());
        for _ in 0..3 {
            position = follower
                .read(&position, &mut |_, place| drop(place()))
                .map_or(position, |step| step.position);
        }
    }
}

pub fn state_file(data: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let open = || Store::open(folder.path(), "scheduler", "cluster");
    let path = open().unwrap().0.path();
    fs::write(path, data).unwrap();
    if let Ok((_, totals)) = open() {
        reads_back(&totals.usage);
        no_series_repeats(Figures { usage: Some(Arc::new(totals.usage)), ..Figures::default() });
    }
}
