//! OpenPBS and PBS Professional.

mod accounting;
mod anonymize;
mod connection;
mod limits;
mod live;
mod options;
mod queries;
mod record;
mod settings;
mod site;
mod values;

pub use options::PbsOptions;

use std::cell::LazyCell;

use super::{AccountingFormat, Cluster, Context, Driver, Terms};
use crate::source::capture::Capture;
use crate::source::{Backend, SourceError, query};
use accounting::Parser;
use anonymize::Anonymizer;
use connection::Connection;
use values::JobId;

impl Driver for PbsOptions {
    fn name(&self) -> &'static str {
        "pbs"
    }

    fn terms(&self) -> Terms {
        Terms {
            scheduler: "PBS",
            job_privacy: "query_other_jobs",
            accounting_files: "PBS's daily accounting logs",
            ..Terms::QUEUES
        }
    }

    /// Torque and Slurm's wrappers have `pbsnodes` and `qstat` too, but no `pbs_rstat`.
    fn is_installed(&self, backend: &Backend) -> bool {
        queries::NODES.can_be_asked(backend) && queries::RESERVATIONS.can_be_asked(backend)
    }

    /// Reads `12.pbs01`, `12[7].pbs01` or `12[]`. In `12.7`, the 7 is no server.
    fn parse_job_id(&self, typed: &str) -> Option<(u64, Option<u64>)> {
        let has_no_server =
            typed.split_once('.').is_some_and(|(_, rest)| !rest.starts_with(char::is_alphabetic));
        JobId::parse(typed).filter(|_| !has_no_server).map(|id| (id.number, id.task))
    }

    fn shown_flags(&self, command: &str) -> &'static str {
        match command {
            "metrics" | "check" | "jobs" | "report" | "backfill" => {
                "pbs.resource pbs.type-resource pbs.mig-queue"
            }
            _ => "",
        }
    }

    fn connect(&self, context: &Context) -> Result<Cluster, SourceError> {
        Ok(Cluster::new(Connection::new(self, context)))
    }

    fn accounting_format<'a>(&'a self, context: &'a Context) -> AccountingFormat<'a> {
        // Files may be of any cluster, so this one's nodes tell the types only if it is named.
        let is_named = context.named_scheduler.as_deref() == Some(self.name());
        let hosts =
            LazyCell::new(move || is_named.then(|| Connection::new(self, context).known_hosts()).flatten());
        Box::new(move |line| {
            accounting::is_record(line)
                .then(|| Box::new(Parser::new(self, context, hosts.clone(), true)) as _)
        })
    }

    fn files_need_nodes(&self) -> bool {
        true
    }

    fn anonymize(&self, capture: &Capture, _context: &Context) -> Capture {
        query::anonymize(capture, queries::ALL, &mut Anonymizer::new(self))
    }

    #[cfg(test)]
    fn fixtures(&self) -> &'static [&'static str] {
        &["pbs/busy"]
    }

    #[cfg(any(test, fuzzing))]
    fn queries(&self) -> Vec<&'static str> {
        queries::ALL.iter().map(|query| query.name).collect()
    }

    fn unused_flags(&self) -> &'static [&'static str] {
        &["gpu-numbering"]
    }
}
