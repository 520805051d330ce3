//! A Slurm cluster as it is now, over either transport.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use jiff::SignedDuration;

use super::job::{Jobs, QueueBuilder};
use super::transport::{SlurmConfig, Transport};
use super::watermark::LONGEST_SPAN;
use crate::model::{GpuCount, GpuKind, Inventory, Name, Queue, Reservation, Snapshot};
use crate::scheduler::{BadRecord, Context, Rejects, Scheduler};
use crate::source::{Cache, SourceError};

pub struct Slurm<T> {
    pub(super) transport: T,
    pub(super) context: Context,
    config: Cache<SlurmConfig>,
    pub(super) accounts: Cache<HashSet<Name>>,
    pub(super) hides_runs: Cache<bool>,
    /// How much one reading of the accounting covers.
    pub(super) span: Mutex<SignedDuration>,
    had_jobs: AtomicBool,
    had_reservations: AtomicBool,
}

pub fn hidden(what: &str, file: &str) -> SourceError {
    SourceError::unusable(
        format!("PrivateData in {file} hides other users' {what} from this user"),
        "make it an operator with `sacctmgr add user NAME Account=ACCOUNT AdminLevel=Operator`, which slurmdbd is asked about every ten minutes",
    )
}

impl<T: Transport> Slurm<T> {
    pub fn new(transport: T, context: &Context) -> Self {
        Self {
            transport,
            context: context.clone(),
            config: Cache::default(),
            accounts: Cache::default(),
            hides_runs: Cache::default(),
            span: Mutex::new(LONGEST_SPAN),
            had_jobs: AtomicBool::new(false),
            had_reservations: AtomicBool::new(false),
        }
    }

    pub(super) fn config(&self) -> Result<Arc<SlurmConfig>, SourceError> {
        self.config.get(|| self.transport.config())
    }

    /// Hidden records look like none at all, so when they vanish `PrivateData` is read again at once.
    fn config_after(&self, had_some: &AtomicBool, has_some: bool) -> Result<Arc<SlurmConfig>, SourceError> {
        if had_some.swap(has_some, Ordering::Relaxed) && !has_some {
            self.config.forget();
        }
        self.config()
    }

    /// `None` where Slurm refuses jobs with any other account.
    pub(super) fn known_accounts(
        &self,
        config: &SlurmConfig,
    ) -> Result<Option<Arc<HashSet<Name>>>, SourceError> {
        let read = || {
            Ok(if config.has_database {
                self.transport.accounts()?.into_iter().collect()
            } else {
                HashSet::default()
            })
        };
        (!config.checks_accounts).then(|| self.accounts.get(read)).transpose()
    }
}

/// What users type never becomes a label.
pub(super) fn label_account(account: &mut Name, known: Option<&HashSet<Name>>) {
    if let Some(known) = known.filter(|_| !account.is_empty()) {
        *account = known.get(&account.to_ascii_lowercase()).cloned().unwrap_or("unknown".into());
    }
}

/// One bad record is skipped, but an answer with nothing else is no answer.
fn require_some(what: &str, good: usize, rejects: &Rejects) -> Result<(), SourceError> {
    match rejects.examples.first().filter(|_| good == 0) {
        Some(example) => Err(SourceError::unusable(
            format!("none of the {what} can be read ({example})"),
            "check that no wrapper changes Slurm's output, or report it with the output of `capture`",
        )),
        None => Ok(()),
    }
}

impl<T: Transport> Scheduler for Slurm<T> {
    type Nodes = Arc<Inventory>;
    type Jobs = Jobs;
    type Reservations = Arc<Vec<Reservation>>;

    fn nodes(&self, rejects: &mut Rejects) -> Result<Self::Nodes, SourceError> {
        let config = self.config()?;
        let mut inventory = Inventory { scheduler_version: config.version.clone(), ..Inventory::default() };
        let mut names = HashSet::default();
        self.transport.nodes(rejects, &mut |row| {
            let node = row.to_node(&config, &self.context.type_names)?;
            if !names.insert(Name::from(row.name)) {
                return Err(BadRecord::new("it is listed twice"));
            }
            inventory.nodes.extend(node);
            Ok(())
        })?;
        require_some("GPU nodes", inventory.nodes.len(), rejects)?;
        if names.is_empty() {
            return Err(SourceError::unusable(
                "Slurm lists no nodes",
                "check that `scontrol show nodes` does for this user",
            ));
        }
        self.transport.partitions(rejects, &mut |row| {
            inventory.partitions.push(row.to_partition(&config.defaults));
            Ok(())
        })?;
        Ok(Arc::new(inventory))
    }

    fn jobs(&self, rejects: &mut Rejects) -> Result<Jobs, SourceError> {
        let check = |config: Arc<SlurmConfig>| {
            if config.hides_jobs { Err(hidden("jobs", "slurm.conf")) } else { Ok(config) }
        };
        check(self.config()?)?;
        let mut queue = QueueBuilder::new(&self.context.type_names, self.context.host.now());
        let mut rows = 0;
        self.transport.jobs(rejects, &mut |row| {
            rows += 1;
            queue.add(row)
        })?;
        require_some("jobs", rows, rejects)?;
        let config = check(self.config_after(&self.had_jobs, rows > 0)?)?;
        // An outage of slurmdbd must not hide the queue, so the accounts are unknown meanwhile.
        let known = self.known_accounts(&config).unwrap_or_else(|_| Some(Arc::default()));
        let mut jobs = queue.finish(|account| label_account(account, known.as_deref()));
        if config.accounts_gpus {
            jobs.exclusive.clear();
        }
        Ok(jobs)
    }

    fn reservations(&self, rejects: &mut Rejects) -> Result<Self::Reservations, SourceError> {
        let check = |config: Arc<SlurmConfig>| {
            if config.hides_reservations { Err(hidden("reservations", "slurm.conf")) } else { Ok(()) }
        };
        check(self.config()?)?;
        let mut reservations = Vec::new();
        self.transport.reservations(rejects, &mut |row| {
            reservations.push(row.to_reservation()?);
            Ok(())
        })?;
        require_some("reservations", reservations.len(), rejects)?;
        check(self.config_after(&self.had_reservations, !reservations.is_empty())?)?;
        Ok(Arc::new(reservations))
    }

    fn assemble(
        &self,
        nodes: Option<&Self::Nodes>,
        jobs: Option<&Jobs>,
        reservations: Option<&Self::Reservations>,
    ) -> Snapshot {
        let queue = jobs.map(|jobs| match nodes {
            Some(inventory) if !jobs.exclusive.is_empty() => Arc::new(with_whole_nodes(jobs, inventory)),
            _ => Arc::clone(&jobs.queue),
        });
        Snapshot { inventory: nodes.cloned(), queue, reservations: reservations.cloned() }
    }
}

/// An exclusive job has every GPU of its nodes, even if it asked for none.
fn with_whole_nodes(jobs: &Jobs, inventory: &Inventory) -> Queue {
    let nodes: HashMap<_, _> = inventory.nodes.iter().map(|node| (&node.name, node)).collect();
    let mut queue = Queue::clone(&jobs.queue);
    for &position in &jobs.exclusive {
        let run = &mut queue.running[position];
        // Where a job takes a node's CPUs without its GPUs, as under select/linear, the node says so.
        let devices = run.hosts.iter().filter_map(|host| nodes.get(host)).flat_map(|node| &node.devices);
        let mut held = std::collections::BTreeMap::<&GpuKind, u64>::new();
        devices.for_each(|devices| {
            *held.entry(&devices.kind).or_default() += devices.allocated.min(devices.total)
        });
        if run.shares.is_empty() && held.values().any(|&count| count > 0) {
            run.gpus = held.into_iter().map(|(kind, count)| GpuCount { kind: kind.clone(), count }).collect();
        }
    }
    queue
}
