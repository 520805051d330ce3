//! A partition's `AllowAccounts`, `DenyAccounts`, `AllowQos` and `DenyQos`.

use super::config::SlurmConfig;
use super::settings::is_neutral;
use super::syntax::names;
use crate::model::{AccessList, Limits, Name, Partition};

/// Slurm ignores the list of denied names if there is one of allowed names.
pub fn access_list(allowed: &str, denied: &str) -> AccessList {
    let only = !is_neutral(allowed);
    AccessList { only, names: names(if only { allowed } else { denied }), partial: false }
}

/// From 23.02 on, a listed account stands for its sub-accounts too.
pub fn include_subaccounts(partitions: &mut [Partition], limits: Option<&Limits>, config: &SlurmConfig) {
    let limits = limits.filter(|limits| !limits.partial && !limits.associations.is_empty());
    let lists = partitions.iter_mut().map(|partition| &mut partition.access.accounts);
    for list in lists.filter(|list| !list.is_open()) {
        // Unless Slurm checks accounts, it applies these lists only in some releases.
        if !config.checks_accounts {
            *list = AccessList { partial: true, ..AccessList::default() };
        } else if !config.is_before_23_02() {
            list.partial = limits.is_none();
            limits.into_iter().for_each(|limits| add_descendants(&mut list.names, limits));
        }
    }
}

fn add_descendants(accounts: &mut Vec<Name>, limits: &Limits) {
    let mut known = foldhash::HashSet::from_iter(accounts.iter().map(Name::to_ascii_lowercase));
    loop {
        let children = limits.associations.iter().filter(|(key, association)| {
            association.parent.as_ref().is_some_and(|parent| known.contains(parent))
                && !known.contains(&key.account)
        });
        let mut children = Vec::from_iter(children.map(|(key, _)| key.account.clone()));
        if children.is_empty() {
            return;
        }
        children.sort_unstable();
        known.extend(children.iter().cloned());
        accounts.extend(children);
    }
}
