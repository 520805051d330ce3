//! IBM LSF.

mod acct;
mod allocation;
mod anonymize;
mod ask;
mod client;
mod compat;
mod config;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod live;
mod parameters;
mod request;
#[cfg(test)]
mod tests;

use serde::Serialize;

use super::{Aliases, BadRecord, Cluster, Context, Driver, LogParser};
use crate::model::{Device, GpuCount};
use crate::source::{Host, SourceError};

const BJOBS_FIELDS: &str = "jobid jobindex stat user queue proj_name nreq_slot exec_host submit_time start_time \
    gpu_alloc combined_resreq pend_reason";
const BHOSTS_FIELDS: &str = "host_name status max njobs rsv";

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "LSF")]
pub struct LsfOptions {
    /// Whether LSF cuts MIG instances for each job [default: as LSF_MANAGE_MIG in lsf.conf says]
    #[arg(long = "lsf.mig", env = "HPC_GPU_LSF_MIG", global = true, value_name = "MODE")]
    mig: Option<Mig>,

    /// A GPU request without /task or /host is for each task, as with PER_TASK in lsb.resources
    #[arg(long = "lsf.gpus-per-task", env = "HPC_GPU_LSF_GPUS_PER_TASK", global = true)]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    gpus_per_task: bool,

    /// What `bjobs -o` is asked for; leave out a field that your fix pack does not know
    #[arg(long = "lsf.bjobs-fields", env = "HPC_GPU_LSF_BJOBS_FIELDS", global = true)]
    #[arg(value_name = "FIELDS", default_value = BJOBS_FIELDS, hide_short_help = true)]
    bjobs_fields: String,

    /// What `bhosts -o` is asked for; only host_name and status are needed
    #[arg(long = "lsf.bhosts-fields", env = "HPC_GPU_LSF_BHOSTS_FIELDS", global = true)]
    #[arg(value_name = "FIELDS", default_value = BHOSTS_FIELDS, hide_short_help = true)]
    bhosts_fields: String,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Mig {
    Static,
    Dynamic,
}

impl Default for LsfOptions {
    fn default() -> Self {
        Self {
            mig: None,
            gpus_per_task: false,
            bjobs_fields: BJOBS_FIELDS.into(),
            bhosts_fields: BHOSTS_FIELDS.into(),
        }
    }
}

impl Driver for LsfOptions {
    fn name(&self) -> &'static str {
        "lsf"
    }

    /// Slurm's OpenLava wrappers include `bjobs` and `lsid`, but not `bhosts`.
    fn is_installed(&self, host: &Host) -> bool {
        host.has_program("bhosts")
    }

    fn connect(&self, context: &Context) -> Result<Cluster, SourceError> {
        Ok(Cluster::new(client::Lsf::new(self.clone(), context)))
    }

    fn log_parser(&self, line: &[u8], _context: &Context) -> Option<Box<dyn LogParser>> {
        acct::is_record(line).then(|| Box::new(acct::AcctParser::new(self.gpus_per_task)) as _)
    }

    fn anonymize(
        &self,
        query: &str,
        answer: &[u8],
        _context: &Context,
        aliases: &mut Aliases,
    ) -> Result<Vec<u8>, SourceError> {
        anonymize::anonymize(query, answer, aliases).map(String::into_bytes)
    }

    fn anonymize_stderr(&self, stderr: &str) -> String {
        anonymize::stderr_text(stderr)
    }
}

/// A `GPU_ALLOC_COMPAT` string: what it comes to, and then every field.
#[derive(Debug, Serialize)]
pub struct Decoded<'a> {
    gpus: Vec<GpuCount>,
    devices: Vec<Device>,
    #[serde(flatten)]
    allocation: compat::Allocation<'a>,
}

/// Takes the string as people paste it: with or without its key, and quoted or not.
pub fn decode_compat(pasted: &str) -> Result<Decoded<'_>, BadRecord> {
    let is_padding = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}');
    let value = pasted.split_once(compat::KEY).map_or(pasted, |(_, value)| value);
    let value = value.trim_start_matches(|c| is_padding(c) || matches!(c, ':' | '='));
    let allocation = compat::decode(value.split('"').next().unwrap_or(value).trim_end_matches(is_padding))?;
    let devices = compat::devices(std::slice::from_ref(&allocation))?;
    Ok(Decoded { gpus: allocation::by_kind(&devices), devices, allocation })
}
