//! The command line: the shared flags, their checked configuration, and a module for each command.

mod assets;
mod backfill;
mod capture;
mod causes;
mod check;
mod config;
mod dates;
mod decode_lsf;
mod demo;
mod flags;
mod free;
mod help;
mod jobs;
mod log;
mod metrics;
mod output;
mod report;
mod rows;
mod runs;
mod serve;
mod signals;
mod table;
mod units;
mod why;

use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::source::Backend;
use flags::Flags;
use log::Audience;

/// Prometheus exporter for the GPUs of Slurm, IBM LSF, Grid Engine and PBS clusters
#[derive(Debug, Parser)]
#[command(version, max_term_width = 110, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    flags: Flags,
}

const EXAMPLES: &str = "\
Examples:
  hpc-gpu-exporter --demo     Serve a recorded cluster on 127.0.0.1:10077
  hpc-gpu-exporter check      See what can be read of this host's cluster
  hpc-gpu-exporter            Serve this host's cluster on port 10077
  hpc-gpu-exporter free       Show which GPUs can be had now
  hpc-gpu-exporter why 1234   Say why a job waits";

#[derive(Debug, Subcommand)]
enum Command {
    /// Poll the scheduler and serve the metrics (the default)
    Serve,
    /// Say whether each source can be read, and what the exporter cannot account for
    Check(check::CheckArgs),
    /// Poll once and print the metrics
    Metrics,
    /// Show which GPUs can be had now, and where
    Free(free::FreeArgs),
    /// Say why a job waits, and what would let it start
    Why(why::WhyArgs),
    /// List finished, running or waiting jobs with their GPUs and node counts
    Jobs(jobs::JobsArgs),
    /// Sum up a period: GPU time by state, a bill, or the waits
    Report(report::ReportArgs),
    /// Write the past from accounting as files that Prometheus can load
    Backfill(backfill::BackfillArgs),
    /// Print one of LSF's GPU_ALLOC_COMPAT strings as JSON
    DecodeLsf(decode_lsf::DecodeLsfArgs),
    /// Save the scheduler's raw answers, for a bug report or a test
    Capture(capture::CaptureArgs),
    /// Write the man page or shell completions
    Generate(assets::AssetsArgs),
}

pub fn main() -> ExitCode {
    let mut definition = help::hide_other_flags(Cli::command());
    let typed = definition.get_matches_mut();
    let Cli { command, mut flags } = Cli::from_arg_matches(&typed).unwrap_or_else(|error| error.exit());
    let is_given =
        |id: &str| typed.value_source(id).is_some_and(|source| source != ValueSource::DefaultValue);
    let shared =
        definition.get_arguments().filter(|flag| flag.is_global_set() && is_given(flag.get_id().as_str()));
    flags.given = shared.filter_map(|flag| flag.get_long().map(str::to_owned)).collect();

    let command = command.unwrap_or(Command::Serve);
    let audience = match command {
        Command::Serve => Audience::Server,
        Command::Check(_) | Command::Free(_) | Command::Why(_) | Command::Jobs(_) | Command::Report(_) => {
            Audience::Person
        }
        _ => Audience::Administrator,
    };
    let log = log::start(&flags, audience);
    let result = run(command, &flags);
    drop(log);
    match result {
        Ok(status) => status,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::say(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, flags: &Flags) -> anyhow::Result<ExitCode> {
    if !matches!(command, Command::Serve) {
        signals::exit_on_stop()?;
    }
    if !matches!(command, Command::DecodeLsf(_) | Command::Generate(_)) {
        Backend::check_local_zone()?;
    }
    match command {
        Command::Serve => serve::run(flags)?,
        Command::Check(args) => return check::run(&args, flags),
        Command::Metrics => metrics::run(flags)?,
        Command::Free(args) => return free::run(&args, flags),
        Command::Why(args) => why::run(&args, flags)?,
        Command::Jobs(args) => jobs::run(&args, flags)?,
        Command::Report(args) => report::run(&args, flags)?,
        Command::Backfill(args) => backfill::run(&args, flags)?,
        Command::DecodeLsf(args) => decode_lsf::run(&args)?,
        Command::Capture(args) => capture::run(&args, flags)?,
        Command::Generate(args) => assets::run(&args, Cli::command())?,
    }
    Ok(ExitCode::SUCCESS)
}
