//! The transport through Slurm's commands. Their text costs a hundredth of their JSON on a long queue.

mod anonymize;
mod config;
mod dump;
mod events;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod records;
mod sacct;
mod scontrol;
mod squeue;
mod values;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jiff::Timestamp;

pub use anonymize::anonymize;
pub use dump::Dump;

use super::job::JobRow;
use super::node::NodeRow;
use super::partition::PartitionRow;
use super::reservation::ReservationRow;
use super::run::RunRow;
use super::transport::{Backlog, SlurmConfig, Taken, Transport, Window};
use crate::model::{CapacityHistory, Name, TypeNames};
use crate::scheduler::{Context, Rejects};
use crate::source::{Host, Query, SourceError};

pub struct Commands {
    host: Arc<Host>,
    type_names: TypeNames,
    saw_everything: AtomicBool,
}

/// `name` is what captures file the answer under, so it never changes.
fn query(name: &'static str, program: &'static str, args: &[&str]) -> Query {
    Query {
        name,
        program,
        args: args.iter().map(|&arg| arg.to_owned()).collect(),
        // These filter silently, even with --all.
        unset: &["SQUEUE_", "SINFO_", "SACCT_", "SCONTROL_", "SLURM_CLUSTERS", "SLURM_JSON", "SLURM_YAML"],
        // Without the second, a long list of array tasks ends in dots.
        set: &[("SLURM_TIME_FORMAT", "%s"), ("SLURM_BITSTR_LEN", "0")],
    }
}

/// The whole answer of a command that has to succeed.
fn ask(host: &Host, query: &Query) -> Result<String, SourceError> {
    let answer = host.ask(query)?;
    answer.exit.require_success(query.program)?;
    Ok(String::from_utf8_lossy(&answer.stdout).into_owned())
}

impl Commands {
    pub fn new(context: &Context) -> Self {
        Self {
            host: Arc::clone(&context.host),
            type_names: context.type_names.clone(),
            saw_everything: AtomicBool::new(false),
        }
    }
}

impl Transport for Commands {
    fn config(&self) -> Result<SlurmConfig, SourceError> {
        config::config(&self.host, &self.saw_everything)
    }

    fn partitions(
        &self,
        rejects: &mut Rejects,
        take: &mut dyn FnMut(&PartitionRow<'_>) -> Taken,
    ) -> Result<(), SourceError> {
        let query = query("partitions", "scontrol", &["--local", "-a", "-o", "show", "partitions"]);
        self.host.parse(&query, |output| scontrol::partitions(output, rejects, take))
    }

    fn nodes(
        &self,
        rejects: &mut Rejects,
        take: &mut dyn FnMut(&NodeRow<'_>) -> Taken,
    ) -> Result<(), SourceError> {
        let query = query("nodes", "scontrol", &["--local", "-a", "-d", "-o", "show", "nodes"]);
        self.host.parse(&query, |output| scontrol::nodes(output, rejects, take))
    }

    fn jobs(
        &self,
        rejects: &mut Rejects,
        take: &mut dyn FnMut(&JobRow<'_>) -> Taken,
    ) -> Result<(), SourceError> {
        let separator = self.host.separator();
        let query =
            query("jobs", "squeue", &["--local", "-a", "-h", "-S", "i", "-O", &squeue::format(&separator)]);
        let (parsed, exit) =
            self.host.stream(&query, |output| squeue::jobs(output, &separator, rejects, take))?;
        squeue::check_fields(&exit.stderr)?;
        exit.require_success(query.program)?;
        parsed
    }

    fn reservations(
        &self,
        rejects: &mut Rejects,
        take: &mut dyn FnMut(&ReservationRow<'_>) -> Taken,
    ) -> Result<(), SourceError> {
        let query = query("reservations", "scontrol", &["--local", "-a", "-o", "show", "reservations"]);
        self.host.parse(&query, |output| scontrol::reservations(output, rejects, take))
    }

    fn runs(
        &self,
        window: Window,
        rejects: &mut Rejects,
        take: &mut dyn FnMut(&RunRow<'_>) -> Taken,
    ) -> Result<(), SourceError> {
        let separator = self.host.separator();
        let query = Query { args: sacct::args(window, &separator), ..query("runs", "sacct", &[]) };
        self.host.parse(&query, |output| sacct::runs(output, &separator, rejects, take))
    }

    fn hides_runs(&self) -> Result<bool, SourceError> {
        config::hides_runs(&self.host)
    }

    fn accounts(&self) -> Result<Vec<Name>, SourceError> {
        let query =
            query("accounts", "sacctmgr", &["-n", "-P", "show", "account", "WithDeleted", "format=Account"]);
        Ok(ask(&self.host, &query)?.lines().map(Name::from).collect())
    }

    fn backlog(&self) -> Result<Backlog, SourceError> {
        sacct::backlog(&ask(&self.host, &query("backlog", "sdiag", &[]))?)
    }

    fn job_gres(&self, job_id: &str) -> Option<String> {
        let query = query("job", "scontrol", &["--local", "-a", "-d", "show", "job", job_id]);
        scontrol::job_gres(&ask(&self.host, &query).ok()?).map(str::to_owned)
    }

    fn capacity(&self, since: Timestamp, until: Timestamp) -> Result<Option<CapacityHistory>, SourceError> {
        events::capacity(&self.host, &self.config()?.cluster, &self.type_names, since, until).map(Some)
    }
}
