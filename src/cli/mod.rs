//! Flags to a checked configuration, and a file for each command.

mod assets;
mod capture;
mod config;
mod dates;
mod decode_lsf;
mod demo;
mod flags;
mod free;
mod heap;
mod jobs;
mod metrics;
mod output;
mod report;
mod runs;
mod serve;
mod signals;
mod table;
mod units;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use flags::{Flags, LogFormat};

/// Prometheus exporter for the GPUs of Slurm, IBM LSF and Grid Engine clusters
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
  hpc-gpu-exporter            Serve this host's cluster on port 10077
  hpc-gpu-exporter free       Show which GPUs can be had now";

#[derive(Debug, Subcommand)]
enum Command {
    /// Poll the scheduler and serve the metrics (the default)
    Serve,
    /// Poll once and print the metrics
    Metrics,
    /// Show which GPUs can be had now, and where
    Free(free::FreeArgs),
    /// List finished or running jobs with their GPUs and node counts
    Jobs(jobs::JobsArgs),
    /// Sum up GPU time over a period, by state or by account
    Report(report::ReportArgs),
    /// Print one of LSF's GPU_ALLOC_COMPAT strings as JSON
    DecodeLsf(decode_lsf::DecodeLsfArgs),
    /// Save the scheduler's raw answers, for a bug report or a test
    Capture(capture::CaptureArgs),
    /// Write the man page or shell completions
    Generate(assets::AssetsArgs),
}

pub fn main() -> ExitCode {
    heap::return_large_blocks();
    let Cli { command, flags } = Cli::parse();
    start_log(&flags);
    match run(command.unwrap_or(Command::Serve), &flags) {
        Ok(status) => status,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            // If standard error has gone too, there is nowhere left to say so.
            let _ = writeln!(io::stderr(), "hpc-gpu-exporter: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, flags: &Flags) -> anyhow::Result<ExitCode> {
    if !matches!(command, Command::Serve) {
        signals::exit_on_stop()?;
    }
    match command {
        Command::Serve => serve::run(flags)?,
        Command::Metrics => metrics::run(flags)?,
        Command::Free(args) => return free::run(&args, flags),
        Command::Jobs(args) => jobs::run(&args, flags)?,
        Command::Report(args) => report::run(&args, flags)?,
        Command::DecodeLsf(args) => decode_lsf::run(&args)?,
        Command::Capture(args) => capture::run(&args, flags)?,
        Command::Generate(args) => assets::run(&args, Cli::command())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn start_log(flags: &Flags) {
    let colour =
        io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let log = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::from(flags.log_level))
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .with_target(false)
        .with_ansi(colour);
    match flags.log_format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}
