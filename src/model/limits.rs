//! What a site allows each QOS, account and user to have running at once.

use foldhash::HashMap;

use super::Name;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Limits {
    pub qos: HashMap<Name, Qos>,
    pub associations: HashMap<AssociationKey, Association>,
    /// Some are hidden, so that more may hold than these.
    pub partial: bool,
}

impl Limits {
    pub fn is_empty(&self) -> bool {
        self.qos.values().all(|qos| qos.limits.is_empty())
            && self.associations.values().all(|association| association.limits.is_empty())
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Qos {
    pub limits: Vec<Limit>,
    /// As a job's QOS, its limits come before those of the partition's QOS.
    pub overrides_partition: bool,
    /// Its jobs have to give up their GPUs to those of some other QOS.
    pub preemptible: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct AssociationKey {
    pub account: Name,
    /// Empty for the account as a whole.
    pub user: Name,
    /// Empty for every partition in which the user has no other.
    pub partition: Name,
}

/// An account, or a user in an account.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Association {
    /// The account above an account.
    pub parent: Option<Name>,
    pub limits: Vec<Limit>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Limit {
    pub scope: Scope,
    pub resource: Resource,
    pub most: u64,
}

/// Which jobs a limit adds up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scope {
    Total,
    EachAccount,
    EachUser,
    EachJob,
    EachNodeOfAJob,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Resource {
    Jobs,
    Cpus,
    MemoryMib,
    Gpus,
    GpusOfType(Name),
}
