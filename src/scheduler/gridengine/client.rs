//! The questions that are put to the master. None is asked for each host or job.

use std::io::BufRead;
use std::sync::Arc;

use foldhash::HashMap;

use super::anonymize;
use super::answers::details::{self, Details};
use super::answers::qconf;
use super::answers::qhost::{self, Hosts};
use super::answers::qrstat::{self, ListedReservation};
use super::answers::qstat::{self, Listing, Row};
use super::config::GridEngineConfig;
use super::observations::{Observations, RunId};
use super::options::GridEngineOptions;
use super::resource::PLAIN_NAMES;
use crate::model::{Name, TypeNames};
use crate::scheduler::{BadRecord, Context, Rejects};
use crate::source::{Answer, Host, Query, SourceError};

pub const VERSION: &str = "version";
pub const HOSTS: &str = "qhost";
pub const JOBS: &str = "qstat";
pub const MASTERS: &str = "qstat-masters";
pub const DETAILS: &str = "qstat-details";
pub const RESERVATIONS: &str = "qrstat";
pub const RESERVATION_DETAILS: &str = "qrstat-details";
pub const COMPLEXES: &str = "qconf-complexes";
pub const TOTALS: &str = "qconf-hosts";
pub const ENVIRONMENT_NAMES: &str = "qconf-pe-names";
pub const ENVIRONMENTS: &str = "qconf-pes";

/// The master compares every job with every number in a list, so past this it is asked for all jobs.
const MAX_LISTED_JOBS: usize = 1000;

pub struct Client {
    pub host: Arc<Host>,
    pub options: GridEngineOptions,
    type_names: TypeNames,
    observations: Arc<Observations>,
}

fn query<'a>(name: &'static str, program: &'static str, args: impl IntoIterator<Item = &'a str>) -> Query {
    Query {
        name,
        program,
        args: args.into_iter().map(str::to_owned).collect(),
        unset: &["SGE_DEBUG_LEVEL", "SGE_ND"],
        // Times are printed without a zone, so that local ones are ambiguous in the repeated autumn hour.
        set: &[("TZ", "UTC0"), ("SGE_SINGLE_LINE", "1")],
    }
}

fn comma_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

pub fn is_denial(stderr: &str) -> bool {
    stderr.contains("denied")
}

impl Client {
    pub fn new(options: &GridEngineOptions, context: &Context) -> Self {
        Self {
            host: context.host.clone(),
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
        if let Some(complexes) = self.qconf(COMPLEXES, ["-sc"])? {
            config.add_complexes(qconf::complexes(&complexes));
            let has_gpus =
                |host: &&qhost::ExecHost| config.resources.iter().any(|gpu| host.value(&gpu.name).is_some());
            let names = hosts.hosts.iter().filter(has_gpus).flat_map(|host| ["-se", &host.name]);
            let totals = self.qconf(TOTALS, names)?.unwrap_or_default();
            config.totals = qconf::totals(&totals, |name| config.resource(name).is_some());
            let names = self.qconf(ENVIRONMENT_NAMES, ["-spl"])?.unwrap_or_default();
            let environments =
                self.qconf(ENVIRONMENTS, names.split_whitespace().flat_map(|name| ["-sp", name]))?;
            config.add_environments(qconf::environments(&environments.unwrap_or_default()));
        }
        config.add_hosts(&hosts);
        config.version = self.version();
        Ok(config)
    }

    /// `None` if there is nothing to ask, or this host may not ask.
    fn qconf<'a>(
        &self,
        name: &'static str,
        args: impl IntoIterator<Item = &'a str>,
    ) -> Result<Option<String>, SourceError> {
        let query = query(name, "qconf", args);
        if query.args.is_empty() {
            return Ok(None);
        }
        let Answer { stdout, exit } = match self.host.ask(&query) {
            Err(SourceError::NotStarted { .. } | SourceError::NotRecorded { .. }) => return Ok(None),
            answer => answer?,
        };
        let has_none = name == ENVIRONMENT_NAMES && exit.stderr.starts_with("no ");
        if is_denial(&exit.stderr) || has_none {
            return Ok(None);
        }
        // An object that has just been deleted fails the command, but the others are printed.
        if stdout.is_empty() || exit.status != Some(1) {
            exit.require_success("qconf")?;
        }
        Ok(Some(String::from_utf8_lossy(&stdout).into_owned()))
    }

    /// The help begins with a line like `SGE 8.1.9` or `OCS 9.1.4 (130826-0841)`.
    fn version(&self) -> Option<Name> {
        let help = self.host.ask(&query(VERSION, "qstat", ["-help"])).ok()?.stdout;
        let help = String::from_utf8_lossy(&help);
        let mut words = help.lines().next()?.split_whitespace();
        words.find(|word| word.starts_with(|first: char| first.is_ascii_digit())).map(Name::from)
    }

    pub fn hosts(&self) -> Result<Hosts, SourceError> {
        let config = self.config_from_flags();
        let matters = |name: &str| config.resource(name).is_some() || config.is_type_resource(name);
        self.host.parse(&query(HOSTS, "qhost", ["-F", "-q", "-xml"]), |output| qhost::parse(output, matters))
    }

    pub fn listing(
        &self,
        config: &GridEngineConfig,
        keeps: impl FnMut(&Row, bool) -> Result<bool, BadRecord>,
    ) -> Result<Listing, SourceError> {
        // The plain names find a count that is set on queues, which `qhost` does not show.
        let mut names: Vec<_> =
            config.resources.iter().map(|known| known.name.as_str()).chain(PLAIN_NAMES).collect();
        names.sort_unstable();
        names.dedup();
        let names = comma_list(names);
        // The users and states are spelled out, as a site's `sge_qstat` file can narrow them.
        let args = ["-u", "*", "-s", "prs", "-f", "-F", &names, "-r", "-xml"];
        self.host.parse(&query(JOBS, "qstat", args), |output| qstat::parse(output, keeps))
    }

    pub fn masters(&self) -> Result<HashMap<RunId, (Name, Name)>, SourceError> {
        self.host.parse(&query(MASTERS, "qstat", ["-u", "*", "-s", "rs", "-xml"]), qstat::masters)
    }

    pub fn details(&self, jobs: &[u64]) -> Result<Details, SourceError> {
        let jobs = if jobs.len() > MAX_LISTED_JOBS { "*".to_owned() } else { comma_list(jobs) };
        let asked = self.host.stream(&query(DETAILS, "qstat", ["-j", &jobs, "-xml"]), details::parse);
        self.drop_environments_from_capture();
        match asked? {
            // Some versions fail when every one of the jobs has just ended.
            (Ok(details), _) => Ok(details),
            (Err(error), exit) => exit.require_success("qstat").and(Err(error)),
        }
    }

    /// The details hold users' environments, and so their secrets, which no capture may keep.
    fn drop_environments_from_capture(&self) {
        if let Some((answer, exit)) =
            self.host.recorded().as_ref().and_then(|capture| capture.answer(DETAILS).ok())
        {
            self.host.keep(DETAILS, anonymize::bare_details(answer), exit.clone());
        }
    }

    pub fn listed_reservations(&self, rejects: &mut Rejects) -> Result<Vec<ListedReservation>, SourceError> {
        let mut parse = |output: &mut dyn BufRead| qrstat::parse(output, rejects);
        let listed = self.host.parse(&query(RESERVATIONS, "qrstat", ["-u", "*", "-xml"]), &mut parse)?;
        if listed.is_empty() {
            return Ok(listed);
        }
        let ids = comma_list(listed.iter().map(|listed| listed.id));
        match self.host.stream(&query(RESERVATION_DETAILS, "qrstat", ["-xml", "-ar", &ids]), parse)? {
            // It fails, with a whole answer, when the reservations have just ended.
            (Ok(listed_reservations), _) => Ok(listed_reservations),
            (Err(error), exit) => exit.require_success("qrstat").and(Err(error)),
        }
    }
}
