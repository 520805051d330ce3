//! How much each limit still allows, beside the jobs that run and those that would start first.

use std::rc::Rc;

use foldhash::HashMap;

use super::partitions::Partitions;
use crate::model::{Association, AssociationKey, Limit, Limits, Name, Qos, Resource, Scope};

/// Far deeper than any tree of accounts, and an end to one that is a circle.
const MAX_DEPTH: usize = 64;

/// What settles which limits a job is under.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Owner<'a> {
    pub user: &'a Name,
    pub account: &'a Name,
    pub qos: Option<&'a Name>,
    pub partition: &'a str,
}

/// What one job counts for.
pub struct Amounts<'a> {
    pub nodes: u64,
    pub cpus: u64,
    pub memory_mib: u64,
    pub gpus: Vec<Gpus<'a>>,
}

pub struct Gpus<'a> {
    pub gpu_type: &'a str,
    pub count: u64,
    /// A limit on a type stops only the jobs that name it, although the others use it up too.
    pub named: bool,
}

impl Amounts<'_> {
    fn of(&self, resource: &Resource, only_named: bool) -> u64 {
        let gpus = |counts: &dyn Fn(&Gpus<'_>) -> bool| {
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
    limit: &'a Limit,
    /// Where its use is kept.
    index: usize,
    /// False where another limit takes its place for this job.
    binds: bool,
}

pub struct Allowance<'a> {
    limits: &'a Limits,
    partitions: &'a Partitions,
    applied: HashMap<Owner<'a>, Rc<[Applied<'a>]>>,
    /// By the limit's address, and the user or account that has a count of its own.
    indices: HashMap<(*const Limit, &'a str), usize>,
    used: Vec<u64>,
}

impl<'a> Allowance<'a> {
    pub fn new(limits: &'a Limits, partitions: &'a Partitions) -> Self {
        Self {
            limits,
            partitions,
            applied: HashMap::default(),
            indices: HashMap::default(),
            used: Vec::new(),
        }
    }

    /// How many more such jobs may start.
    pub fn jobs_left(&mut self, owner: Owner<'a>, job: &Amounts<'_>) -> u64 {
        let applied = self.applied_to(owner);
        let left = applied.iter().filter(|applied| applied.binds).map(|&Applied { limit, index, .. }| {
            let amount = job.of(&limit.resource, true);
            let all_or_none = |amount| if amount > limit.most { 0 } else { u64::MAX };
            match limit.scope {
                Scope::EachJob => all_or_none(amount),
                Scope::EachNodeOfAJob => all_or_none(amount / job.nodes.max(1)),
                _ => limit.most.saturating_sub(self.used[index]).checked_div(amount).unwrap_or(u64::MAX),
            }
        });
        left.min().unwrap_or(u64::MAX)
    }

    pub fn start(&mut self, owner: Owner<'a>, job: &Amounts<'_>, jobs: u64) {
        for &Applied { limit, index, .. } in self.applied_to(owner).iter() {
            self.used[index] =
                self.used[index].saturating_add(job.of(&limit.resource, false).saturating_mul(jobs));
        }
    }

    /// The GPUs that the partition's QOS allows beyond those in use, if it caps them as a whole.
    pub fn headroom(&self, partition: &str) -> Option<u64> {
        let limits = &self.qos(self.partitions.get(partition).qos.as_ref())?.limits;
        let cap =
            limits.iter().find(|limit| limit.scope == Scope::Total && limit.resource == Resource::Gpus)?;
        let used = self.indices.get(&(std::ptr::from_ref(cap), "")).map_or(0, |&index| self.used[index]);
        Some(cap.most.saturating_sub(used))
    }

    fn qos(&self, name: Option<&Name>) -> Option<&'a Qos> {
        self.limits.qos.get(name?)
    }

    /// The user's own comes first, if there is one, and then each account's up to the root.
    fn associations(&self, owner: Owner<'_>) -> (Option<&'a Association>, Vec<&'a Association>) {
        let get = |account: &Name, user: &str, partition: &str| {
            let key =
                AssociationKey { account: account.clone(), user: user.into(), partition: partition.into() };
            self.limits.associations.get(&key)
        };
        let own =
            get(owner.account, owner.user, owner.partition).or_else(|| get(owner.account, owner.user, ""));
        let accounts = std::iter::successors(get(owner.account, "", ""), |account| {
            get(account.parent.as_ref()?, "", "")
        });
        (own, accounts.take(MAX_DEPTH).collect())
    }

    /// A QOS that sets a limit takes the place of the other QOS, and of every association, for that limit.
    fn applied_to(&mut self, owner: Owner<'a>) -> Rc<[Applied<'a>]> {
        if let Some(applied) = self.applied.get(&owner) {
            return Rc::clone(applied);
        }
        let of_partition = self.partitions.get(owner.partition).qos.as_ref();
        let mut both = [self.qos(of_partition), self.qos(owner.qos.filter(|&own| Some(own) != of_partition))];
        if both[1].is_some_and(|own| own.overrides_partition) {
            both.reverse();
        }
        let mut of_qos = Vec::<(&Limit, bool)>::new();
        let is_set = |limits: &[(&Limit, bool)], scope: Scope, resource: &Resource| {
            limits.iter().any(|(limit, _)| limit.scope == scope && limit.resource == *resource)
        };
        for limit in both.into_iter().flatten().flat_map(|qos| &qos.limits) {
            of_qos.push((limit, !is_set(&of_qos, limit.scope, &limit.resource)));
        }

        // An account's other limits are defaults, which its users' associations show as their own.
        let (own, accounts) = self.associations(owner);
        let totals = accounts
            .into_iter()
            .flat_map(|account| &account.limits)
            .filter(|limit| limit.scope == Scope::Total);
        let of_associations = own.into_iter().flat_map(|own| &own.limits).chain(totals).map(|limit| {
            let gives_way = is_set(&of_qos, limit.scope, &limit.resource)
                || limit.scope == Scope::EachUser && is_set(&of_qos, Scope::EachAccount, &limit.resource);
            (limit, !gives_way)
        });

        let apply = |(limit, binds): (&'a Limit, bool)| {
            let whose = match limit.scope {
                Scope::EachUser => owner.user.as_str(),
                Scope::EachAccount => owner.account.as_str(),
                _ => "",
            };
            let index = *self.indices.entry((limit, whose)).or_insert_with(|| {
                self.used.push(0);
                self.used.len() - 1
            });
            Applied { limit, index, binds }
        };
        let applied: Rc<[_]> = of_qos.iter().copied().chain(of_associations).map(apply).collect();
        self.applied.insert(owner, Rc::clone(&applied));
        applied
    }
}
