//! The flags that every command shares, as they were typed.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use tracing::Level;

use super::dates::When;
use super::units;
use crate::model::{MigProfile, Name, Numbering};
use crate::scheduler::Drivers;

const LOG_LEVELS: [&str; 4] = ["debug", "info", "warn", "error"];

#[derive(Debug, clap::Args)]
#[command(mut_args = shared)]
pub struct Flags {
    /// Which scheduler to read [default: the one found on this host]
    #[arg(long = "scheduler", help_heading = "Scheduler", value_name = "NAME")]
    #[arg(value_parser = scheduler_names())]
    pub scheduler: Option<String>,

    /// Where the scheduler's commands are [default: on PATH]
    #[arg(long = "bin-dir", help_heading = "Scheduler", value_name = "DIR")]
    pub bin_dir: Option<PathBuf>,

    /// How long one command may take
    #[arg(long = "timeout", help_heading = "Scheduler", value_name = "DURATION", default_value = "25s")]
    #[arg(value_parser = units::duration)]
    pub timeout: Duration,

    /// Read a capture in place of a scheduler
    #[arg(long = "replay", help_heading = "Scheduler", value_name = "DIR")]
    pub replay: Option<PathBuf>,

    /// Read the recorded cluster that is built in
    #[arg(long = "demo", help_heading = "Scheduler")]
    pub demo: bool,

    /// Say that a GPU type is a MIG instance, as in small=1g.10gb (repeatable)
    #[arg(long = "mig-type", help_heading = "Counting", value_name = "NAME=PROFILE", value_delimiter = ',')]
    #[arg(value_parser = mig_type)]
    pub mig_types: Vec<(Name, MigProfile)>,

    /// CPUs that a GPU needs in order not to be stranded [default: the partition's, else 1]
    #[arg(long = "cpus-per-gpu", help_heading = "Counting", value_name = "N")]
    pub cpus_per_gpu: Option<u64>,

    /// Memory that a GPU needs in order not to be stranded [default: the partition's, else 1G]
    #[arg(long = "memory-per-gpu", help_heading = "Counting", value_name = "SIZE")]
    #[arg(value_parser = units::mebibytes)]
    pub memory_per_gpu_mib: Option<u64>,

    /// A setting that `check` names as a gap, and that you know to keep no job from starting (repeatable)
    #[arg(long = "harmless-setting", help_heading = "Counting", value_name = "NAME", value_delimiter = ',')]
    pub harmless_settings: Vec<String>,

    /// How often to poll
    #[arg(long = "interval", help_heading = "Metrics", value_name = "DURATION", default_value = "30s")]
    #[arg(value_parser = units::duration)]
    pub interval: Duration,

    /// How long the last good data of a source that is down is still served
    #[arg(long = "max-age", help_heading = "Metrics", value_name = "DURATION", default_value = "5m")]
    #[arg(value_parser = units::duration_or_zero)]
    pub max_age: Duration,

    /// Leave out the series for each node
    #[arg(long = "no-collector.nodes", help_heading = "Metrics")]
    pub no_nodes: bool,

    /// Add series for each user
    #[arg(long = "collector.users", help_heading = "Metrics")]
    pub user_series: bool,

    /// Add series for each running job
    #[arg(long = "collector.jobs", help_heading = "Metrics")]
    pub job_series: bool,

    /// What the scheduler's GPU indices are: the order of nvidia-smi, or the N of /dev/nvidiaN [default: unknown]
    #[arg(long = "gpu-numbering", help_heading = "Metrics", value_name = "ORDER")]
    #[arg(value_parser = numbering())]
    pub numbering: Option<Numbering>,

    /// The most series that one metric may have
    #[arg(long = "max-series", help_heading = "Metrics", value_name = "N", default_value_t = 1_000_000)]
    pub max_series: usize,

    /// Where the counters are kept [default: $STATE_DIRECTORY, else the XDG state directory]
    #[arg(long = "state-dir", help_heading = "Accounting", value_name = "DIR")]
    pub state_dir: Option<PathBuf>,

    /// Do not count finished jobs
    #[arg(long = "no-accounting", help_heading = "Accounting")]
    pub no_accounting: bool,

    /// The scheduler's accounting file, or its folder of daily logs [default: from the scheduler's configuration]
    #[arg(long = "accounting.file", help_heading = "Accounting", value_name = "FILE")]
    pub accounting_file: Option<PathBuf>,

    /// On a first start, count the jobs that have ended since then [default: now]
    #[arg(long = "accounting.since", help_heading = "Accounting", value_name = "DATE")]
    pub accounting_since: Option<When>,

    /// Leave out the records that cannot be read, up to the first that can; they are never counted
    #[arg(long = "accounting.skip-unreadable", help_heading = "Accounting")]
    pub skip_unreadable: bool,

    /// How long a new counter stands at 0, so that Prometheus sees its first rise [default: four intervals]
    #[arg(long = "accounting.hold", help_heading = "Accounting", value_name = "DURATION")]
    #[arg(value_parser = units::duration_or_zero)]
    pub accounting_hold: Option<Duration>,

    /// Drop a counter series that has not risen for this long
    #[arg(long = "accounting.forget-after", help_heading = "Accounting", value_name = "DURATION")]
    #[arg(default_value = "400d", value_parser = units::long_duration)]
    pub forget_after: Duration,

    /// How many accounts get counters of their own; the rest are counted as "other"
    #[arg(
        long = "accounting.max-accounts",
        help_heading = "Accounting",
        value_name = "N",
        default_value_t = 10_000
    )]
    pub max_accounts: usize,

    /// Where to listen (repeatable) [default: :10077, or 127.0.0.1:10077 for the demo]
    #[arg(long = "web.listen-address", help_heading = "Web", value_name = "ADDRESS", value_delimiter = ',')]
    pub listen_addresses: Vec<String>,

    /// Where the metrics are served
    #[arg(long = "web.telemetry-path", help_heading = "Web", value_name = "PATH")]
    #[arg(default_value = "/metrics")]
    pub telemetry_path: String,

    /// The heading of the status page [default: the cluster's name]
    #[arg(long = "web.page-title", help_heading = "Web", value_name = "TEXT")]
    pub page_title: Option<String>,

    /// TLS and passwords, in the format of Prometheus's exporter-toolkit
    #[arg(long = "web.config.file", help_heading = "Web", value_name = "FILE")]
    pub web_config_file: Option<PathBuf>,

    /// Serve the status page and the API without the password, but not what the scheduler hides from its users
    #[arg(long = "web.public-page", help_heading = "Web")]
    pub public_page: bool,

    /// Serve what the scheduler hides from its users also to readers who have not authenticated
    #[arg(long = "web.ignore-private-data", help_heading = "Web")]
    pub ignore_private_data: bool,

    /// The least severe messages to log
    #[arg(long = "log.level", help_heading = "Log", value_name = "LEVEL", default_value = "info")]
    #[arg(value_parser = PossibleValuesParser::new(LOG_LEVELS).try_map(|level| level.parse::<Level>()))]
    pub log_level: Level,

    /// How to write the log, which goes to standard error
    #[arg(long = "log.format", help_heading = "Log", value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    #[command(flatten)]
    pub drivers: Drivers,

    /// The names of those that were typed or set by a variable.
    #[arg(skip)]
    pub given: Vec<String>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    #[value(alias = "logfmt")]
    Text,
    Json,
}

/// Each flag is taken by every command, and has a variable: `--log.level` is `HPC_GPU_LOG_LEVEL`.
fn shared(flag: clap::Arg) -> clap::Arg {
    let name = flag.get_long().unwrap_or_default().replace(['.', '-'], "_").to_uppercase();
    let flag = flag.global(true).env(format!("HPC_GPU_{name}"));
    if flag.get_action().takes_values() { flag } else { flag.value_parser(BoolishValueParser::new()) }
}

fn scheduler_names() -> PossibleValuesParser {
    Drivers::default().all().iter().map(|driver| driver.name()).collect::<Vec<_>>().into()
}

fn numbering() -> impl TypedValueParser<Value = Numbering> {
    PossibleValuesParser::new([Numbering::Pci, Numbering::Minor].map(Numbering::word))
        .map(|word| if word == Numbering::Pci.word() { Numbering::Pci } else { Numbering::Minor })
}

fn mig_type(text: &str) -> Result<(Name, MigProfile), &'static str> {
    text.split_once('=')
        .and_then(|(name, profile)| Some((name.into(), MigProfile::within(profile)?)))
        .ok_or("write the type's name and NVIDIA's profile, as in small=1g.10gb")
}
