//! A Slurm cluster as it is now, over either transport.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use jiff::SignedDuration;

use super::config::SlurmConfig;
use super::detail_cache::DetailCache;
use super::holdings::{self, NodeUse};
use super::job::{Jobs, QueueBuilder};
use super::known_jobs::TIME_TO_RECORD;
use super::limits::{self, ClusterSize, LimitsBuilder};
use super::privacy::{self, PrivateData, hidden};
use super::request_cache::RequestCache;
use super::suspended::SuspendedRun;
use super::syntax::gres;
use super::transport::{DatabaseConfig, Transport};
use super::watermark::LONGEST_SPAN;
use super::{access, default_memory, gaps, node_corrections, purge};
use crate::model::{
    AccountTree, Gap, GapKind, GpuCount, GpuKind, Inventory, Limits, Name, PreemptedBy, Privacy, Reservation,
    Run, Snapshot,
};
use crate::scheduler::{BadRecord, Context, RecordCounts, Scheduler};
use crate::source::{Cache, SourceError, lock};

pub struct Slurm<T> {
    pub(super) transport: T,
    pub(super) context: Context,
    /// The cluster that the user has named, in lower case.
    named_cluster: Option<Name>,
    config: Cache<SlurmConfig>,
    pub(super) accounts: Cache<HashSet<Name>>,
    pub(super) account_tree: Cache<Option<Arc<AccountTree>>>,
    pub(super) database_config: Cache<DatabaseConfig>,
    /// The period that one reading of the accounting covers.
    pub(super) span: Mutex<SignedDuration>,
    limits: Cache<KnownLimits>,
    /// Some job has waited for a limit, which shows that limits are enforced.
    saw_a_limit: AtomicBool,
    /// Each array's throttle, as of the last reading.
    throttles: Mutex<HashMap<Name, u64>>,
    requests: Mutex<RequestCache>,
    /// The longest period to ask slurmdbd for. When slurmdbd refuses a period as too wide, this becomes half of it.
    pub(super) max_query: Mutex<SignedDuration>,
    /// The suspended runs of the latest queue listing, until the `accounting` source takes them.
    pub(super) suspended: Mutex<Option<Vec<SuspendedRun>>>,
    /// A job that has been running for long enough to be in the database.
    pub(super) recorded_job: Mutex<Option<Name>>,
    /// From `purge::longest_job`, as of the last reading of the nodes.
    pub(super) longest_job: Mutex<SignedDuration>,
    details: Mutex<DetailCache>,
    /// The nodes that do not say which of their GPUs are in use, as of the last reading.
    without_indices: Mutex<Arc<HashSet<Name>>>,
    had_jobs: AtomicBool,
    had_reservations: AtomicBool,
}

pub struct Nodes {
    inventory: Arc<Inventory>,
    /// Each node's GPUs in use. Filled only with `Context::wants_holdings`.
    in_use: HashMap<Name, NodeUse>,
    limits: KnownLimits,
    /// There are limits, and the configuration does not show whether they are enforced.
    may_be_unenforced: bool,
    gaps: Vec<Gap>,
}

#[derive(Clone, Default)]
struct KnownLimits {
    /// `None` if the limits cannot be read.
    limits: Option<Arc<Limits>>,
    gaps: Vec<Gap>,
}

fn limits_gap(detail: &str, cause: &SourceError) -> Gap {
    Gap {
        gap: GapKind::Limits,
        detail: detail.into(),
        effect: "Some limits cannot be read, so runnable demand is an upper bound.".to_owned(),
        remedy: Some(cause.to_string()),
    }
}

impl<T: Transport> Slurm<T> {
    pub fn new(transport: T, context: &Context, named_cluster: Option<&str>) -> Self {
        Self {
            transport,
            context: context.clone(),
            named_cluster: named_cluster.map(Into::into),
            config: Cache::new(&context.poll),
            accounts: Cache::new(&context.poll),
            account_tree: Cache::new(&context.poll),
            database_config: Cache::new(&context.poll),
            span: Mutex::new(LONGEST_SPAN),
            limits: Cache::new(&context.poll),
            saw_a_limit: AtomicBool::new(false),
            throttles: Mutex::default(),
            requests: Mutex::default(),
            max_query: Mutex::new(SignedDuration::MAX),
            suspended: Mutex::default(),
            recorded_job: Mutex::default(),
            longest_job: Mutex::new(purge::longest_job(&Inventory::default())),
            details: Mutex::default(),
            without_indices: Mutex::default(),
            had_jobs: AtomicBool::new(false),
            had_reservations: AtomicBool::new(false),
        }
    }

    pub(super) fn config(&self) -> Result<Arc<SlurmConfig>, SourceError> {
        self.config.get(|| self.read_config())
    }

    /// Every source begins with the configuration, so none answers about another cluster than the named one.
    fn read_config(&self) -> Result<SlurmConfig, SourceError> {
        let config = self.transport.config()?;
        let Some(named) = &self.named_cluster else { return Ok(config) };
        let found = self.transport.cluster_name(&config)?;
        if found.eq_ignore_ascii_case(named) {
            return Ok(config);
        }
        Err(SourceError::unusable(
            format!(
                "--slurm.cluster or SLURM_CLUSTERS names the cluster {named:?}, but the answers are of {found:?}"
            ),
            format!(
                "a slurmrestd or a recording has only one cluster, so use one of {named}, or give --slurm.cluster {found}"
            ),
        ))
    }

    /// The configuration, reread at once if all records have just vanished, since `PrivateData` may be hiding them.
    fn config_after(&self, had_some: &AtomicBool, has_some: bool) -> Result<Arc<SlurmConfig>, SourceError> {
        let has_vanished = had_some.load(Ordering::Relaxed) && !has_some;
        let config = if has_vanished { self.config.refresh(|| self.read_config())? } else { self.config()? };
        had_some.store(has_some, Ordering::Relaxed);
        Ok(config)
    }

    fn note_recorded_job(&self, running: &[Run]) {
        let now = self.context.backend.now();
        let is_recorded =
            |run: &&Run| run.start.is_some_and(|start| now.duration_since(start) > TIME_TO_RECORD);
        if let Some(run) = running.iter().filter(is_recorded).max_by_key(|run| run.start) {
            *lock(&self.recorded_job) = Some(run.live.raw_id.clone());
        }
    }

    /// The QOS and association limits. Failing to read them fails no source. Until a first success, the failure is
    /// cached and not retried at each poll, as a slurmdbd that hangs would hold up the nodes.
    fn limits(&self, config: &SlurmConfig, inventory: &Inventory, size: &ClusterSize) -> KnownLimits {
        let had_limits = self.limits.last_good().is_some_and(|known| known.limits.is_some());
        let read = || {
            let mut builder = LimitsBuilder::new(config);
            let preempts =
                config.preemption.as_ref().is_some_and(|preemption| preemption.by != PreemptedBy::Nobody);
            let matter = builder.is_enforced || preempts;
            let asked = if matter && config.has_database {
                self.transport.limits(config, &mut builder)
            } else {
                Ok(())
            };
            match asked {
                // Limits that a capture lacks are unknown, but that is not a gap of the site.
                Err(SourceError::NotRecorded { .. }) => Ok(KnownLimits::default()),
                Err(error) if had_limits => Err(error),
                Err(error) => Ok(KnownLimits { limits: None, gaps: vec![limits_gap("unreadable", &error)] }),
                Ok(()) => {
                    // Without these figures, `why` still names the limit.
                    if self.context.pending_detail && builder.has_limits_on_past_use() {
                        _ = self.transport.past_use(&mut builder);
                    }
                    let limits = builder.finish(inventory, size);
                    let gap = (limits.partial)
                        .then(|| limits_gap("hidden", &hidden("other users' associations", "slurmdbd.conf")));
                    let gaps = gap.into_iter().chain(limits::gaps(&limits, inventory)).collect();
                    Ok(KnownLimits { limits: Some(Arc::new(limits)), gaps })
                }
            }
        };
        self.limits.get(read).map(Arc::unwrap_or_clone).unwrap_or_default()
    }

    pub(super) fn database_config(&self) -> Result<Arc<DatabaseConfig>, SourceError> {
        self.database_config.get(|| self.transport.database_config())
    }

    pub(super) fn read_accounts(&self, config: &SlurmConfig) -> Result<HashSet<Name>, SourceError> {
        if !config.has_database {
            return Ok(HashSet::default());
        }
        // The list would be empty, and every account would be billed as unknown.
        if self.database_config().is_ok_and(|database| database.hides_accounts) {
            return Err(SourceError::hidden(
                "PrivateData=accounts in slurmdbd.conf hides the list of accounts from this user",
                "make it an operator with `sacctmgr add user NAME Account=ACCOUNT AdminLevel=Operator`, or set AccountingStorageEnforce=associations",
            ));
        }
        Ok(self.transport.accounts()?.into_iter().collect())
    }

    /// The accounts to check jobs against. `None` if Slurm itself refuses jobs with an unknown account.
    pub(super) fn known_accounts(
        &self,
        config: &SlurmConfig,
    ) -> Result<Option<Arc<HashSet<Name>>>, SourceError> {
        (!config.checks_accounts).then(|| self.accounts.get(|| self.read_accounts(config))).transpose()
    }
}

/// Replaces an account that is not `known` with `unknown`, so that what users type never becomes a label.
pub(super) fn label_account(account: &mut Name, known: Option<&HashSet<Name>>) {
    if let Some(known) = known.filter(|_| !account.is_empty()) {
        *account = known.get(&account.to_ascii_lowercase()).cloned().unwrap_or("unknown".into());
    }
}

impl<T: Transport> Scheduler for Slurm<T> {
    type Nodes = Nodes;
    /// In a mutex so that `assemble` can write what the nodes tell into the queue without copying it.
    type Jobs = Mutex<Jobs>;
    type Reservations = Arc<Vec<Reservation>>;

    fn nodes(&self, counts: &mut RecordCounts) -> Result<Self::Nodes, SourceError> {
        let config = self.config()?;
        let mut inventory = Inventory { scheduler_version: config.version.clone(), ..Inventory::default() };
        let (mut names, mut other_gres) = (HashSet::default(), BTreeSet::new());
        let mut size = ClusterSize::default();
        let mut in_use = HashMap::<Name, NodeUse>::default();
        self.transport.nodes(counts, &mut |row| {
            let node = row.to_node(&config, &self.context.type_names)?;
            if !names.insert(Name::from(row.name)) {
                return Err(BadRecord::new("it is listed twice"));
            }
            size.add(row);
            if node.is_none() {
                other_gres.extend(gres::names(row.gres).map(Name::from));
            }
            if self.context.wants_holdings && node.is_some() {
                in_use.insert(
                    row.name.into(),
                    NodeUse::new(row.name, row.gres, row.gres_used.unwrap_or_default()),
                );
            }
            inventory.nodes.extend(node);
            Ok(())
        })?;
        if names.is_empty() && counts.unreadable() == 0 {
            return Err(SourceError::unusable(
                "Slurm lists no nodes",
                "check that `scontrol show nodes` does for this user",
            ));
        }
        self.transport.partitions(counts, &mut |row| {
            inventory.partitions.push(row.to_partition(&config));
            row.add_gap_to_nodes(&mut inventory.nodes, &config);
            Ok(())
        })?;
        if config.is_before_23_02() {
            *lock(&self.longest_job) = purge::longest_job(&inventory);
        }
        let silent = in_use.iter().filter(|(_, node)| !node.lists_indices);
        *lock(&self.without_indices) = Arc::new(silent.map(|(name, _)| name.clone()).collect());
        let limits = self.limits(&config, &inventory, &size);
        access::include_subaccounts(&mut inventory.partitions, limits.limits.as_deref(), &config);
        let gaps = gaps::of_site(&config, &inventory, other_gres);
        let may_be_unenforced = config.enforces_limits.is_none()
            && limits.limits.as_ref().is_some_and(|limits| !limits.is_empty());
        Ok(Nodes { inventory: Arc::new(inventory), in_use, limits, may_be_unenforced, gaps })
    }

    fn jobs(&self, counts: &mut RecordCounts) -> Result<Self::Jobs, SourceError> {
        let check = |config: Arc<SlurmConfig>| {
            if config.hides_jobs {
                self.context.limit_to_own_jobs(hidden("other users' jobs", "slurm.conf"))?;
            }
            Ok::<_, SourceError>(config)
        };
        check(self.config()?)?;
        let requests = std::mem::take(&mut *lock(&self.requests));
        let mut queue = QueueBuilder::new(&self.context, lock(&self.throttles).clone(), requests);
        let mut suspended = Vec::new();
        let answer = self.transport.jobs(counts, &mut |row| {
            suspended.extend(SuspendedRun::of(row, || self.context.backend.now()));
            queue.add(row)
        });
        queue.size.check(answer)?;
        *lock(&self.suspended) = Some(suspended);
        let config = check(self.config_after(&self.had_jobs, counts.accepted() > 0)?)?;
        // An outage of slurmdbd must not hide the queue, so the accounts are unknown meanwhile.
        let known = match self.context.keeps_typed_accounts {
            true => None,
            false => self.known_accounts(&config).unwrap_or_else(|_| Some(Arc::default())),
        };
        let mut jobs = queue.finish(&config, |account| label_account(account, known.as_deref()));
        self.note_recorded_job(&jobs.queue.running);
        *lock(&self.throttles) = std::mem::take(&mut jobs.throttles);
        *lock(&self.requests) = std::mem::take(&mut jobs.requests);
        self.saw_a_limit.fetch_or(jobs.shows_a_limit, Ordering::Relaxed);
        if config.accounts_gpus {
            jobs.exclusive.clear();
        }
        if self.context.wants_holdings {
            let without_indices = Arc::clone(&lock(&self.without_indices));
            lock(&self.details).fill(
                &self.transport,
                &jobs.queue.running,
                &mut jobs.layouts,
                &without_indices,
            );
        }
        Ok(Mutex::new(jobs))
    }

    fn reservations(&self, counts: &mut RecordCounts) -> Result<Self::Reservations, SourceError> {
        let check = |config: Arc<SlurmConfig>| {
            if config.hides_reservations {
                Err(hidden("other users' reservations", "slurm.conf"))
            } else {
                Ok(())
            }
        };
        check(self.config()?)?;
        let mut reservations = Vec::new();
        self.transport.reservations(counts, &mut |row| {
            reservations.push(row.to_reservation()?);
            Ok(())
        })?;
        check(self.config_after(&self.had_reservations, !reservations.is_empty())?)?;
        Ok(Arc::new(reservations))
    }

    fn assemble(
        &self,
        nodes: Option<&Self::Nodes>,
        jobs: Option<&Self::Jobs>,
        reservations: Option<&Self::Reservations>,
    ) -> Snapshot {
        let mut inventory = nodes.map(|nodes| Arc::clone(&nodes.inventory));
        let mut gaps = Vec::from_iter(
            nodes.iter().flat_map(|nodes| nodes.gaps.iter().chain(&nodes.limits.gaps)).cloned(),
        );
        let queue = jobs.map(lock).map(|mut jobs| {
            gaps.extend(jobs.gaps.iter().cloned());
            if let Some(nodes) = nodes {
                jobs.judge_limits_where_they_differ(nodes.limits.limits.as_deref(), &nodes.inventory);
            }
            let Jobs { queue, exclusive, layouts, .. } = &mut *jobs;
            if let Some(nodes) = nodes.filter(|_| self.context.wants_holdings || !exclusive.is_empty()) {
                let running = &mut Arc::make_mut(queue).running;
                give_whole_nodes(running, exclusive, &nodes.inventory);
                holdings::place(running, layouts, &nodes.in_use);
            }
            if let Some(nodes) = nodes {
                default_memory::settle(queue, &nodes.inventory);
                inventory = Some(node_corrections::correct(&nodes.inventory, &queue.running, layouts));
            }
            Arc::clone(queue)
        });
        let is_enforced =
            |nodes: &&Nodes| !nodes.may_be_unenforced || self.saw_a_limit.load(Ordering::Relaxed);
        Snapshot {
            inventory,
            queue,
            reservations: reservations.cloned(),
            limits: nodes.filter(is_enforced).and_then(|nodes| nodes.limits.limits.clone()),
            gaps,
            partial: self.context.saw_own_jobs_only(),
            ..Snapshot::default()
        }
    }

    fn privacy(&self) -> Privacy {
        let Some(config) = self.config.last_good() else {
            return privacy::privacy(&PrivateData::Unread, None);
        };
        let as_read = || self.database_config.last_good().unwrap_or_default().private_data.clone();
        let database =
            config.has_database.then(|| config.database_private_data.clone().unwrap_or_else(as_read));
        privacy::privacy(&config.private_data, database.as_ref())
    }

    fn read_privacy(&self) {
        if self.config().is_ok_and(|config| config.has_database && config.database_private_data.is_none()) {
            _ = self.database_config();
        }
    }
}

/// An exclusive job has every GPU of its nodes, even if it asked for none.
fn give_whole_nodes(running: &mut [Run], exclusive: &[usize], inventory: &Inventory) {
    let nodes: HashMap<_, _> = inventory.nodes.iter().map(|node| (&node.name, node)).collect();
    for &position in exclusive {
        let run = &mut running[position];
        // Count only allocated GPUs: under select/linear, for one, a job can take a node's CPUs without its GPUs.
        let devices = run.hosts.iter().filter_map(|host| nodes.get(host)).flat_map(|node| &node.devices);
        let mut held = std::collections::BTreeMap::<&GpuKind, u64>::new();
        devices.for_each(|devices| {
            *held.entry(&devices.kind).or_default() += devices.allocated.min(devices.total)
        });
        if run.shares.is_empty() && held.values().any(|&count| count > 0) {
            run.gpus = held.into_iter().map(|(kind, count)| GpuCount { kind: kind.clone(), count }).collect();
        }
    }
}
