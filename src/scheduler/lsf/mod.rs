//! IBM LSF.

mod acct;
mod allocation;
mod anonymize;

mod client;
mod compat;
mod config;
mod live;
mod parameters;
mod queries;
mod request;
mod units;

use std::num::NonZeroU64;
use std::sync::Arc;

use serde::Serialize;

use super::{AccountingFormat, Aliases, BadRecord, Cluster, Context, Driver, Terms};
use crate::model::{Device, GpuCount, TaskIds};
use crate::source::capture::Capture;
use crate::source::{Backend, SourceError, query};

const BJOBS_FIELDS: &str = "jobid jobindex stat user queue proj_name nreq_slot exec_host submit_time start_time \
    gpu_alloc combined_resreq pend_reason";
const BHOSTS_FIELDS: &str = "host_name status max njobs rsv";

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "LSF")]
pub struct LsfOptions {
    /// Whether LSF cuts MIG instances for each job [default: as LSF_MANAGE_MIG in lsf.conf says]
    #[arg(long = "lsf.mig", value_name = "MODE")]
    mig: Option<Mig>,

    /// A GPU request without /task or /host is for each task, as with PER_TASK in lsb.resources
    #[arg(long = "lsf.gpus-per-task")]
    gpus_per_task: bool,

    /// A GPU request without /task or /host is for each host, as it is by LSF's defaults
    #[arg(long = "lsf.gpus-per-host", conflicts_with = "gpus_per_task")]
    gpus_per_host: bool,

    /// How many units of ngpus_shared the site's elim reports for one GPU
    #[arg(long = "lsf.shared-per-gpu", value_name = "N")]
    shared_per_gpu: Option<NonZeroU64>,

    /// What `bjobs -o` is asked for; leave out a field that your fix pack does not know
    #[arg(long = "lsf.bjobs-fields", value_name = "FIELDS", default_value = BJOBS_FIELDS)]
    #[arg(hide_short_help = true)]
    bjobs_fields: String,

    /// What `bhosts -o` is asked for; only host_name and status are needed
    #[arg(long = "lsf.bhosts-fields", value_name = "FIELDS", default_value = BHOSTS_FIELDS)]
    #[arg(hide_short_help = true)]
    bhosts_fields: String,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Mig {
    Static,
    Dynamic,
}

impl Driver for LsfOptions {
    fn name(&self) -> &'static str {
        "lsf"
    }

    fn terms(&self) -> Terms {
        Terms { scheduler: "LSF", accounting_files: "LSF's lsb.acct", ..Terms::QUEUES }
    }

    /// Slurm's OpenLava wrappers include `bjobs` and `lsid`, but not `bhosts`.
    fn is_installed(&self, backend: &Backend) -> bool {
        queries::GPUS.can_be_asked(backend)
    }

    fn shown_flags(&self, command: &str) -> &'static str {
        if command == "report" { "lsf.gpus-per-host" } else { "" }
    }

    /// Reads `12[7]`.
    fn parse_job_id(&self, typed: &str) -> Option<(u64, Option<u64>)> {
        let (job, tasks) = typed.split_once('[')?;
        Some((job.parse().ok()?, Some(TaskIds::first_of(tasks)?)))
    }

    fn connect(&self, context: &Context) -> Result<Cluster, SourceError> {
        Ok(Cluster::new(client::Lsf::new(self.clone(), context)))
    }

    fn accounting_format<'a>(&'a self, context: &'a Context) -> AccountingFormat<'a> {
        let config = Arc::new(config::LsfConfig::new(context));
        let parser = move || acct::AcctParser::new(units::Units::new(self, &config), context.backend.now());
        Box::new(move |line| acct::is_record(line).then(|| Box::new(parser()) as _))
    }

    fn anonymize(&self, capture: &Capture, _context: &Context) -> Capture {
        query::anonymize(capture, queries::ALL, &mut Aliases::default())
    }

    /// `--mig-type` is not needed, as LSF names the size of each MIG instance.
    fn unused_flags(&self) -> &'static [&'static str] {
        &["mig-type"]
    }

    #[cfg(test)]
    fn fixtures(&self) -> &'static [&'static str] {
        &["lsf/cluster"]
    }

    #[cfg(any(test, fuzzing))]
    fn queries(&self) -> Vec<&'static str> {
        queries::ALL.iter().map(|query| query.name).collect()
    }
}

/// A decoded `GPU_ALLOC_COMPAT` string: its GPU counts and devices, and then every field.
#[derive(Debug, Serialize)]
pub struct Decoded<'a> {
    gpus: Vec<GpuCount>,
    devices: Vec<Device>,
    #[serde(flatten)]
    allocation: compat::Allocation<'a>,
}

/// Takes the string as people paste it: with or without its key, and quoted or not.
pub fn decode_compat(pasted: &str) -> Result<Decoded<'_>, BadRecord> {
    let is_padding = |c: char| c.is_whitespace() || matches!(c, '"' | '\'');
    let value = pasted.split_once(compat::KEY).map_or(pasted, |(_, value)| value);
    let value = value.trim_start_matches(|c| is_padding(c) || matches!(c, ':' | '='));
    let allocation = compat::decode(value.split('"').next().unwrap_or(value).trim_end_matches(is_padding))?;
    let devices = compat::devices(std::slice::from_ref(&allocation))?;
    Ok(Decoded { gpus: allocation::by_kind(&devices), devices, allocation })
}
