//! Who may use a partition.

use serde::{Deserialize, Serialize};

use super::Name;

/// The accounts, or the QOS, that a partition admits. Names match in any letter case.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AccessList {
    /// `names` are the only ones admitted. Otherwise they are the ones barred.
    pub only: bool,
    pub names: Vec<Name>,
    /// The list also stands for names that are not known, such as sub-accounts.
    pub partial: bool,
}

impl AccessList {
    pub fn is_open(&self) -> bool {
        !self.only && self.names.is_empty() && !self.partial
    }

    /// `None` if that is not known.
    pub fn admits(&self, name: &str) -> Option<bool> {
        match self.names.iter().any(|listed| listed.eq_ignore_ascii_case(name)) {
            true => Some(self.only),
            false => (!self.partial).then_some(!self.only),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub accounts: AccessList,
    pub qos: AccessList,
    /// The partition also goes by something that a job does not show, such as its user's groups.
    pub other: bool,
}

impl Access {
    pub fn is_restricted(&self) -> bool {
        self.other || !self.accounts.is_open() || !self.qos.is_open()
    }

    /// Whether the lists admit a job; `None` if that is not known. `qos` may be several, separated by commas.
    /// A list is not applied if its name is not given.
    pub fn admits(&self, account: Option<&str>, qos: Option<&str>) -> Option<bool> {
        let by_account = account.map_or(Some(true), |account| self.accounts.admits(account));
        let each_qos =
            || qos.into_iter().flat_map(|names| names.split(',')).map(|name| self.qos.admits(name));
        if by_account == Some(false) || qos.is_some() && each_qos().all(|admits| admits == Some(false)) {
            return Some(false);
        }
        by_account.filter(|_| each_qos().all(|admits| admits == Some(true)))
    }
}
