//! Slurm.
//!
//! A transport reads records into rows, which still hold Slurm's own words. The file named after each kind
//! of row turns it into the model.

mod client;
mod history;
mod job;
mod node;
mod node_state;
mod partition;
mod reason;
mod request;
mod reservation;
mod rest;
mod run;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod transport;
mod watermark;

use super::{Aliases, Cluster, Context, Driver, LogParser};
use crate::source::{Host, SourceError};
use client::Slurm;
#[cfg(fuzzing)]
pub use rest::fuzz::fuzz as fuzz_rest;
#[cfg(fuzzing)]
pub use text::fuzz::fuzz;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct SlurmOptions {
    #[command(flatten)]
    rest: rest::RestOptions,
}

impl Driver for SlurmOptions {
    fn name(&self) -> &'static str {
        "slurm"
    }

    fn is_installed(&self, host: &Host) -> bool {
        self.rest.url.is_some() || host.has_program("scontrol")
    }

    fn connect(&self, context: &Context) -> Result<Cluster, SourceError> {
        Ok(match rest::Rest::connect(&self.rest, context)? {
            Some(rest) => Cluster::new(Slurm::new(rest, context)),
            None => Cluster::new(Slurm::new(text::Commands::new(context), context)),
        })
    }

    fn log_parser(&self, line: &[u8], context: &Context) -> Option<Box<dyn LogParser>> {
        Some(Box::new(text::Dump::recognise(line, context)?))
    }

    fn anonymize(
        &self,
        query: &str,
        answer: &[u8],
        context: &Context,
        aliases: &mut Aliases,
    ) -> Result<Vec<u8>, SourceError> {
        if rest::is_query(query) {
            return rest::anonymize(query, answer, aliases);
        }
        text::anonymize(query, answer, &context.host, aliases)
    }
}
