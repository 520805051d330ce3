//! Runs the queries to the master. No query is repeated for each host or job.

use std::sync::Arc;

use foldhash::HashMap;

use super::answers::details::{self, Details};
use super::answers::qconf;
use super::answers::qhost::{self, Hosts};
use super::answers::qrstat::{self, ListedReservation};
use super::answers::qstat::{self, Listing, Row};
use super::config::GridEngineConfig;
use super::observations::{Observations, RunId};
use super::options::GridEngineOptions;
use super::queries::{self, Query};
use super::resource::PLAIN_NAMES;
use crate::model::{Name, TypeNames};
use crate::scheduler::{BadRecord, Context, RecordCounts};
use crate::source::{Backend, SourceError};

/// For more jobs than this, ask for all jobs, as the master compares every job with every number in a list.
const MAX_LISTED_JOBS: usize = 1000;

pub struct Client {
    pub backend: Arc<Backend>,
    pub options: GridEngineOptions,
    type_names: TypeNames,
    observations: Arc<Observations>,
}

fn comma_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

impl Client {
    pub fn new(options: &GridEngineOptions, context: &Context) -> Self {
        Self {
            backend: context.backend.clone(),
            options: options.clone(),
            type_names: context.type_names.clone(),
            observations: Arc::default(),
        }
    }

    pub fn config_from_flags(&self) -> GridEngineConfig {
        GridEngineConfig::from_flags(&self.options, self.type_names.clone(), self.observations.clone())
    }

    pub fn read_config(&self) -> Result<GridEngineConfig, SourceError> {
        let mut config = self.config_from_flags();
        let hosts = self.hosts()?;
        let complexes = self.qconf(&queries::COMPLEXES, &[])?;
        if !complexes.is_empty() {
            config.add_complexes(qconf::complexes(&complexes));
            let has_gpus =
                |host: &&qhost::ExecHost| config.resources.iter().any(|gpu| host.value(&gpu.name).is_some());
            let names: Vec<_> =
                hosts.hosts.iter().filter(has_gpus).flat_map(|host| ["-se", &host.name]).collect();
            config.totals =
                qconf::totals(&self.qconf(&queries::TOTALS, &names)?, |name| config.resource(name).is_some());
            let names = self.qconf(&queries::ENVIRONMENT_NAMES, &[])?;
            let names: Vec<_> = names.split_whitespace().flat_map(|name| ["-sp", name]).collect();
            config.add_environments(qconf::environments(&self.qconf(&queries::ENVIRONMENTS, &names)?));
        }
        config.add_hosts(&hosts);
        let help = queries::VERSION.text(&self.backend, &[]).unwrap_or_default();
        config.version = qconf::version(&help).map(Name::from);
        Ok(config)
    }

    /// Runs a `qconf` query. The answer is empty if there is nothing to ask, or this host cannot ask.
    fn qconf(&self, query: &Query, args: &[&str]) -> Result<String, SourceError> {
        let has_question = query.command != query.program() || !args.is_empty();
        if has_question && query.can_be_asked(&self.backend) {
            query.text(&self.backend, args)
        } else {
            Ok(String::new())
        }
    }

    pub fn hosts(&self) -> Result<Hosts, SourceError> {
        let config = self.config_from_flags();
        let matters = |name: &str| config.resource(name).is_some() || config.is_type_resource(name);
        queries::HOSTS.read(&self.backend, &[], |output| qhost::parse(output, matters))
    }

    pub fn listing(
        &self,
        config: &GridEngineConfig,
        keeps: impl FnMut(&Row, bool) -> Result<bool, BadRecord>,
    ) -> Result<Listing, SourceError> {
        // Ask for the plain names too, to find a GPU count that is set on queues, which `qhost` does not show.
        let mut names: Vec<_> =
            config.resources.iter().map(|known| known.name.as_str()).chain(PLAIN_NAMES).collect();
        names.sort_unstable();
        names.dedup();
        queries::JOBS
            .read(&self.backend, &[&comma_list(names), "-r", "-xml"], |output| qstat::parse(output, keeps))
    }

    pub fn masters(&self) -> Result<HashMap<RunId, (Name, Name)>, SourceError> {
        queries::MASTERS.read(&self.backend, &[], qstat::masters)
    }

    pub fn details(&self, jobs: &[u64]) -> Result<Details, SourceError> {
        let jobs = if jobs.len() > MAX_LISTED_JOBS { "*".to_owned() } else { comma_list(jobs) };
        queries::DETAILS.read(&self.backend, &[&jobs, "-xml"], details::parse)
    }

    pub fn listed_reservations(
        &self,
        counts: &mut RecordCounts,
    ) -> Result<Vec<ListedReservation>, SourceError> {
        let listed = queries::RESERVATIONS
            .read(&self.backend, &[], |output| qrstat::parse(output, "qrstat", counts))?;
        if listed.is_empty() {
            return Ok(listed);
        }
        let ids = comma_list(listed.iter().map(|listed| listed.id));
        queries::RESERVATION_DETAILS
            .read(&self.backend, &[&ids], |output| qrstat::parse(output, "qrstat -ar", counts))
    }
}
