//! The connection to one cluster: when each query runs, and which sources share its answer.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use foldhash::HashSet;

use super::accounting::{self, Parser};
use super::client::Client;
use super::config::GridEngineConfig;
use super::live::{self, DetailCache, Jobs, Nodes};
use super::options::GridEngineOptions;
use crate::model::{Name, Privacy, Reservation, Run, Snapshot};
use crate::scheduler::log_files::{AccountingLog, LogReader};
use crate::scheduler::{Context, LogParser, RecordCounts, Scheduler};

use crate::source::{ADMIN_LOG, Cache, SourceError, lock};

/// Where Debian's and Ubuntu's packages put the cell. Their commands need no `SGE_ROOT`.
const PACKAGED_ROOT: &str = "/var/lib/gridengine";

pub struct Connection {
    client: Client,
    config: Cache<GridEngineConfig>,
    jobs: Cache<Jobs>,
    details: Mutex<DetailCache>,
    /// Hosts and resources whose figures disagreed with the configuration when it was last read.
    disagreements: Mutex<HashSet<(Name, Name)>>,
    /// What was last logged about the resources.
    announced: Mutex<(String, Option<String>)>,
    log: LogReader,
    context: Context,
}

fn variable(name: &str, default: &str) -> String {
    std::env::var(name).ok().filter(|value| !value.is_empty()).unwrap_or_else(|| default.to_owned())
}

impl Connection {
    pub fn new(options: &GridEngineOptions, context: &Context) -> Self {
        Self {
            client: Client::new(options, context),
            config: Cache::new(&context.poll),
            jobs: Cache::new(&context.poll),
            details: Mutex::default(),
            disagreements: Mutex::default(),
            announced: Mutex::default(),
            log: LogReader::new(&context.backend, accounting::end_time),
            context: context.clone(),
        }
    }

    fn config(&self) -> Result<Arc<GridEngineConfig>, SourceError> {
        self.config.get(|| self.client.read_config())
    }

    /// The jobs, read once in a poll for both the `nodes` and the `jobs` source.
    fn shared_jobs(&self, config: &Arc<GridEngineConfig>) -> Result<Arc<Jobs>, SourceError> {
        self.jobs.get_for_poll(|| Jobs::read(&self.client, config.clone(), &mut lock(&self.details)))
    }

    fn announce(&self, nodes: &Nodes) {
        let (counted, overlap) =
            std::mem::replace(&mut *lock(&self.announced), (nodes.counted.clone(), nodes.overlap.clone()));
        if counted != nodes.counted {
            tracing::info!(target: ADMIN_LOG, "{}", nodes.counted);
        }
        if let Some(notice) = nodes.overlap.as_ref().filter(|_| overlap != nodes.overlap) {
            tracing::info!("{notice}");
        }
    }
}

impl Scheduler for Connection {
    type Nodes = Nodes;
    type Jobs = Arc<Jobs>;
    type Reservations = Arc<Vec<Reservation>>;

    fn nodes(&self, counts: &mut RecordCounts) -> Result<Nodes, SourceError> {
        let config = self.config()?;
        let jobs = self.shared_jobs(&config)?;
        // A host's GPU total is worked out from what its jobs use, so the jobs must be readable.
        jobs.counts.check()?;
        let hosts = self.client.hosts(&config)?;
        let mut nodes = Nodes::new(&config, &hosts, &jobs);
        // After a new disagreement, reread the configuration: a total or a resource has probably just been changed.
        let is_news =
            nodes.as_ref().map_or(true, |nodes| !nodes.disagreements.is_subset(&lock(&self.disagreements)));
        if is_news && let Ok(config) = self.config.refresh(|| self.client.read_config()) {
            nodes = Nodes::new(&config, &hosts, &jobs);
        }
        let nodes = nodes?;
        lock(&self.disagreements).clone_from(&nodes.disagreements);
        self.announce(&nodes);
        counts.clone_from(&nodes.counts);
        Ok(nodes)
    }

    fn jobs(&self, counts: &mut RecordCounts) -> Result<Arc<Jobs>, SourceError> {
        let jobs = self.shared_jobs(&self.config()?)?;
        if let Some(problem) = &jobs.problem {
            return Err(SourceError::Shared(problem.clone()));
        }
        counts.clone_from(&jobs.counts);
        Ok(jobs)
    }

    fn reservations(&self, counts: &mut RecordCounts) -> Result<Self::Reservations, SourceError> {
        let config = self.config()?;
        let listed_reservations = self.client.listed_reservations(counts)?;
        if !listed_reservations.is_empty() && config.resources.iter().any(|resource| resource.scope.is_none())
        {
            // Reading the jobs may reveal the missing scopes. If it does not, `live::reservations` gives the error.
            _ = self.shared_jobs(&config);
        }
        live::reservations(&config, listed_reservations, counts).map(Arc::new)
    }

    fn assemble(
        &self,
        nodes: Option<&Nodes>,
        jobs: Option<&Arc<Jobs>>,
        reservations: Option<&Self::Reservations>,
    ) -> Snapshot {
        let queue = |(nodes, jobs): (&Nodes, &Arc<Jobs>)| {
            Arc::new(live::queue(jobs, nodes, reservations.map_or(&[], |known| known), &self.context))
        };
        Snapshot {
            inventory: nodes.map(|nodes| nodes.inventory.clone()),
            queue: nodes.zip(jobs).map(queue),
            reservations: reservations.cloned(),
            gaps: (nodes.iter().flat_map(|nodes| nodes.gaps.clone()))
                .chain(jobs.iter().flat_map(|jobs| live::unknown_states(jobs)))
                .collect(),
            ..Snapshot::default()
        }
    }

    /// Nothing is hidden, as every user may read all that the exporter asks of Grid Engine.
    fn privacy(&self) -> Privacy {
        Privacy::default()
    }
}

impl AccountingLog for Connection {
    fn reader(&self) -> &LogReader {
        &self.log
    }

    fn parser(&self) -> Result<Box<dyn LogParser>, SourceError> {
        Ok(Box::new(Parser::new(self.config()?, self.context.backend.now())))
    }

    /// Open Cluster Scheduler writes `accounting` or `accounting.jsonl`, as `old_accounting` says. Both may exist.
    fn paths(&self) -> Result<Vec<PathBuf>, SourceError> {
        let common = PathBuf::from(variable("SGE_ROOT", PACKAGED_ROOT))
            .join(variable("SGE_CELL", "default"))
            .join("common");
        let (colons, json) = (common.join("accounting"), common.join("accounting.jsonl"));
        let usual = || [colons].into_iter().chain(json.exists().then_some(json)).collect();
        Ok(self.context.accounting_file.clone().map_or_else(usual, |file| vec![file]))
    }

    fn cluster_name(&self) -> Result<Name, SourceError> {
        Ok(variable("SGE_CELL", "default").into())
    }

    fn prepare(&self, runs: &mut [Run]) -> Result<(), SourceError> {
        // A wrong total could never be taken back, so counting stops until the missing setting is given.
        let mut doubts = runs.iter().flat_map(|run| run.doubts.iter().map(move |doubt| (run, doubt)));
        let Some((run, doubt)) = doubts.find(|(_, doubt)| accounting::needs_a_setting(doubt)) else {
            return Ok(());
        };
        let remedy = doubt.gap.remedy.as_deref().unwrap_or_default().replacen("Set", "set", 1);
        Err(SourceError::unusable(
            format!("the GPUs of job {} depend on settings that qconf does not give here", run.full_id()),
            format!("{}; no run is lost meanwhile", remedy.trim_end_matches('.')),
        ))
    }
}
