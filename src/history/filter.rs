//! Keeps the runs of some accounts and users.

use anyhow::{Context as _, ensure};

use crate::model::{Name, Run};
use crate::poller::Settings;

/// Names match in any letter case, and an account includes those below it.
pub struct OwnerFilter {
    accounts: Vec<WantedName>,
    users: Vec<WantedName>,
    /// The accounts that the scheduler has, if it says.
    known_accounts: Vec<Name>,
    /// Whether any run had an account, and a user. `None` before the first.
    has_columns: Option<(bool, bool)>,
    has_other_users: bool,
}

struct WantedName {
    /// The name that was typed, and then its sub-accounts.
    names: Vec<Name>,
    is_found: bool,
}

fn has(names: &[Name], name: &str) -> bool {
    names.iter().any(|own| {
        own.eq_ignore_ascii_case(name) || !name.is_ascii() && own.to_lowercase() == name.to_lowercase()
    })
}

fn admits(wanted: &mut [WantedName], name: &str) -> bool {
    let mut is_admitted = wanted.is_empty();
    for asked in wanted.iter_mut().filter(|asked| has(&asked.names, name)) {
        (asked.is_found, is_admitted) = (true, true);
    }
    is_admitted
}

impl OwnerFilter {
    pub fn new(accounts: &[String], users: &[String], settings: Option<&Settings>) -> anyhow::Result<Self> {
        let history = settings.filter(|_| !accounts.is_empty()).map(|settings| settings.cluster.history());
        let parents = history.map(|history| history.account_parents()).transpose();
        let parents = parents.context("cannot find the sub-accounts")?.unwrap_or_default();
        let alone = |name: &String| WantedName { names: vec![name.trim().into()], is_found: false };
        let with_sub_accounts = |mut asked: WantedName| {
            while let Some((below, _)) =
                parents.iter().find(|(below, parent)| has(&asked.names, parent) && !has(&asked.names, below))
            {
                asked.names.push(below.clone());
            }
            asked
        };
        Ok(Self {
            accounts: accounts.iter().map(alone).map(with_sub_accounts).collect(),
            users: users.iter().map(alone).collect(),
            known_accounts: parents.into_iter().map(|(account, _)| account).collect(),
            has_columns: None,
            has_other_users: false,
        })
    }

    pub fn admits(&mut self, run: &Run) -> bool {
        let (has_account, has_user) = self.has_columns.get_or_insert_default();
        *has_account |= !run.account.is_empty();
        *has_user |= !run.user.is_empty();
        let is_of_user = admits(&mut self.users, &run.user);
        self.has_other_users |= !is_of_user;
        admits(&mut self.accounts, &run.account) && is_of_user
    }

    pub fn notes(&self) -> Vec<String> {
        let hint = if self.known_accounts.is_empty() {
            " Sub-accounts count only when Slurm is asked for them."
        } else {
            ""
        };
        let accounts = self.accounts.iter().filter_map(|asked| match (asked.is_found, &asked.names[..]) {
            (false, [name, ..]) => Some(format!("No run has the account {name:?}.{hint}")),
            (true, [name, below @ ..]) if !below.is_empty() => {
                Some(format!("{name} includes its sub-accounts: {}.", below.join(", ")))
            }
            _ => None,
        });
        let users = self.users.iter().filter(|asked| !asked.is_found);
        accounts.chain(users.map(|asked| format!("No run has the user {:?}.", asked.names[0]))).collect()
    }

    /// Whether one user was asked for, and every run was theirs.
    pub fn is_for_the_only_user(&self) -> bool {
        matches!(self.users[..], [WantedName { is_found: true, .. }]) && !self.has_other_users
    }

    /// Fails where a result of nothing cannot be right.
    pub fn check(&self) -> anyhow::Result<()> {
        let (has_account, has_user) = self.has_columns.unwrap_or((true, true));
        ensure!(
            has_account || self.accounts.is_empty(),
            "no run has any account; save a sacct file with the column Account"
        );
        ensure!(
            has_user || self.users.is_empty(),
            "no run has any user; save a sacct file with the column User"
        );
        for WantedName { names, .. } in self.accounts.iter().filter(|asked| !asked.is_found) {
            let exists = self.known_accounts.is_empty() || has(&self.known_accounts, &names[0]);
            ensure!(exists, "Slurm has no account {:?}; see `sacctmgr show account`", names[0]);
        }
        Ok(())
    }
}
