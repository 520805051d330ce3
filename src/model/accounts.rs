//! The tree of a cluster's accounts.

use std::collections::BTreeMap;

use super::Name;

/// Names are in lower case.
#[derive(Debug, Default)]
pub struct AccountTree {
    /// The parent of each account. It is empty for the root, and where it is hidden.
    pub parents: BTreeMap<Name, Name>,
    /// `None` if the scheduler hides it, and with it the accounts of other users.
    pub root: Option<Name>,
}

impl AccountTree {
    /// The account, then its parent, and so on up to the root.
    fn ancestors<'a>(&'a self, account: &str) -> impl Iterator<Item = &'a Name> + use<'a> {
        let find = |name: &str| self.parents.get_key_value(name);
        let first = find(account).or_else(|| find(&account.to_lowercase()));
        // The count ends a loop, which only a damaged answer has.
        std::iter::successors(first, move |(_, parent)| find(parent))
            .map(|(account, _)| account)
            .take(self.parents.len())
    }

    /// The account's ancestor just under the root, which may be the account itself. The root is its own.
    pub fn department(&self, account: &str) -> Option<&Name> {
        let root = self.root.as_ref()?;
        self.ancestors(account).find(|&name| name == root || self.parents[name] == *root)
    }

    /// Each account whose department is known, with its parent and that department.
    pub fn rows(&self) -> impl Iterator<Item = [&Name; 3]> {
        self.parents.iter().filter_map(|(account, parent)| Some([account, parent, self.department(account)?]))
    }

    /// The accounts below this one, at any depth.
    pub fn sub_accounts(&self, account: &str) -> impl Iterator<Item = &Name> {
        let account = account.to_lowercase();
        self.parents.keys().filter(move |name| self.ancestors(name).skip(1).any(|above| *above == account))
    }
}
