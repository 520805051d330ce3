//! `why`: what keeps a job waiting. `jobs --pending` gives the short answer for every job.

mod job_id;
mod limit;
pub mod list;
mod preempted;
mod record;
mod text;

use std::io::Write;

use anyhow::{Context as _, bail};

use super::flags::Flags;
use super::output::json_line;
use super::{config, runs, table};
use crate::ledger::{Explainer, Ledger};
use crate::model::Source;
use crate::poller::{Settings, poll_once};
use crate::scheduler::{Cluster, Context, Terms};
use crate::view::Clock;
use job_id::JobId;
use preempted::Preempted;
use record::Answer;
use text::Screen;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  hpc-gpu-exporter why 1234
  hpc-gpu-exporter why 1234_7
  hpc-gpu-exporter why 1234 --format json
  hpc-gpu-exporter jobs --pending")]
pub struct WhyArgs {
    /// A job id as the scheduler prints it, or a task of an array as 1234_7, 1234[7] or 1234.7
    #[arg(value_name = "JOB", value_parser = JobId::parse)]
    job: JobId,

    /// json is one object
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Polls once, and fails afterwards if some record could not be read. The context of `settings` must ask for each job's detail.
fn with_queue(
    settings: &Settings,
    answer: impl FnOnce(&Ledger, &Explainer<'_>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let figures = poll_once(settings, &Cluster::LIVE_SOURCES);
    runs::require(&figures, &[Source::Nodes, Source::Jobs])?;
    let ledger = &figures.ledger;
    answer(ledger, &Explainer::new(ledger).context("the nodes and jobs could not both be read")?)?;
    runs::check_records(&figures)
}

pub fn run(args: &WhyArgs, flags: &Flags) -> anyhow::Result<()> {
    let context =
        Context { pending_detail: true, keeps_typed_accounts: true, ..flags.context()?.accepting_own_jobs() };
    let job = &args.job;
    let settings = flags.settings(&context)?;
    with_queue(&settings, |ledger, explainer| {
        let own_only = context.saw_own_jobs_only();
        let screen = Screen {
            clock: Clock(config::now(&context)),
            width: table::width(),
            terms: Terms::of(settings.scheduler),
            own_only,
        };
        let all_running = ledger.snapshot.queue.iter().flat_map(|queue| &queue.running);
        let running: Vec<_> = all_running.filter(|run| job.names_run(run)).collect();
        let waits: Vec<_> = explainer.waits.iter().filter(|wait| job.names_wait(wait)).collect();
        // Of an array's tasks, those that are nearest to starting tell most.
        let nearest = waits.iter().copied().min_by_key(|wait| wait.reason);
        let is_running = waits.is_empty() && !running.is_empty();
        let preempted =
            if is_running { None } else { preempted::find(settings.cluster.history(), job, &waits) };
        let told = preempted
            .as_ref()
            .map(|Preempted { id, time }| format!("{id} was preempted at {}", screen.clock.briefly(*time)));
        let answer = match (nearest, running.first(), &told) {
            (Some(wait), ..) => Answer::pending(job, explainer, wait, preempted.map(|run| run.time)),
            (None, Some(run), _) => Answer::running(job, run),
            (None, None, Some(told)) => bail!("job {told}, and is not in the queue any more"),
            (None, None, None) if own_only => {
                bail!("you have no job {job} in the queue, and other users' jobs are hidden")
            }
            (None, None, None) => {
                bail!("no GPU job {job} waits or runs; for one that has ended, see `hpc-gpu-exporter jobs`")
            }
        };
        let text = match args.format {
            Format::Json => json_line(&answer)?,
            Format::Text => {
                let requeued = Vec::from_iter(told.map(|told| format!("Job {told}, and was requeued.")));
                screen.answer(&answer, &waits, running.len()) + &table::paragraphs(&requeued, screen.width)
            }
        };
        Ok(std::io::stdout().lock().write_all(text.as_bytes())?)
    })
}
