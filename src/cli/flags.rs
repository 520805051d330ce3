//! The flags that every command shares, as they were typed.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, PossibleValuesParser};

use super::dates::When;
use super::units;
use crate::model::{MigProfile, Name};
use crate::scheduler::Drivers;

#[derive(Debug, clap::Args)]
pub struct Flags {
    /// Which scheduler to read [default: the one found on this host]
    #[arg(long = "scheduler", env = "HPC_GPU_SCHEDULER", global = true, help_heading = "Scheduler")]
    #[arg(value_name = "NAME", value_parser = scheduler_names())]
    pub scheduler: Option<String>,

    /// Where the scheduler's commands are [default: on PATH]
    #[arg(long = "bin-dir", env = "HPC_GPU_BIN_DIR", global = true, help_heading = "Scheduler")]
    #[arg(value_name = "DIR")]
    pub bin_dir: Option<PathBuf>,

    /// How long one command may take
    #[arg(long = "timeout", env = "HPC_GPU_TIMEOUT", global = true, help_heading = "Scheduler")]
    #[arg(value_name = "DURATION", default_value = "25s", value_parser = units::duration)]
    pub timeout: Duration,

    /// Read a capture in place of a scheduler
    #[arg(long = "replay", env = "HPC_GPU_REPLAY", global = true, help_heading = "Scheduler")]
    #[arg(value_name = "DIR")]
    pub replay: Option<PathBuf>,

    /// Read the recorded cluster that is built in
    #[arg(long = "demo", env = "HPC_GPU_DEMO", global = true, help_heading = "Scheduler")]
    #[arg(value_parser = BoolishValueParser::new())]
    pub demo: bool,

    /// Say that a GPU type is a MIG instance, as in small=1g.10gb (repeatable)
    #[arg(long = "mig-type", env = "HPC_GPU_MIG_TYPE", global = true, help_heading = "Counting")]
    #[arg(value_name = "NAME=PROFILE", value_delimiter = ',', value_parser = mig_type)]
    pub mig_types: Vec<(Name, MigProfile)>,

    /// CPUs that a GPU needs in order not to be stranded [default: the partition's, else 1]
    #[arg(long = "cpus-per-gpu", env = "HPC_GPU_CPUS_PER_GPU", global = true, help_heading = "Counting")]
    #[arg(value_name = "N")]
    pub cpus_per_gpu: Option<u64>,

    /// Memory that a GPU needs in order not to be stranded [default: the partition's, else 1G]
    #[arg(long = "memory-per-gpu", env = "HPC_GPU_MEMORY_PER_GPU", global = true, help_heading = "Counting")]
    #[arg(value_name = "SIZE", value_parser = units::mebibytes)]
    pub memory_per_gpu_mib: Option<u64>,

    /// How often to poll
    #[arg(long = "interval", env = "HPC_GPU_INTERVAL", global = true, help_heading = "Metrics")]
    #[arg(value_name = "DURATION", default_value = "30s", value_parser = units::duration)]
    pub interval: Duration,

    /// How long the last good data of a source that is down is still served
    #[arg(long = "max-age", env = "HPC_GPU_MAX_AGE", global = true, help_heading = "Metrics")]
    #[arg(value_name = "DURATION", default_value = "5m", value_parser = units::duration_or_zero)]
    pub max_age: Duration,

    /// Leave out the series for each node
    #[arg(
        long = "no-collector.nodes",
        env = "HPC_GPU_NO_COLLECTOR_NODES",
        global = true,
        help_heading = "Metrics"
    )]
    #[arg(value_parser = BoolishValueParser::new())]
    pub no_nodes: bool,

    /// Add series for each user
    #[arg(
        long = "collector.users",
        env = "HPC_GPU_COLLECTOR_USERS",
        global = true,
        help_heading = "Metrics"
    )]
    #[arg(value_parser = BoolishValueParser::new())]
    pub user_series: bool,

    /// Add series for each running job
    #[arg(long = "collector.jobs", env = "HPC_GPU_COLLECTOR_JOBS", global = true, help_heading = "Metrics")]
    #[arg(value_parser = BoolishValueParser::new())]
    pub job_series: bool,

    /// The most series that one metric may have
    #[arg(long = "max-series", env = "HPC_GPU_MAX_SERIES", global = true, help_heading = "Metrics")]
    #[arg(value_name = "N", default_value_t = 1_000_000)]
    pub max_series: usize,

    /// Where the counters are kept [default: $STATE_DIRECTORY, else the XDG state directory]
    #[arg(long = "state-dir", env = "HPC_GPU_STATE_DIR", global = true, help_heading = "Accounting")]
    #[arg(value_name = "DIR")]
    pub state_dir: Option<PathBuf>,

    /// Do not count finished jobs
    #[arg(long = "no-accounting", env = "HPC_GPU_NO_ACCOUNTING", global = true, help_heading = "Accounting")]
    #[arg(value_parser = BoolishValueParser::new())]
    pub no_accounting: bool,

    /// The accounting file of LSF or Grid Engine [default: from the scheduler's configuration]
    #[arg(
        long = "accounting.file",
        env = "HPC_GPU_ACCOUNTING_FILE",
        global = true,
        help_heading = "Accounting"
    )]
    #[arg(value_name = "FILE")]
    pub accounting_file: Option<PathBuf>,

    /// On a first start, count the jobs that have ended since then [default: now]
    #[arg(
        long = "accounting.since",
        env = "HPC_GPU_ACCOUNTING_SINCE",
        global = true,
        help_heading = "Accounting"
    )]
    #[arg(value_name = "DATE")]
    pub accounting_since: Option<When>,

    /// How long a new counter stands at 0, so that Prometheus sees its first rise [default: four intervals]
    #[arg(
        long = "accounting.hold",
        env = "HPC_GPU_ACCOUNTING_HOLD",
        global = true,
        help_heading = "Accounting"
    )]
    #[arg(value_name = "DURATION", value_parser = units::duration_or_zero)]
    pub accounting_hold: Option<Duration>,

    /// Where to listen (repeatable) [default: :10077, or 127.0.0.1:10077 for the demo]
    #[arg(
        long = "web.listen-address",
        env = "HPC_GPU_WEB_LISTEN_ADDRESS",
        global = true,
        help_heading = "Web"
    )]
    #[arg(value_name = "ADDRESS", value_delimiter = ',')]
    pub listen_addresses: Vec<String>,

    /// Where the metrics are served
    #[arg(
        long = "web.telemetry-path",
        env = "HPC_GPU_WEB_TELEMETRY_PATH",
        global = true,
        help_heading = "Web"
    )]
    #[arg(value_name = "PATH", default_value = "/metrics")]
    pub telemetry_path: String,

    /// TLS and passwords, in the format of Prometheus's exporter-toolkit
    #[arg(long = "web.config.file", env = "HPC_GPU_WEB_CONFIG_FILE", global = true, help_heading = "Web")]
    #[arg(value_name = "FILE")]
    pub web_config_file: Option<PathBuf>,

    /// The least severe messages to log
    #[arg(long = "log.level", env = "HPC_GPU_LOG_LEVEL", global = true, help_heading = "Log")]
    #[arg(value_name = "LEVEL", default_value = "info")]
    pub log_level: LogLevel,

    /// How to write the log, which goes to standard error
    #[arg(long = "log.format", env = "HPC_GPU_LOG_FORMAT", global = true, help_heading = "Log")]
    #[arg(value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    #[command(flatten)]
    pub drivers: Drivers,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
}

impl From<LogLevel> for tracing::Level {
    fn from(level: LogLevel) -> Self {
        match level {
            LogLevel::Debug => Self::DEBUG,
            LogLevel::Info => Self::INFO,
            LogLevel::Warn => Self::WARN,
            LogLevel::Error => Self::ERROR,
        }
    }
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    #[value(alias = "logfmt")]
    Text,
    Json,
}

fn scheduler_names() -> PossibleValuesParser {
    Drivers::default().all().iter().map(|driver| driver.name()).collect::<Vec<_>>().into()
}

fn mig_type(text: &str) -> Result<(Name, MigProfile), &'static str> {
    text.split_once('=')
        .and_then(|(name, profile)| Some((name.into(), MigProfile::within(profile)?)))
        .ok_or("write the type's name and NVIDIA's profile, as in small=1g.10gb")
}
