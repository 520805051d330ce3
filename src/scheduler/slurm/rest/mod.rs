//! The transport through slurmrestd, for a host that has neither Slurm's commands nor munge.

mod access;
mod anonymize;
mod arrays;
mod caller;
mod config;
pub mod endpoint;
mod failure;
mod gaps;
mod jobs;
mod limits;
mod nodes;
mod options;
mod partitions;
mod reply;
mod reservations;
mod runs;
mod server;
mod steps;
mod task;
#[cfg(test)]
mod tests;
mod token;
pub mod values;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use anonymize::Names;
pub use gaps::api_gaps;
use jiff::Timestamp;
pub use options::RestOptions;
use serde::de::DeserializeOwned;

use super::config::SlurmConfig;
use super::gaps::TRES_OF_NODES;
use super::limits::LimitsBuilder;
use super::privacy::PrivateData;
use super::syntax::{given, list};
use super::transport::*;
use crate::model::Name;
use crate::scheduler::{Context, RecordCounts};
use crate::source::{Backend, SourceError};
use access::{Access, Records};
use arrays::CutArrays;
use config::{AccountParent, Config, Named, Statistics};
use endpoint::Endpoint;
use limits::Association;
use server::{Server, Tail, no_tail};

pub struct Rest {
    backend: Arc<Backend>,
    server: Server,
    access: Access,
    /// Whether any node ran a job when the nodes were last read.
    ran_jobs: AtomicBool,
}

impl Rest {
    /// `None` if Slurm's commands are to be used instead. A capture replays over the transport that recorded it.
    pub fn connect(options: &RestOptions, context: &Context) -> Result<Option<Self>, SourceError> {
        let backend = Arc::clone(&context.backend);
        if !backend.has_answer(endpoint::CALLER.name, |_| options.url.is_some()) {
            if options.url.is_none() && (options.token_file.is_some() || options.ca_file.is_some()) {
                return Err(SourceError::unusable(
                    "a token file or CA file for slurmrestd is given, but no URL",
                    "give --slurm.rest-url, or leave them out to read Slurm's commands",
                ));
            }
            return Ok(None);
        }
        let server = Server::new(options, context)?;
        Ok(Some(Self { backend, server, access: Access::default(), ran_jobs: AtomicBool::new(false) }))
    }

    /// Gives `take` each record of an endpoint, and returns the number of records, bad ones included.
    fn each<T: DeserializeOwned>(
        &self,
        (what, endpoint): (&'static str, &Endpoint),
        tail: Tail<'_>,
        counts: &mut RecordCounts,
        mut take: impl FnMut(T) -> RecordResult,
    ) -> Result<u64, SourceError> {
        let mut count = 0;
        self.server.get(endpoint, tail, &mut |json| {
            count += 1;
            let place = || {
                let record: serde_json::Value = reply::record(json).unwrap_or_default();
                let name = record.get("job_id").or(record.get("name"));
                format!("{what} {:.64}", name.map_or(format!("in place {count}"), |name| name.to_string()))
            };
            counts.count(what, place, reply::record(json).and_then(&mut take));
        })?;
        Ok(count)
    }

    fn names(&self, endpoint: &Endpoint, tail: Tail<'_>) -> Result<Vec<Name>, SourceError> {
        Ok(self.server.all::<Named>(endpoint, tail)?.iter().map(|named| (*named.name).into()).collect())
    }

    fn each_node(
        &self,
        counts: &mut RecordCounts,
        mut take: impl FnMut(nodes::Node) -> RecordResult,
    ) -> Result<(), SourceError> {
        let mut runs_jobs = false;
        self.each(("node", &endpoint::NODES), &no_tail, counts, |node: nodes::Node| {
            runs_jobs |= node.runs_jobs();
            take(node)
        })?;
        self.ran_jobs.store(runs_jobs, Ordering::Relaxed);
        Ok(())
    }

    /// Infers the configuration from the nodes, for a server that does not show it. Accounts are checked against
    /// slurmdbd's list. slurmdbd is assumed to exist; if it does not, the queries to it fail.
    fn inferred_config(&self) -> Result<SlurmConfig, SourceError> {
        let mut config = SlurmConfig {
            has_database: true,
            private_data: PrivateData::NotShownBy("slurmrestd before v0.0.45"),
            ..SlurmConfig::default()
        };
        let mut tracked = BTreeSet::new();
        self.each_node(&mut RecordCounts::default(), |node| {
            config.allocates_memory |= node.has_allocated_memory();
            config.accounts_gpus |= node.accounts_gpus();
            node.give(&mut |row| {
                tracked.extend(
                    list(row.configured_tres).filter_map(|item| item.split('=').next()).map(String::from),
                );
                Ok(())
            })
        })?;
        config.settings.insert(TRES_OF_NODES, Vec::from_iter(tracked).join(","));
        Ok(config)
    }

    /// Reads the nodes again, and says whether any runs a job. A job stays listed for `MinJobAge` after its end, so a
    /// queue that is empty while nodes run jobs both before and after must be hidden.
    fn still_runs_jobs(&self) -> Result<bool, SourceError> {
        self.each_node(&mut RecordCounts::default(), |_| Ok(()))?;
        Ok(self.ran_jobs.load(Ordering::Relaxed))
    }
}

impl Transport for Rest {
    /// Leaves `hides_jobs` and `hides_reservations` false. Each source checks with `Access`, which knows more.
    fn config(&self) -> Result<SlurmConfig, SourceError> {
        let found = self.server.found()?;
        let config =
            (found.version >= 45).then(|| self.server.one::<Config>(&endpoint::CONFIG)).transpose()?;
        self.access.set_privacy(config.as_ref().map(Config::privacy));
        let mut config = config.map_or_else(|| self.inferred_config(), |config| Ok(config.config()))?;
        config.settings.insert(gaps::VERSION, found.version.to_string());
        Ok(SlurmConfig {
            cluster: (*found.meta.slurm.cluster).into(),
            version: given(&found.meta.slurm.release).map(Into::into),
            database_private_data: Some(PrivateData::NotShownBy("slurmrestd")),
            ..config
        })
    }

    fn cluster_name(&self, config: &SlurmConfig) -> Result<Name, SourceError> {
        if let Some(name) = given(&config.cluster).or(self.server.caller().cluster.as_deref()) {
            // Slurm itself reads `ClusterName` in lower case.
            return Ok(name.to_ascii_lowercase().into());
        }
        let cause = match self.clusters().as_deref() {
            Ok([only]) => return Ok(only.clone()),
            Ok(clusters) => format!("slurmdbd knows {} clusters", clusters.len()),
            Err(error) => format!("slurmdbd cannot be asked ({error})"),
        };
        Err(SourceError::unusable(
            format!("this slurmrestd does not name its cluster, and {cause}"),
            "give the ClusterName of slurm.conf as --slurm.rest-cluster",
        ))
    }

    fn partitions(&self, counts: &mut RecordCounts, take: TakePartition) -> Result<(), SourceError> {
        let give = |partition: partitions::Partition| partition.give(take);
        self.each(("partition", &endpoint::PARTITIONS), &partitions::query, counts, give).map(drop)
    }

    fn nodes(&self, counts: &mut RecordCounts, take: TakeNode) -> Result<(), SourceError> {
        self.each_node(counts, |node| node.give(take))
    }

    fn jobs(&self, counts: &mut RecordCounts, take: TakeJob) -> Result<(), SourceError> {
        // Read a queue even if it was found to be hidden, as nothing else shows when it becomes visible again.
        if !self.access.misses_jobs() {
            self.access.require(&self.server, Records::Jobs)?;
        }
        let ran_jobs = self.ran_jobs.load(Ordering::Relaxed);
        let mut arrays = CutArrays::default();
        let give = |job| arrays.sift(job).map_or(Ok(()), |job| job.give(take));
        let is_empty = self.each(("job", &endpoint::JOBS), &no_tail, counts, give)? == 0;
        let misses_jobs = is_empty && ran_jobs && self.still_runs_jobs()?;
        self.access.set_misses_jobs(misses_jobs);
        if is_empty {
            self.access.require_afresh(&self.server, Records::Jobs)?;
        } else {
            self.access.require(&self.server, Records::Jobs)?;
        }
        arrays.finish(&self.server, counts, take)
    }

    fn reservations(&self, counts: &mut RecordCounts, take: TakeReservation) -> Result<(), SourceError> {
        self.access.require(&self.server, Records::Reservations)?;
        // The clock is read after the request, or a reservation that was made meanwhile would not be active.
        let give = |reservation: reservations::Reservation| reservation.give(self.backend.now(), take);
        if self.each(("reservation", &endpoint::RESERVATIONS), &no_tail, counts, give)? == 0 {
            self.access.require_afresh(&self.server, Records::Reservations)?;
        }
        Ok(())
    }

    fn runs(&self, window: Window, counts: &mut RecordCounts, take: TakeRun) -> Result<(), SourceError> {
        let query = |version| runs::query(window, version);
        self.each(("job", &endpoint::RUNS), &query, counts, |run: runs::Run| run.give(window, take))?;
        // Check access every time, since a hidden run that is missed here is never counted.
        self.access.require_afresh(&self.server, Records::Runs)
    }

    fn runs_of(&self, jobs: &[Name], counts: &mut RecordCounts, take: TakeRun) -> Result<(), SourceError> {
        let always = Window { from: Timestamp::MIN, to: Timestamp::MAX, overlapping: true };
        self.each(
            ("job", &endpoint::RUNS),
            &|version| runs::query_for(jobs, false, version),
            counts,
            |run: runs::Run| run.give(always, take),
        )?;
        self.access.require_afresh(&self.server, Records::Runs)
    }

    fn steps_of(&self, jobs: &[Name], counts: &mut RecordCounts, take: TakeStep) -> Result<(), SourceError> {
        let query = |version| runs::query_for(jobs, true, version);
        self.each(("job", &endpoint::STEPS), &query, counts, |job: steps::JobSteps| job.give(take)).map(drop)
    }

    fn database_config(&self) -> Result<DatabaseConfig, SourceError> {
        self.access.require(&self.server, Records::Runs).map(|()| DatabaseConfig::default())
    }

    fn account_parents(&self, cluster: &str) -> Result<Option<Vec<(Name, Name)>>, SourceError> {
        if !self.backend.has_answer(endpoint::ACCOUNT_PARENTS.name, |_| true) {
            return Ok(None);
        }
        // 24.11 renamed the option in all its versions of the API. A server ignores the name that it lacks.
        let query = |version| {
            let deleted =
                if version >= 40 { "&with_deleted=true&Include%20deleted%20associations=true" } else { "" };
            format!("?cluster={cluster}{deleted}")
        };
        let all: Vec<AccountParent> = self.server.all(&endpoint::ACCOUNT_PARENTS, &query)?;
        Ok(Some(all.iter().map(|one| ((*one.account).into(), (*one.parent_account).into())).collect()))
    }

    fn clusters(&self) -> Result<Vec<Name>, SourceError> {
        self.names(&endpoint::CLUSTERS, &no_tail)
    }

    fn accounts(&self) -> Result<Vec<Name>, SourceError> {
        let query = |version| if version >= 41 { "?DELETED=true" } else { "?with_deleted=true" }.to_owned();
        self.names(&endpoint::ACCOUNTS, &query)
    }

    fn limits(&self, config: &SlurmConfig, builder: &mut LimitsBuilder<'_>) -> Result<(), SourceError> {
        // One limit can lift another, so a record that cannot be read spoils them all.
        let mut counts = RecordCounts::default();
        self.each(("QOS", &endpoint::QOS), &no_tail, &mut counts, |qos: limits::Qos| qos.give(builder))?;
        if builder.is_enforced {
            let cluster = self.cluster_name(config)?;
            let give = |association: Association| association.give(builder);
            self.each(
                ("association", &endpoint::ASSOCIATIONS),
                &|_| format!("?cluster={cluster}"),
                &mut counts,
                give,
            )?;
        }
        counts.examples.first().map_or(Ok(()), |example| Err(server::unreadable(&endpoint::QOS, example)))
    }

    fn backlog(&self) -> Result<Backlog, SourceError> {
        (self.server.one::<Statistics>(&endpoint::DIAG)?.backlog())
            .ok_or_else(|| server::unreadable(&endpoint::DIAG, "it has no time"))
    }
}
