//! Slurm.
//!
//! A transport reads records into rows, which still hold Slurm's own words. The file named after each kind
//! of row turns it into the model.

mod access;
mod aliases;
mod client;
mod config;
mod cycles;
mod default_memory;
mod detail_cache;
mod gaps;
mod history;
mod holdings;
mod job;
mod known_jobs;
mod limits;
mod node;
mod node_corrections;
mod node_state;
mod partition;
mod period;
mod privacy;
mod purge;
mod reason;
mod request;
mod request_cache;
mod reservation;
mod rest;
mod run;
mod sampling;
mod settings;
mod steps;
mod suspended;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod transport;
mod upgrade;
mod watermark;

use super::{AccountingFormat, Aliases, Cluster, Context, Driver, Terms};
use crate::model::TaskIds;
use crate::source::capture::Capture;
use crate::source::{Backend, SourceError, query};
use client::Slurm;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct SlurmOptions {
    /// The cluster to read, as with Slurm's -M [default: $SLURM_CLUSTERS, else this host's]
    #[arg(long = "slurm.cluster", help_heading = "Scheduler", value_name = "NAME")]
    cluster: Option<String>,

    /// The GRES that counts as a GPU, such as dcu or npu (repeatable) [default: gpu]
    #[arg(long = "slurm.gres", help_heading = "Counting", value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = |name: &str| Ok::<_, String>(name.trim_start_matches("gres/").to_owned()))]
    gres: Vec<String>,

    #[command(flatten)]
    rest: rest::RestOptions,
}

impl SlurmOptions {
    /// What `--slurm.cluster` or else `SLURM_CLUSTERS` names, in lower case as Slurm has it. It may be a list, or `all`.
    fn clusters(&self) -> Option<String> {
        let named = self.cluster.clone().or_else(|| std::env::var("SLURM_CLUSTERS").ok())?;
        Some(named.trim().to_ascii_lowercase()).filter(|named| !named.is_empty())
    }
}

impl Driver for SlurmOptions {
    fn name(&self) -> &'static str {
        "slurm"
    }

    fn terms(&self) -> Terms {
        Terms {
            scheduler: "Slurm",
            partition: "partition",
            heading: "Partition",
            limits: "QOS",
            job_privacy: "PrivateData",
            limits_heading: "QOS",
            limits_of: "QOS of",
            accounting_files: "the output of `sacct -P`",
        }
    }

    fn shown_flags(&self, command: &str) -> &'static str {
        match command {
            "metrics" | "check" => "slurm.cluster slurm.gres slurm.rest-url",
            "free" | "why" => "slurm.cluster",
            "jobs" | "report" | "backfill" => "slurm.cluster slurm.gres",
            "capture" => "slurm.cluster slurm.rest-url",
            _ => "",
        }
    }

    /// Reads `12_7`, `12_[7-9%2]`, or `12+1`, which is a part of a heterogeneous job.
    fn parse_job_id(&self, typed: &str) -> Option<(u64, Option<u64>)> {
        if let Some((job, part)) = typed.split_once('+') {
            return Some((job.parse::<u64>().ok()?.checked_add(part.parse().ok()?)?, None));
        }
        let (job, tasks) = typed.split_once('_')?;
        Some((job.parse().ok()?, Some(TaskIds::first_of(tasks.trim_start_matches('['))?)))
    }

    fn is_installed(&self, backend: &Backend) -> bool {
        self.rest.url.is_some() || text::queries::NODES.can_be_asked(backend)
    }

    fn connect(&self, context: &Context) -> Result<Cluster, SourceError> {
        syntax::gres::set_gpu_names(&self.gres);
        // A recording is of no cluster of this host, so only the flag applies to it.
        let named =
            self.clusters().filter(|_| self.cluster.is_some() || context.backend.replayed().is_none());
        let named = named.as_deref();
        if let Some(named) = named.filter(|named| named.contains(',') || *named == "all") {
            return Err(SourceError::unusable(
                format!(
                    "only one cluster can be read at a time, and --slurm.cluster or SLURM_CLUSTERS is {named:?}"
                ),
                "name one with --slurm.cluster",
            ));
        }
        Ok(match rest::Rest::connect(&self.rest, context)? {
            Some(rest) => Cluster::new(Slurm::new(rest, context, named)),
            None => Cluster::new(Slurm::new(text::Commands::new(context, named), context, named)),
        })
    }

    fn accounting_format<'a>(&'a self, context: &'a Context) -> AccountingFormat<'a> {
        syntax::gres::set_gpu_names(&self.gres);
        let all = text::AllDumps::new(self.clusters());
        Box::new(move |line| Some(Box::new(text::Dump::recognise(line, context, &all)?)))
    }

    fn files_need_nodes(&self) -> bool {
        true
    }

    fn upgrade(&self, capture: &mut Capture) {
        upgrade::upgrade(capture);
    }

    fn anonymize(&self, capture: &Capture, _context: &Context) -> Capture {
        if capture.answer(rest::endpoint::CALLER.name).is_ok() {
            return query::anonymize(capture, rest::endpoint::ALL, &mut rest::Names::default());
        }
        let mut anonymizer =
            text::Anonymizer { aliases: Aliases::default(), separator: capture.separator.clone() };
        query::anonymize(capture, text::queries::ALL, &mut anonymizer)
    }

    #[cfg(test)]
    fn fixtures(&self) -> &'static [&'static str] {
        &["slurm/26.05-typed-tres", "released/capture-27-fields", "slurm-rest/26.05/rest"]
    }

    #[cfg(any(test, fuzzing))]
    fn queries(&self) -> Vec<&'static str> {
        // Skip `CALLER`, as a capture that has it is replayed over REST.
        let endpoints = rest::endpoint::ALL.iter().skip(1).map(|endpoint| endpoint.name);
        text::queries::ALL.iter().map(|query| query.name).chain(endpoints).collect()
    }

    fn unused_flags(&self) -> &'static [&'static str] {
        &["accounting.file"]
    }
}
