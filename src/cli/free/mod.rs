//! `free`: which GPUs can be had now, and where.

mod no_room;
mod remote;
mod tables;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{bail, ensure};
use jiff::Timestamp;

use super::flags::Flags;
use super::output::json_line;
use super::{runs, table, units};
use crate::model::{Gap, GapKind, Source, Subject};
use crate::poller::poll_once;
use crate::scheduler::Cluster;
use crate::source::Backend;
use crate::view::{Clock, Filter, Job, Overview, age};
use tables::Screen;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  hpc-gpu-exporter free
  hpc-gpu-exporter free --nodes --partition gpu --type a100
  hpc-gpu-exporter free --gpus 4 --cpus 16 --memory 200G --time 12h
  hpc-gpu-exporter free --from http://head:10077 --format json")]
pub struct FreeArgs {
    /// List each node with its free GPUs, CPUs and memory
    #[arg(long)]
    nodes: bool,

    /// Only these partitions or queues
    #[arg(long, short, value_name = "NAME", value_delimiter = ',')]
    partition: Vec<String>,

    /// Only these GPU types or MIG profiles
    #[arg(long = "type", value_name = "NAME", value_delimiter = ',')]
    gpu_type: Vec<String>,

    /// Leave out the partitions that this account may not use
    #[arg(long, short = 'A', value_name = "NAME")]
    account: Option<String>,

    /// Leave out the partitions that this QOS may not use
    #[arg(long, value_name = "NAME")]
    qos: Option<String>,

    /// List the nodes where a job with this many GPUs of one type can start, and exit 1 unless one is sure
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    gpus: Option<u64>,

    /// ... and this many free CPUs [default: the partition's for the GPUs]
    #[arg(long, value_name = "N")]
    cpus: Option<u64>,

    /// ... and this much free memory, such as 64G [default: the partition's]
    #[arg(long, alias = "mem", value_name = "SIZE", value_parser = units::mebibytes)]
    memory: Option<u64>,

    /// ... for this long, such as 12h, 12:00:00 or 2-00:00:00
    #[arg(long, value_name = "DURATION", value_parser = time_limit)]
    time: Option<Duration>,

    /// List every partition: hidden ones too, and even if they do not fit on a screen
    #[arg(long)]
    all: bool,

    /// Ask the exporter at this URL in place of the scheduler
    #[arg(long, env = "HPC_GPU_FROM", hide_env_values = true, value_name = "URL")]
    from: Option<String>,

    /// The CA certificate that signed that exporter's certificate [default: the system's]
    #[arg(long = "from.ca-file", env = "HPC_GPU_FROM_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,

    /// json is what /api/v1/gpus answers, narrowed by the flags
    #[arg(long, default_value = "table")]
    format: Format,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

/// Parses a duration, or a time as `sbatch` takes it. Refuses `12:00` and `12`, which schedulers read differently.
fn time_limit(text: &str) -> Result<Duration, &'static str> {
    let (days, clock) = text.split_once('-').map_or((None, text), |(days, clock)| (Some(days), clock));
    let spelled_out = match (days, &clock.split(':').collect::<Vec<_>>()[..]) {
        (days, [hours, minutes, seconds]) => format!("{}d{hours}h{minutes}m{seconds}s", days.unwrap_or("0")),
        (Some(days), [hours, minutes]) => format!("{days}d{hours}h{minutes}m"),
        (Some(days), [hours]) => format!("{days}d{hours}h"),
        _ => text.to_owned(),
    };
    units::duration(&spelled_out)
        .map_err(|_| "write a time of up to a year, such as 90m, 12h, 12:00:00 or 2-00:00:00")
}

impl FreeArgs {
    fn filter(&self) -> Filter {
        let is_job =
            self.gpus.is_some() || self.cpus.is_some() || self.memory.is_some() || self.time.is_some();
        let job =
            Job { gpus: self.gpus.unwrap_or(1), cpus: self.cpus, memory_mib: self.memory, time: self.time };
        Filter {
            partitions: self.partition.clone(),
            types: self.gpu_type.clone(),
            job: is_job.then_some(job),
            account: self.account.clone(),
            qos: self.qos.clone(),
            all: self.all,
        }
    }
}

pub fn run(args: &FreeArgs, flags: &Flags) -> anyhow::Result<ExitCode> {
    let from = args.from.as_deref().filter(|url| !url.is_empty());
    let (mut overview, gaps) = match from {
        Some(url) => {
            ensure!(
                !flags.demo && flags.replay.is_none(),
                "--from (or HPC_GPU_FROM) and a recording each name a cluster; give only one"
            );
            (remote::fetch(url, args.ca_file.as_deref(), flags.timeout)?, Vec::new())
        }
        None => {
            let figures = poll_once(&flags.settings(&flags.context()?)?, &Cluster::LIVE_SOURCES);
            runs::require(&figures, &[Source::Nodes])?;
            let bears_on_wait = |gap: &Gap| gap.gap == GapKind::Limits && figures.ledger.demand.is_some();
            let gaps = figures.gaps().filter(bears_on_wait).collect();
            (Overview::new(&figures).listed(), gaps)
        }
    };
    if overview.types.is_none() {
        let nodes = overview.sources.iter().find(|view| view.source == Source::Nodes);
        bail!(
            "the exporter cannot read the nodes: {}",
            nodes.and_then(|view| view.problem.as_deref()).unwrap_or("see its log")
        );
    }

    let now = overview.recorded.unwrap_or_else(Timestamp::now);
    let filter = args.filter();
    let needs = [
        (Subject::Nodes, args.nodes),
        (Subject::Partitions, !filter.partitions.is_empty() || filter.checks_access()),
    ];
    for (subject, _) in needs.into_iter().filter(|&(_, is_asked)| is_asked || filter.job.is_some()) {
        ensure!(
            !overview.withheld.contains(&subject),
            "the exporter shows {} only with a password; write it as https://USER:PASSWORD@HOST:PORT, or leave out --from",
            subject.word()
        );
    }
    let findings = filter.narrow(&mut overview, now)?;
    let screen = Screen {
        overview: &overview,
        findings: &findings,
        gaps,
        clock: Clock(now.to_zoned_datetime(Backend::local_zone())),
        width: table::width(),
        age: overview.polled.filter(|_| from.is_some()).map(|polled| age(polled, Timestamp::now())),
    };
    let is_unsure = filter.job.is_some() && !findings.surely_fits();
    let nothing_fits = is_unsure && overview.nodes.as_ref().is_some_and(Vec::is_empty);
    let text = match args.format {
        Format::Json => json_line(&overview)?,
        Format::Table if nothing_fits => no_room::explain(&screen, args.gpus.unwrap_or(1)),
        Format::Table if args.nodes || filter.job.is_some() => screen.nodes(),
        Format::Table => screen.summary(&filter),
    };
    // This stream drops the colours unless it leads to a terminal, and NO_COLOR is unset.
    let mut stdout = anstream::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()?;
    Ok(if is_unsure { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
