//! `metrics`: one poll, in the classic text format.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::ensure;

use super::flags::Flags;
use crate::metrics::render;
use crate::model::Source;
use crate::poller::{GapLog, poll_once};
use crate::scheduler::Cluster;

pub fn run(flags: &Flags) -> anyhow::Result<()> {
    let settings = flags.settings(&flags.context()?)?;
    let sources: &[Source] = if settings.accounting { &Source::ALL } else { &Cluster::LIVE_SOURCES };
    let figures = Arc::new(poll_once(&settings, sources));
    let exposition = render(&figures, settings.collectors);

    let mut stdout = io::stdout().lock();
    stdout.write_all(exposition.classic().as_bytes())?;
    stdout.flush()?;
    exposition.log_refusals();
    GapLog::default().update(figures.gaps());
    ensure!(figures.ledger.supply.is_some(), "the nodes could not be read");
    Ok(())
}
