//! How much each limit still allows, after the running jobs and the waiting jobs that would start first.

use std::rc::Rc;

use foldhash::HashMap;

use crate::ledger::inventory::Partitions;
use crate::model::{Association, AssociationKey, Limit, Limits, Name, Pending, Qos, Resource, Run, Scope};

/// Far deeper than any real tree of accounts. Stops the walk to the root if the parents form a cycle.
const MAX_DEPTH: usize = 64;

/// The attributes of a job that decide which limits apply to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct JobOwner<'a> {
    pub user: &'a Name,
    pub account: &'a Name,
    pub qos: Option<&'a Name>,
    pub partition: &'a str,
}

impl<'a> JobOwner<'a> {
    pub fn of_run(run: &'a Run) -> Self {
        Self { user: &run.user, account: &run.account, qos: run.qos.as_ref(), partition: &run.partition }
    }

    pub fn of_job(job: &'a Pending, partition: &'a str) -> Self {
        Self { user: &job.user, account: &job.account, qos: job.qos.as_ref(), partition }
    }
}

/// The level at which a limit is set.
#[derive(Debug, Clone, Copy)]
pub enum LimitLevel<'a> {
    Qos(&'a Name),
    Account(&'a Name),
    /// The job's user, in the job's account.
    User,
}

/// A limit that keeps a job from starting.
pub struct ReachedLimit<'a> {
    pub level: LimitLevel<'a>,
    pub limit: &'a Limit,
    /// How much of the limit is taken by this job, by running jobs, and by waiting jobs that would start first.
    asked: u64,
    pub running: u64,
    pub ahead: u64,
    index: usize,
}

impl ReachedLimit<'_> {
    /// Whether the job alone exceeds the limit, so that waiting cannot help.
    pub fn is_final(&self) -> bool {
        self.asked > self.limit.most
    }
}

/// The resources that one job counts towards limits.
pub struct JobAmounts<'a> {
    pub nodes: u64,
    pub cpus: u64,
    pub memory_mib: u64,
    pub gpus: Vec<GpuAmount<'a>>,
}

pub struct GpuAmount<'a> {
    pub gpu_type: &'a str,
    pub count: u64,
    /// The job names this type. A limit on a type stops only such jobs, although other jobs use it up too.
    pub named: bool,
}

impl JobAmounts<'_> {
    fn of(&self, resource: &Resource, only_named: bool) -> u64 {
        let gpus = |counts: &dyn Fn(&GpuAmount<'_>) -> bool| {
            self.gpus.iter().filter(|gpus| counts(gpus)).map(|gpus| gpus.count).fold(0, u64::saturating_add)
        };
        match resource {
            Resource::Jobs => 1,
            Resource::Cpus => self.cpus,
            Resource::MemoryMib => self.memory_mib,
            Resource::Gpus => gpus(&|_| true),
            Resource::GpusOfType(name) => {
                gpus(&|gpus| (gpus.named || !only_named) && name.eq_ignore_ascii_case(gpus.gpu_type))
            }
        }
    }
}

/// A limit that a job counts towards.
struct Applied<'a> {
    level: LimitLevel<'a>,
    limit: &'a Limit,
    /// The index of this limit's count in `LimitUsage::used`.
    index: usize,
    /// False where another limit takes its place for this job.
    binds: bool,
}

pub struct LimitUsage<'a> {
    limits: &'a Limits,
    partitions: &'a Partitions,
    applied: HashMap<JobOwner<'a>, Rc<[Applied<'a>]>>,
    /// Indices into `used`, keyed by the limit's address and, if it is per user or per account, that name.
    indices: HashMap<(*const Limit, &'a str), usize>,
    used: Vec<u64>,
    /// The part of `used` that is due to running jobs. This list may be shorter than `used`.
    running: Vec<u64>,
}

impl<'a> LimitUsage<'a> {
    pub fn new(limits: &'a Limits, partitions: &'a Partitions) -> Self {
        Self {
            limits,
            partitions,
            applied: HashMap::default(),
            indices: HashMap::default(),
            used: Vec::new(),
            running: Vec::new(),
        }
    }

    /// Marks that all running jobs are counted. Later calls of `start` are for waiting jobs.
    pub fn end_of_running_jobs(&mut self) {
        self.running.clone_from(&self.used);
    }

    /// How many more such jobs may start.
    pub fn jobs_left(&mut self, owner: JobOwner<'a>, job: &JobAmounts<'_>) -> u64 {
        let applied = self.applied_to(owner);
        applied.iter().map(|applied| self.left_under(applied, job).0).min().unwrap_or(u64::MAX)
    }

    /// Returns how many more such jobs one limit allows, and how much of the limit each job takes.
    fn left_under(&self, applied: &Applied<'_>, job: &JobAmounts<'_>) -> (u64, u64) {
        let Applied { limit, index, binds, .. } = *applied;
        let amount = job.of(&limit.resource, true);
        let all_or_none = |amount| (if amount > limit.most { 0 } else { u64::MAX }, amount);
        match limit.scope {
            _ if !binds => (u64::MAX, amount),
            Scope::EachJob => all_or_none(amount),
            Scope::EachNodeOfAJob => all_or_none(amount / job.nodes.max(1)),
            _ => {
                (limit.most.saturating_sub(self.used[index]).checked_div(amount).unwrap_or(u64::MAX), amount)
            }
        }
    }

    /// Of the limits that stop the job, the one that will last longest.
    pub fn reached(&mut self, owner: JobOwner<'a>, job: &JobAmounts<'_>) -> Option<ReachedLimit<'a>> {
        let applied = self.applied_to(owner);
        let reached = applied.iter().filter_map(|applied| {
            let Applied { level, limit, index, .. } = *applied;
            let (left, asked) = self.left_under(applied, job);
            let running = self.running.get(index).copied().unwrap_or(0);
            let is_used_up = running.saturating_add(asked) > limit.most;
            let ahead = if is_used_up { 0 } else { self.used[index] - running };
            (left == 0).then_some(ReachedLimit { level, limit, asked, running, ahead, index })
        });
        reached.min_by_key(|reached| (!reached.is_final(), reached.ahead))
    }

    /// Whether `owner`'s jobs count towards the limit. Valid only for an owner that has running jobs.
    pub fn counts(&self, owner: JobOwner<'a>, limit: &ReachedLimit<'_>) -> bool {
        self.applied.get(&owner).is_some_and(|all| all.iter().any(|applied| applied.index == limit.index))
    }

    pub fn start(&mut self, owner: JobOwner<'a>, job: &JobAmounts<'_>, jobs: u64) {
        for &Applied { limit, index, .. } in self.applied_to(owner).iter() {
            self.used[index] =
                self.used[index].saturating_add(job.of(&limit.resource, false).saturating_mul(jobs));
        }
    }

    /// The GPUs that the partition's QOS allows beyond those in use, if it caps them as a whole.
    pub fn headroom(&self, partition: &str) -> Option<u64> {
        let limits = &self.qos(self.partitions.get(partition).qos.as_ref())?.1.limits;
        let cap =
            limits.iter().find(|limit| limit.scope == Scope::Total && limit.resource == Resource::Gpus)?;
        let used = self.indices.get(&(std::ptr::from_ref(cap), "")).map_or(0, |&index| self.used[index]);
        Some(cap.most.saturating_sub(used))
    }

    fn qos(&self, name: Option<&Name>) -> Option<(&'a Name, &'a Qos)> {
        self.limits.qos.get_key_value(name?)
    }

    /// The user's own association, if there is one, and those of the accounts from the job's up to the root.
    fn associations(
        &self,
        owner: JobOwner<'_>,
    ) -> (Option<&'a Association>, Vec<(&'a Name, &'a Association)>) {
        let get = |account: &Name, user: &str, partition: &str| {
            let key =
                AssociationKey { account: account.clone(), user: user.into(), partition: partition.into() };
            self.limits.associations.get_key_value(&key).map(|(key, found)| (&key.account, found))
        };
        let own =
            get(owner.account, owner.user, owner.partition).or_else(|| get(owner.account, owner.user, ""));
        let accounts = std::iter::successors(get(owner.account, "", ""), |(_, account)| {
            get(account.parent.as_ref()?, "", "")
        });
        (own.map(|(_, own)| own), accounts.take(MAX_DEPTH).collect())
    }

    /// The limits that `owner`'s jobs count towards. A limit set by one QOS overrides the same limit in the other QOS
    /// (the job's or the partition's) and in every association.
    fn applied_to(&mut self, owner: JobOwner<'a>) -> Rc<[Applied<'a>]> {
        if let Some(applied) = self.applied.get(&owner) {
            return Rc::clone(applied);
        }
        let of_partition = self.partitions.get(owner.partition).qos.as_ref();
        let mut both = [self.qos(of_partition), self.qos(owner.qos.filter(|&own| Some(own) != of_partition))];
        if both[1].is_some_and(|(_, own)| own.overrides_partition) {
            both.reverse();
        }
        let mut of_qos = Vec::<(LimitLevel<'a>, &Limit, bool)>::new();
        let is_set = |limits: &[(LimitLevel<'_>, &Limit, bool)], scope: Scope, resource: &Resource| {
            limits.iter().any(|(_, limit, _)| limit.scope == scope && limit.resource == *resource)
        };
        for (name, qos) in both.into_iter().flatten() {
            for limit in &qos.limits {
                of_qos.push((LimitLevel::Qos(name), limit, !is_set(&of_qos, limit.scope, &limit.resource)));
            }
        }

        // Only an account's totals apply here. Its other limits are defaults, repeated in its users' associations.
        let (own, accounts) = self.associations(owner);
        let totals = accounts
            .into_iter()
            .flat_map(|(name, account)| account.limits.iter().map(|limit| (LimitLevel::Account(name), limit)))
            .filter(|(_, limit)| limit.scope == Scope::Total);
        let own = own.into_iter().flat_map(|own| &own.limits).map(|limit| (LimitLevel::User, limit));
        let of_associations = own.chain(totals).map(|(level, limit)| {
            let gives_way = is_set(&of_qos, limit.scope, &limit.resource)
                || limit.scope == Scope::EachUser && is_set(&of_qos, Scope::EachAccount, &limit.resource);
            (level, limit, !gives_way)
        });

        let apply = |(level, limit, binds): (LimitLevel<'a>, &'a Limit, bool)| {
            let whose = match limit.scope {
                Scope::EachUser => owner.user.as_str(),
                Scope::EachAccount => owner.account.as_str(),
                _ => "",
            };
            let index = *self.indices.entry((limit, whose)).or_insert_with(|| {
                self.used.push(0);
                self.used.len() - 1
            });
            Applied { level, limit, index, binds }
        };
        let applied: Rc<[_]> = of_qos.iter().copied().chain(of_associations).map(apply).collect();
        self.applied.insert(owner, Rc::clone(&applied));
        applied
    }
}
