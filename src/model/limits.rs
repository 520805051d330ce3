//! What a site allows each QOS, account and user to have running at once.

use foldhash::HashMap;

use super::Name;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Limits {
    pub qos: HashMap<Name, Qos>,
    pub associations: HashMap<AssociationKey, Association>,
    /// Some limits are hidden, so more may apply than are listed here.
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
    /// When this is a job's QOS, its limits take precedence over those of the partition's QOS.
    pub overrides_partition: bool,
    /// Jobs of this QOS can be preempted by jobs of some other QOS.
    pub preemptible: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct AssociationKey {
    pub account: Name,
    /// Empty for the account as a whole.
    pub user: Name,
    /// Empty for the association that applies wherever the user has none specific to the partition.
    pub partition: Name,
}

/// An account, or a user in an account.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Association {
    /// The parent of an account.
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
