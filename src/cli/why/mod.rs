//! `why`: what keeps a job waiting. `jobs --pending` gives the short answer for every job.

pub mod list;
mod record;
mod text;

use std::io::Write;

use anyhow::{Context as _, bail};

use super::flags::Flags;
use super::{config, runs, table};
use crate::ledger::{Explainer, Ledger, Wait, explain};
use crate::model::{Name, Run};
use crate::poller::{Settings, poll_once};
use crate::scheduler::{Cluster, Context};
use crate::view::Clock;
use record::Answer;
use text::Screen;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  hpc-gpu-exporter why 1234
  hpc-gpu-exporter why 1234_7
  hpc-gpu-exporter why 1234 --format json
  hpc-gpu-exporter jobs --pending")]
pub struct WhyArgs {
    /// A job id, or a task of an array as 1234_7, 1234[7] or 1234.7
    #[arg(value_name = "JOB", value_parser = JobId::parse)]
    job: JobId,

    /// json is one object
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Debug, Clone, PartialEq)]
struct JobId {
    id: Name,
    task: Option<u64>,
}

impl JobId {
    /// A range of tasks, as in `12_[3-9%2]`, stands for its first. `12+1` is a part of a heterogeneous job.
    fn parse(text: &str) -> Result<Self, &'static str> {
        let number = |text: &str| {
            let digits = text.bytes().take_while(u8::is_ascii_digit).count();
            text[..digits].parse::<u64>().ok()
        };
        let (id, rest) = text.split_at(text.find(['_', '[', '.', '+']).unwrap_or(text.len()));
        let parsed = id.parse::<u64>().ok().and_then(|id| match rest.strip_prefix('+') {
            Some(part) => Some((id.checked_add(part.parse().ok()?)?, None)),
            None if rest.is_empty() => Some((id, None)),
            None => Some((id, Some(number(rest.trim_start_matches(['_', '[', '.']))?))),
        });
        let (id, task) = parsed.ok_or("write a job id such as 1234, or a task such as 1234_7")?;
        Ok(Self { id: id.to_string().into(), task })
    }

    fn names_wait(&self, wait: &Wait<'_>) -> bool {
        let has = |task| wait.tasks.as_ref().is_some_and(|tasks| tasks.contains(task));
        wait.detail.id == self.id && self.task.is_none_or(has)
    }

    fn names_run(&self, run: &Run) -> bool {
        run.job_id == self.id && self.task.is_none_or(|task| run.task == Some(task))
    }
}

impl std::fmt::Display for JobId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.id, self.task.map(|task| format!("_{task}")).unwrap_or_default())
    }
}

/// Polls once, and fails afterwards if some record could not be read. `context` must ask for each job's detail.
fn with_queue(
    context: &Context,
    settings: &Settings,
    answer: impl FnOnce(&Ledger, &Explainer<'_>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let figures = poll_once(settings, &Cluster::LIVE_SOURCES);
    let ledger = &figures.ledger;
    let is_whole = figures.health.iter().all(|health| health.rejected_records == 0);
    explain(ledger, is_whole && !context.saw_own_jobs_only(), |explainer| answer(ledger, explainer))
        .context("the nodes and jobs could not both be read")??;
    runs::check_records(&figures)
}

pub fn run(args: &WhyArgs, flags: &Flags) -> anyhow::Result<()> {
    let context = Context { pending_detail: true, ..flags.context()?.accepting_own_jobs() };
    let job = &args.job;
    with_queue(&context, &flags.settings(&context)?, |ledger, explainer| {
        let own_only = context.saw_own_jobs_only();
        let screen = Screen { clock: Clock(config::now(&context)), width: table::width(), own_only };
        let all_running = ledger.snapshot.queue.iter().flat_map(|queue| &queue.running);
        let running: Vec<_> = all_running.filter(|run| job.names_run(run)).collect();
        let waits: Vec<_> = explainer.waits.iter().filter(|wait| job.names_wait(wait)).collect();
        // Of an array's tasks, those that are nearest to starting tell most.
        let nearest = waits.iter().copied().min_by_key(|wait| wait.reason);
        let answer = match (nearest, running.first()) {
            (Some(wait), _) => Answer::pending(job, explainer, wait),
            (None, Some(run)) => Answer::running(job, run),
            (None, None) if own_only => {
                bail!("you have no job {job} in the queue, and other users' jobs are hidden")
            }
            (None, None) => {
                bail!("no GPU job {job} waits or runs; for one that has ended, see `hpc-gpu-exporter jobs`")
            }
        };
        let text = match args.format {
            Format::Json => serde_json::to_string(&answer)? + "\n",
            Format::Text => screen.answer(&answer, &waits, running.len()),
        };
        Ok(std::io::stdout().lock().write_all(text.as_bytes())?)
    })
}

#[cfg(test)]
mod tests {
    use super::JobId;

    #[test]
    fn job_is_read_as_each_scheduler_prints_it() {
        let read = |text| JobId::parse(text).map(|job| job.to_string()).ok();
        for task in ["12_7", "12[7]", "12.7", "12_[7-9%2]"] {
            assert_eq!(read(task).as_deref(), Some("12_7"), "{task}");
        }
        assert_eq!([read("12"), read("12+1")], [Some("12".into()), Some("13".into())]);
        assert_eq!(["", "train", "12_", "12_x", "1+18446744073709551615"].map(read), [const { None }; 5]);
    }
}
