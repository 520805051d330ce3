//! Grid Engine: Son of Grid Engine, Univa or Altair Grid Engine, and Open Cluster Scheduler.

mod accounting;
mod anonymize;
mod answers;
mod client;
mod config;
mod connection;
mod environment;
#[cfg(any(test, fuzzing))]
mod fuzzing;
mod live;
mod observations;
mod options;
mod pattern;
mod resource;
#[cfg(test)]
mod tests;
mod values;

#[cfg(any(test, fuzzing))]
pub use fuzzing::fuzz;
pub use options::GridEngineOptions;

use std::sync::Arc;

use super::{Aliases, Cluster, Context, Driver, LogParser};
use crate::source::{Host, SourceError};
use accounting::{Doubts, Parser};
use client::Client;
use config::GridEngineConfig;
use connection::Connection;

impl Driver for GridEngineOptions {
    fn name(&self) -> &'static str {
        "gridengine"
    }

    /// PBS and Slurm's wrappers have a `qstat` too, but no `qhost`.
    fn is_installed(&self, host: &Host) -> bool {
        host.has_program("qhost") && host.has_program("qstat")
    }

    fn connect(&self, context: &Context) -> Result<Cluster, SourceError> {
        Ok(Cluster::new(Connection::new(self, context)))
    }

    fn log_parser(&self, line: &[u8], context: &Context) -> Option<Box<dyn LogParser>> {
        if !accounting::is_record(line) {
            return None;
        }
        let config = self.config_for_files.get_or_init(|| Arc::new(self.local_config(context)));
        Some(Box::new(Parser::new(config.clone(), Doubts::Advise)))
    }

    fn anonymize(
        &self,
        query: &str,
        answer: &[u8],
        context: &Context,
        aliases: &mut Aliases,
    ) -> Result<Vec<u8>, SourceError> {
        let client = Client::new(self, context);
        anonymize::answer(query, answer, &self.local_config(context), client.hosts().ok().as_ref(), aliases)
    }

    fn anonymize_stderr(&self, stderr: &str) -> String {
        if client::is_denial(stderr) { "denied".into() } else { String::new() }
    }
}

impl GridEngineOptions {
    /// With what this machine's cluster says, if it has one that answers.
    fn local_config(&self, context: &Context) -> GridEngineConfig {
        let client = Client::new(self, context);
        let is_recorded = context.host.replayed().is_some_and(|capture| capture.scheduler == self.name());
        if is_recorded || self.is_installed(&context.host) {
            match client.read_config() {
                Ok(config) => return config,
                Err(error) => tracing::warn!("going on without the cluster's configuration: {error}"),
            }
        }
        client.config_from_flags()
    }
}
