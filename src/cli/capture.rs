//! `capture`: saves the scheduler's raw answers.

use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use jiff::{SignedDuration, Timestamp};

use super::flags::Flags;
use crate::poller::poll_once;
use crate::scheduler::{Cluster, Context, RecordCounts};
use crate::source::capture::Capture;
use crate::source::{Backend, SourceError};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  hpc-gpu-exporter capture --anonymize report-1
  hpc-gpu-exporter metrics --replay report-1")]
pub struct CaptureArgs {
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// Replace the names of the cluster, its users, accounts, nodes, partitions, QOS and reservations, and drop free text
    #[arg(long)]
    anonymize: bool,
}

pub fn run(args: &CaptureArgs, flags: &Flags) -> anyhow::Result<()> {
    let folder = args.folder.display();
    let in_use = args.folder.read_dir().is_ok_and(|mut files| files.next().is_some());
    ensure!(!in_use, "{folder} is not empty; name a new folder");

    // From a recording, this makes a copy, which can be anonymized.
    let mut context = flags.context()?;
    let driver = flags.driver(&context.backend)?;
    let mut capture = match context.backend.replayed() {
        Some(capture) => capture.clone(),
        None => {
            context = flags.context_on(Backend::recording(flags.runner()));
            record(flags, &context)?
        }
    };
    ensure!(capture.answer_count() > 0, "the scheduler gave no answer, so nothing was saved");
    capture.scheduler = driver.name().to_owned();
    if args.anonymize {
        capture = driver.anonymize(&capture, &flags.context_on(Backend::Replay(capture.clone())));
    }
    capture.save(&args.folder).with_context(|| format!("cannot write {folder}"))?;
    tracing::info!("saved {} answers in {folder}", capture.answer_count());
    Ok(())
}

/// A source that fails is logged, and its answer is kept, since that is what a bug report needs.
fn record(flags: &Flags, context: &Context) -> anyhow::Result<Capture> {
    let settings = flags.settings(context)?;
    poll_once(&settings, &Cluster::LIVE_SOURCES);
    settings.cluster.read_privacy();
    if settings.accounting
        && let Err(error) = record_history(&settings.cluster, context.backend.now())
    {
        tracing::warn!("the capture has no accounting: {error}");
    }
    context.backend.recorded().context("nothing was recorded")
}

fn record_history(cluster: &Cluster, now: Timestamp) -> Result<(), SourceError> {
    let mut runs = cluster.recent_runs(Timestamp::UNIX_EPOCH, &mut RecordCounts::default())?;
    cluster.history().capacity(now - SignedDuration::from_hours(24), now)?;
    cluster.history().prepare(&mut runs)?;
    cluster.history().account_tree()?;
    cluster.history().try_sampling(runs).map(drop)
}
