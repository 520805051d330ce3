//! What a site allows each QOS, account and user to have running at once.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Name, ShareKind};

/// The names in the keys of `qos` and `associations` are in lower case, as they match in any.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Limits {
    pub qos: HashMap<Name, Qos>,
    pub associations: HashMap<AssociationKey, Association>,
    /// The limits on all jobs together, such as the number of each licence.
    pub cluster: Vec<Limit>,
    /// By partition. A partition whose weights are not known is left out.
    pub billing: HashMap<Name, BillingWeights>,
    /// Some limits are hidden, so more may apply than are listed here.
    pub partial: bool,
}

impl Limits {
    /// Whether the limits have no bearing on which jobs start.
    pub fn is_empty(&self) -> bool {
        let has_effect = |qos: &Qos| {
            qos.unmodelled.is_some()
                || qos.may_refuse.is_some()
                || qos.lifts_time
                || qos.lifts_max_nodes
                || qos.lifts_min_nodes
        };
        self.all().next().is_none() && !self.qos.values().any(has_effect)
    }

    pub fn all(&self) -> impl Iterator<Item = &Limit> {
        let of_associations = self.associations.values().flat_map(|association| &association.limits);
        self.qos.values().flat_map(|qos| &qos.limits).chain(of_associations).chain(&self.cluster)
    }

    /// The QOS with this name in any letter case.
    pub fn find_qos(&self, name: &str) -> Option<(&Name, &Qos)> {
        self.qos.get_key_value(&Name::from(name).to_ascii_lowercase())
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Qos {
    pub limits: Vec<Limit>,
    /// When this is a job's QOS, its limits take precedence over those of the partition's QOS.
    pub overrides_partition: bool,
    /// Jobs of this QOS are exempt from these limits of their partition.
    pub lifts_time: bool,
    pub lifts_max_nodes: bool,
    pub lifts_min_nodes: bool,
    /// Multiplies what an association allows its jobs to hold, together and each.
    pub limit_factor: Option<f64>,
    /// Multiplies the minutes that a running job of this QOS counts for.
    pub usage_factor: Option<f64>,
    /// `usage_factor` also multiplies the minutes that a waiting job asks for.
    pub scales_requests: bool,
    /// A setting that may hold back any job of this QOS, in a way that cannot be judged.
    pub unmodelled: Option<Name>,
    /// A limit on submitted jobs that may refuse a new one, even of a user who has none.
    pub may_refuse: Option<Name>,
    /// Jobs of this QOS can be preempted by some other jobs.
    pub preemptible: bool,
    /// How long a job runs before it can be preempted.
    pub exempt_seconds: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct AssociationKey {
    pub account: Name,
    /// Empty for the account as a whole.
    pub user: Name,
    /// Empty for the association that applies wherever the user has none specific to the partition.
    pub partition: Name,
}

impl AssociationKey {
    pub fn new(account: &str, user: &str, partition: &str) -> Self {
        let [account, user, partition] =
            [account, user, partition].map(|name| Name::from(name).to_ascii_lowercase());
        Self { account, user, partition }
    }
}

/// An account, or a user in an account.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Association {
    /// The parent of an account.
    pub parent: Option<Name>,
    pub limits: Vec<Limit>,
}

/// A limit on time alone is one on the minutes of `Resource::Jobs`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    /// The scheduler's name for the limit, such as `GrpTRESMins`.
    pub setting: Name,
    pub scope: Scope,
    pub measure: Measure,
    pub resource: Resource,
    pub value: u64,
    /// Set for `Measure::PastMinutes`.
    #[serde(skip)]
    pub past: Option<Box<PastUse>>,
}

/// What explains a wait for a limit on past use.
#[derive(Debug, Clone, PartialEq)]
pub struct PastUse {
    /// The scheduler's reason for a job that the limit holds back.
    pub reason: Name,
    /// Read only for the commands that name each job.
    pub minutes: Option<u64>,
}

impl Limit {
    /// Whether the jobs that run leave less of the limit to the next.
    pub fn adds_running_jobs(&self) -> bool {
        !matches!(self.scope, Scope::EachJob | Scope::EachNodeOfAJob) && self.measure != Measure::PastMinutes
    }

    /// Whether the limit is on the nodes of several jobs, of which one that they share counts once.
    pub fn counts_shared_nodes(&self) -> bool {
        self.adds_running_jobs() && self.measure == Measure::Held && self.resource == Resource::Nodes
    }
}

/// Which jobs a limit adds up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Total,
    EachAccount,
    EachUser,
    EachJob,
    EachNodeOfAJob,
}

/// What a limit's value is compared with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// The amount that jobs hold.
    Held,
    /// The amount that a job asks for, which must be at least the value.
    Minimum,
    /// The amount that jobs hold, times the minutes that they may still run.
    Minutes,
    /// The amount times the minutes that jobs have run, ended ones too. The queue does not show it.
    PastMinutes,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    Jobs,
    Nodes,
    Cpus,
    MemoryMib,
    Gpus,
    GpusOfType(Name),
    Shares(ShareKind),
    Billing,
    /// Anything else that jobs ask for by name, such as `license/matlab`.
    Other(Name),
}

/// How a partition works out a job's `Resource::Billing`: the largest of `largest_of`, plus the sum of `sum_of`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BillingWeights {
    pub largest_of: Vec<(Resource, f64)>,
    pub sum_of: Vec<(Resource, f64)>,
}
