//! Runs the queries to the master. No query is repeated for each host or job.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::answers::details::{self, Details};
use super::answers::qconf;
use super::answers::qhost::{self, Hosts};
use super::answers::qrstat::{self, ListedReservation};
use super::answers::qstat::{self, Listing, Row};
use super::answers::quotas;
use super::config::GridEngineConfig;
use super::live::Quota;
use super::observations::{Observations, RunId};
use super::options::GridEngineOptions;
use super::policy::{self, HostGroups};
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
    reads_departments: bool,
    observations: Arc<Observations>,
}

fn comma_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

/// `-se gpu01 -se gpu02`, which asks for many objects in one call.
fn each<'a>(option: &'a str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    names.into_iter().flat_map(|name| [option, name]).collect()
}

impl Client {
    pub fn new(options: &GridEngineOptions, context: &Context) -> Self {
        Self {
            backend: context.backend.clone(),
            options: options.clone(),
            type_names: context.type_names.clone(),
            reads_departments: context.reads_departments,
            observations: Arc::default(),
        }
    }

    pub fn config_from_flags(&self) -> GridEngineConfig {
        GridEngineConfig::from_flags(&self.options, self.type_names.clone(), self.observations.clone())
    }

    pub fn read_config(&self) -> Result<GridEngineConfig, SourceError> {
        let mut config = self.config_from_flags();
        let hosts = self.hosts(&config)?;
        config.rule_out_models(&hosts);
        let complexes = self.qconf(&queries::COMPLEXES, &[])?;
        if complexes.is_empty() {
            config
                .policy
                .gaps
                .push(policy::unread("Run the exporter on an admin host, for qconf.".to_owned()));
        } else {
            config.add_complexes(qconf::complexes(&complexes));
            let has_gpus =
                |host: &&qhost::ExecHost| config.resources.iter().any(|gpu| host.value(&gpu.name).is_some());
            let names = hosts.hosts.iter().filter(has_gpus).map(|host| host.name.as_str());
            let settings = self.qconf(&queries::TOTALS, &each("-se", names.chain(["global"])))?;
            config.totals = qconf::totals(&settings, |name| config.resource(name).is_some());
            config.policy.hosts = policy::settings_by_name(&settings, "hostname");
            let names = self.qconf(&queries::ENVIRONMENT_NAMES, &[])?;
            let names = each("-sp", names.split_whitespace());
            config.add_environments(qconf::environments(&self.qconf(&queries::ENVIRONMENTS, &names)?));
            if let Err(cause) = self.read_policy(&mut config, &hosts) {
                config.policy.gaps.push(policy::unread(cause.to_string()));
            }
        }
        config.add_hosts(&hosts);
        let help = queries::VERSION.text(&self.backend, &[]).unwrap_or_default();
        config.version = qconf::version(&help).map(Name::from);
        Ok(config)
    }

    /// Reads what can keep a job off an idle GPU. The devices can be counted without it.
    fn read_policy(&self, config: &mut GridEngineConfig, hosts: &Hosts) -> Result<(), SourceError> {
        let policy = &mut config.policy;
        policy.add_scheduler_settings(&queries::SCHEDULER.text(&self.backend, &[])?);
        let queues = hosts.hosts.iter().flat_map(|host| host.queues.iter()).map(|queue| queue.name.as_str());
        let queues = self.qconf(&queries::QUEUES, &each("-sq", BTreeSet::from_iter(queues)))?;
        policy.queues = policy::settings_by_name(&queues, "qname");
        let names = self.qconf(&queries::GROUP_NAMES, &[])?;
        let names = each("-shgrp", names.split_whitespace().filter(|name| name.starts_with('@')));
        policy.groups = HostGroups::parse(&self.qconf(&queries::GROUPS, &names)?);
        let sets = quotas::parse(&self.qconf(&queries::QUOTAS, &[])?);
        config.quotas = sets.into_iter().map(|rules| rules.into_iter().map(Quota::new).collect()).collect();
        if !config.quotas.iter().flatten().all(Quota::is_room_of_hosts) {
            policy.gaps.push(policy::unapplied("resource quotas", "Resource quotas"));
        }
        Ok(())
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

    pub fn hosts(&self, config: &GridEngineConfig) -> Result<Hosts, SourceError> {
        queries::HOSTS
            .read(&self.backend, &[], |output| qhost::parse(output, |name| config.uses_sensor(name)))
    }

    pub fn listing(
        &self,
        config: &GridEngineConfig,
        keeps: impl FnMut(&Row, bool) -> Result<bool, BadRecord>,
    ) -> Result<Listing, SourceError> {
        // Ask for the plain names too, to find a GPU count that is set on queues, which `qhost` does not show.
        let gpus = config.resources.iter().map(|known| known.name.as_str()).chain(PLAIN_NAMES);
        let by_default = config.other_consumables.iter().filter(|other| other.default > 0.0);
        let mut names: Vec<_> =
            gpus.chain(by_default.map(|other| other.name.as_str())).chain(["h_rt", "calendar"]).collect();
        names.sort_unstable();
        names.dedup();
        let names = comma_list(names);
        // `-ext` adds the department and takes away the times, which `-urg` brings back.
        let more: &[&str] = if self.reads_departments { &["-ext", "-urg"] } else { &[] };
        let args = [&[&names, "-r", "-xml"], more].concat();
        queries::JOBS.read(&self.backend, &args, |output| qstat::parse(output, keeps))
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
