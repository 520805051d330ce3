//! Which limits apply to a job, and which of them give way to others.

use foldhash::HashMap;

use crate::model::{
    Association, AssociationKey, Limit, Limits, Measure, Name, Pending, Resource, Run, Scope,
};

/// Far deeper than any real tree of accounts. Stops the walk to the root if the parents form a cycle.
const MAX_DEPTH: usize = 64;

/// The attributes of a job that decide which limits apply to it. Those that it lacks are empty.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct JobOwner {
    user: Name,
    account: Name,
    pub qos: Name,
    pub partition: Name,
}

impl JobOwner {
    pub fn of_run(run: &Run) -> Self {
        let Run { user, account, qos, partition, .. } = run;
        Self {
            user: user.clone(),
            account: account.clone(),
            qos: qos.clone().unwrap_or_default(),
            partition: partition.clone(),
        }
    }

    /// One owner for each QOS that the job may start with.
    pub fn of_job(job: &Pending, partition: &str) -> impl Iterator<Item = Self> {
        job.qos.as_deref().unwrap_or_default().split(',').map(move |qos| Self {
            user: job.user.clone(),
            account: job.account.clone(),
            qos: qos.into(),
            partition: partition.into(),
        })
    }
}

/// The level at which a limit is set.
#[derive(Debug, Clone)]
pub enum LimitLevel {
    Cluster,
    Qos(Name),
    Account(Name),
    /// The job's user, in the job's account.
    User,
}

/// What one owner's jobs are subject to.
#[derive(Debug)]
pub struct Rules {
    pub applied: Vec<Applied>,
    /// What multiplies a job's minutes once it runs, and while it waits.
    pub usage_factor: f64,
    pub request_factor: f64,
    pub lifts_time: bool,
    pub lifts_max_nodes: bool,
    pub lifts_min_nodes: bool,
    pub unmodelled: Option<Name>,
}

/// A limit that a job counts towards.
#[derive(Debug, Clone, Copy)]
pub struct Applied {
    /// The index of the limit in `Counters::all`.
    pub counter: usize,
    /// The limit's value for this job. `None` where another limit takes its place.
    pub value: Option<u64>,
}

/// Each limit that some job counts towards. One that is for each user or account is listed once for each.
#[derive(Debug, Default)]
pub struct Counters {
    pub all: Vec<(LimitLevel, Limit)>,
    /// Indices into `all`, keyed by the limit's address in `Limits` and the name of the user or account.
    indices: HashMap<(usize, Name), usize>,
}

impl Counters {
    pub fn index(&mut self, level: &LimitLevel, limit: &Limit, whose: &str) -> usize {
        *self.indices.entry((std::ptr::from_ref(limit).addr(), whose.into())).or_insert_with(|| {
            self.all.push((level.clone(), limit.clone()));
            self.all.len() - 1
        })
    }
}

impl Rules {
    /// A limit set by one QOS overrides the same limit in the other QOS (the job's or the partition's) and in every
    /// association.
    pub fn new(
        limits: &Limits,
        owner: &JobOwner,
        partition_qos: Option<&Name>,
        counters: &mut Counters,
    ) -> Self {
        let (own, of_partition) =
            (limits.find_qos(&owner.qos), partition_qos.and_then(|name| limits.find_qos(name)));
        let mut both = [of_partition, own.filter(|own| of_partition.is_none_or(|other| other.0 != own.0))];
        let own = own.map(|(_, qos)| qos);
        if own.is_some_and(|own| own.overrides_partition) {
            both.reverse();
        }
        let both = both.iter().flatten();

        let mut applied = Vec::new();
        let mut apply = |level: &LimitLevel, limit: &Limit, value| {
            let whose = match limit.scope {
                Scope::EachUser => owner.user.as_str(),
                Scope::EachAccount => owner.account.as_str(),
                _ => "",
            };
            applied.push(Applied { counter: counters.index(level, limit, whose), value });
        };
        let mut of_qos = Vec::<&Limit>::new();
        let is_set = |set: &[&Limit], scope: Scope, limit: &Limit| {
            set.iter()
                .any(|set| (set.scope, set.measure, &set.resource) == (scope, limit.measure, &limit.resource))
        };
        for (name, qos) in both.clone() {
            let level = LimitLevel::Qos((*name).clone());
            for limit in &qos.limits {
                apply(&level, limit, (!is_set(&of_qos, limit.scope, limit)).then_some(limit.value));
                of_qos.push(limit);
            }
        }

        let factor = both.clone().find_map(|(_, qos)| qos.limit_factor).filter(|&factor| factor > 0.0);
        for (level, association) in associations(limits, owner) {
            // Only an account's totals apply here. Its other limits are defaults, repeated in its users' associations.
            let applies = |limit: &&Limit| matches!(level, LimitLevel::User) || limit.scope == Scope::Total;
            for limit in association.limits.iter().filter(applies) {
                let gives_way = is_set(&of_qos, limit.scope, limit)
                    || limit.scope == Scope::EachUser && is_set(&of_qos, Scope::EachAccount, limit);
                let is_scaled = limit.measure == Measure::Held
                    && limit.resource != Resource::Jobs
                    && limit.scope != Scope::EachNodeOfAJob;
                let scaled = factor.filter(|_| is_scaled).map(|factor| (limit.value as f64 * factor) as u64);
                apply(&level, limit, (!gives_way).then_some(scaled.unwrap_or(limit.value)));
            }
        }
        limits.cluster.iter().for_each(|limit| apply(&LimitLevel::Cluster, limit, Some(limit.value)));

        let usage_factor = own.and_then(|own| own.usage_factor).unwrap_or(1.0);
        Self {
            applied,
            usage_factor,
            request_factor: if own.is_some_and(|own| own.scales_requests) { usage_factor } else { 1.0 },
            lifts_time: own.is_some_and(|own| own.lifts_time),
            lifts_max_nodes: own.is_some_and(|own| own.lifts_max_nodes),
            lifts_min_nodes: own.is_some_and(|own| own.lifts_min_nodes),
            unmodelled: both.clone().find_map(|(_, qos)| qos.unmodelled.clone()),
        }
    }
}

/// The user's own association, if there is one, and those of the accounts from the job's up to the root.
fn associations<'a>(
    limits: &'a Limits,
    owner: &JobOwner,
) -> impl Iterator<Item = (LimitLevel, &'a Association)> {
    let get = |account: &str, user: &str, partition: &str| {
        limits.associations.get_key_value(&AssociationKey::new(account, user, partition))
    };
    let own =
        get(&owner.account, &owner.user, &owner.partition).or_else(|| get(&owner.account, &owner.user, ""));
    let accounts = std::iter::successors(get(&owner.account, "", ""), move |(_, account)| {
        get(account.parent.as_ref()?, "", "")
    });
    let accounts =
        accounts.take(MAX_DEPTH).map(|(key, account)| (LimitLevel::Account(key.account.clone()), account));
    own.map(|(_, own)| (LimitLevel::User, own)).into_iter().chain(accounts)
}
