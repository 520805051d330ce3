//! One cluster: when each question is asked, and which sources share its answer.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::HashSet;

use super::accounting::{Doubts, Parser};
use super::client::Client;
use super::config::{GridEngineConfig, scope_remedy};
use super::live::{self, DetailCache, Jobs, Nodes};
use super::options::GridEngineOptions;
use crate::model::{GpuKind, Name, Reservation, Run, Snapshot};
use crate::scheduler::log_files::AccountingLog;
use crate::scheduler::{Batch, Context, History, Position, Rejects, RunSink, Scheduler, Selection};
use crate::source::follow::archives;
use crate::source::{Cache, SourceError};

/// The sources of one poll start together, so a listing this young is from the same poll.
const SAME_POLL: Duration = Duration::from_millis(200);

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
    announced: Mutex<Vec<String>>,
    log: AccountingLog,
    log_config: Arc<Mutex<Arc<GridEngineConfig>>>,
    accounting_file: Option<PathBuf>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn variable(name: &str, default: &str) -> String {
    std::env::var(name).ok().filter(|value| !value.is_empty()).unwrap_or_else(|| default.to_owned())
}

impl Connection {
    pub fn new(options: &GridEngineOptions, context: &Context) -> Self {
        let client = Client::new(options, context);
        let log_config = Arc::new(Mutex::new(Arc::new(client.config_from_flags())));
        let config = log_config.clone();
        let new_parser = move || Box::new(Parser::new(lock(&config).clone(), Doubts::Reject)) as _;
        Self {
            client,
            config: Cache::default(),
            jobs: Cache::default(),
            details: Mutex::default(),
            disagreements: Mutex::default(),
            announced: Mutex::default(),
            log: AccountingLog::new(context.host.clone(), new_parser),
            log_config,
            accounting_file: context.accounting_file.clone(),
        }
    }

    fn config(&self) -> Result<Arc<GridEngineConfig>, SourceError> {
        self.config.get(|| self.client.read_config())
    }

    /// The nodes need the jobs too, and the master is asked once for both.
    fn shared_jobs(&self, config: &Arc<GridEngineConfig>) -> Result<Arc<Jobs>, SourceError> {
        let is_new = std::cell::Cell::new(false);
        let read = || {
            is_new.set(true);
            Jobs::read(&self.client, config.clone(), &mut lock(&self.details))
        };
        let jobs = self.jobs.get(read)?;
        if is_new.get() || jobs.read_at.elapsed() < SAME_POLL || !self.client.host.is_live() {
            return Ok(jobs);
        }
        self.jobs.forget();
        self.jobs.get(read)
    }

    fn announce(&self, nodes: &Nodes) {
        let mut announced = lock(&self.announced);
        for notice in nodes.notices.iter().filter(|notice| !announced.contains(notice)) {
            tracing::info!("{notice}");
        }
        announced.clone_from(&nodes.notices);
    }

    /// Gives the log's parser today's configuration, and returns what finds the log.
    fn prepare_log(&self) -> impl FnOnce() -> Result<PathBuf, SourceError> {
        let prepared = self.config().map(|config| *lock(&self.log_config) = config);
        || prepared.map(|()| self.accounting_path())
    }

    fn accounting_path(&self) -> PathBuf {
        self.accounting_file.clone().unwrap_or_else(|| {
            let root = PathBuf::from(variable("SGE_ROOT", PACKAGED_ROOT));
            let common = root.join(variable("SGE_CELL", "default")).join("common");
            let json = common.join("accounting.jsonl");
            let is_json = json.exists() || archives(&json).is_ok_and(|archives| !archives.is_empty());
            if is_json { json } else { common.join("accounting") }
        })
    }
}

impl Scheduler for Connection {
    type Nodes = Nodes;
    type Jobs = Arc<Jobs>;
    type Reservations = Arc<Vec<Reservation>>;

    fn nodes(&self, rejects: &mut Rejects) -> Result<Nodes, SourceError> {
        let config = self.config()?;
        let jobs = self.shared_jobs(&config)?;
        let hosts = self.client.hosts()?;
        let mut nodes = Nodes::new(&config, &hosts, &jobs);
        // An administrator has probably just changed a total or added a resource.
        let is_news =
            nodes.as_ref().map_or(true, |nodes| !nodes.disagreements.is_subset(&lock(&self.disagreements)));
        if is_news && self.client.host.is_live() {
            self.config.forget();
            nodes = Nodes::new(&*self.config()?, &hosts, &jobs);
        }
        let nodes = nodes?;
        lock(&self.disagreements).clone_from(&nodes.disagreements);
        self.announce(&nodes);
        rejects.clone_from(&nodes.rejects);
        Ok(nodes)
    }

    fn jobs(&self, rejects: &mut Rejects) -> Result<Arc<Jobs>, SourceError> {
        let jobs = self.shared_jobs(&self.config()?)?;
        if let Some(problem) = &jobs.problem {
            return Err(SourceError::Shared(problem.clone()));
        }
        rejects.clone_from(&jobs.rejects);
        Ok(jobs)
    }

    fn reservations(&self, rejects: &mut Rejects) -> Result<Self::Reservations, SourceError> {
        let config = self.config()?;
        let listed_reservations = self.client.listed_reservations(rejects)?;
        if !listed_reservations.is_empty() && config.resources.iter().any(|resource| resource.scope.is_none())
        {
            // The jobs may tell the scopes. If they do not, the error comes below.
            _ = self.shared_jobs(&config);
        }
        live::reservations(&config, listed_reservations, rejects).map(Arc::new)
    }

    fn assemble(
        &self,
        nodes: Option<&Nodes>,
        jobs: Option<&Arc<Jobs>>,
        reservations: Option<&Self::Reservations>,
    ) -> Snapshot {
        let queue = |(nodes, jobs): (&Nodes, &Arc<Jobs>)| {
            Arc::new(live::queue(jobs, nodes, reservations.map_or(&[], |known| known)))
        };
        Snapshot {
            inventory: nodes.map(|nodes| nodes.inventory.clone()),
            queue: nodes.zip(jobs).map(queue),
            reservations: reservations.cloned(),
        }
    }
}

impl History for Connection {
    fn cluster_name(&self) -> Result<Name, SourceError> {
        Ok(variable("SGE_CELL", "default").into())
    }

    fn finished_since(&self, position: Position<'_>, rejects: &mut Rejects) -> Result<Batch, SourceError> {
        let batch = self.log.finished_since(self.prepare_log(), position, rejects)?;
        // A wrong total could never be taken back, so the log waits for the setting.
        let is_unsettled = |run: &&Run| run.gpus.iter().any(|held| held.kind == GpuKind::unrecorded());
        match batch.runs.iter().find(is_unsettled) {
            None => Ok(batch),
            Some(run) => Err(SourceError::unusable(
                format!("the GPUs of job {} depend on settings that qconf does not give here", run.full_id()),
                format!(
                    "{}; for a HOST consumable also set --gridengine.pe NAME=RULE; no run is lost meanwhile",
                    scope_remedy("NAME")
                ),
            )),
        }
    }

    fn runs(&self, selection: &Selection, sink: &mut dyn RunSink) -> Result<(), SourceError> {
        self.log.runs(self.prepare_log(), selection, sink)
    }

    fn record_history(&self) -> Result<(), SourceError> {
        self.log.record_history(|| Ok(self.accounting_path()))
    }
}
