//! Grid Engine: Son of Grid Engine, Univa or Altair Grid Engine, and Open Cluster Scheduler.

mod accounting;
mod anonymize;
mod answers;
mod client;
mod config;
mod connection;
mod environment;
mod host_kinds;
mod live;
mod observations;
mod options;
mod pattern;
mod policy;
mod queries;
mod resource;
#[cfg(test)]
mod tests;
mod values;

pub use options::GridEngineOptions;

use std::cell::LazyCell;
use std::sync::Arc;

use super::{AccountingFormat, Aliases, Cluster, Context, Driver, Terms};
use crate::model::TaskIds;
use crate::source::capture::Capture;
use crate::source::{Backend, SourceError, query};
use accounting::Parser;
use anonymize::Anonymizer;
use client::Client;
use config::GridEngineConfig;
use connection::Connection;

impl Driver for GridEngineOptions {
    fn name(&self) -> &'static str {
        "gridengine"
    }

    fn terms(&self) -> Terms {
        Terms { scheduler: "Grid Engine", accounting_files: "Grid Engine's accounting file", ..Terms::QUEUES }
    }

    /// PBS and Slurm's wrappers have a `qstat` too, but no `qhost`.
    fn is_installed(&self, backend: &Backend) -> bool {
        queries::HOSTS.can_be_asked(backend) && queries::JOBS.can_be_asked(backend)
    }

    fn shown_flags(&self, command: &str) -> &'static str {
        match command {
            "jobs" => "gridengine.resource gridengine.pe gridengine.slots-per-node",
            "report" => "gridengine.resource gridengine.pe",
            _ => "",
        }
    }

    /// Reads `12.7`.
    fn parse_job_id(&self, typed: &str) -> Option<(u64, Option<u64>)> {
        let (job, tasks) = typed.split_once('.')?;
        Some((job.parse().ok()?, Some(TaskIds::first_of(tasks)?)))
    }

    fn connect(&self, context: &Context) -> Result<Cluster, SourceError> {
        Ok(Cluster::new(Connection::new(self, context)))
    }

    fn accounting_format<'a>(&'a self, context: &'a Context) -> AccountingFormat<'a> {
        // The configuration is read once, however many files there are.
        let config = LazyCell::new(|| Arc::new(self.local_config(context)));
        Box::new(move |line| {
            accounting::is_record(line)
                .then(|| Box::new(Parser::new(config.clone(), context.backend.now())) as _)
        })
    }

    fn anonymize(&self, capture: &Capture, context: &Context) -> Capture {
        let config = self.local_config(context);
        let hosts = Client::new(self, context).hosts(&config).unwrap_or_default();
        query::anonymize(
            capture,
            queries::ALL,
            &mut Anonymizer { config, hosts, aliases: Aliases::default() },
        )
    }

    #[cfg(test)]
    fn fixtures(&self) -> &'static [&'static str] {
        &["gridengine/busy"]
    }

    #[cfg(any(test, fuzzing))]
    fn queries(&self) -> Vec<&'static str> {
        queries::ALL.iter().map(|query| query.name).collect()
    }

    fn unused_flags(&self) -> &'static [&'static str] {
        &["gpu-numbering"]
    }
}

impl GridEngineOptions {
    /// The configuration from the flags, and from this machine's cluster if it has one that answers.
    fn local_config(&self, context: &Context) -> GridEngineConfig {
        let client = Client::new(self, context);
        if self.is_installed(&context.backend) {
            match client.read_config() {
                Ok(config) => return config,
                Err(error) => tracing::warn!("going on without the cluster's configuration: {error}"),
            }
        }
        client.config_from_flags()
    }
}
