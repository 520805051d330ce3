//! Which accounts get counters of their own, in the exporter and in `backfill` alike.
//!
//! On LSF an account is whatever a user types. Too many of them must not stop the counting for everyone.

use foldhash::HashSet;

use super::totals::Usage;
use crate::model::{Name, Run};

const OTHER: &str = "other";

#[derive(Debug, Clone, Copy)]
pub struct AccountLimits {
    pub max_accounts: usize,
    /// The most series of any family. New accounts may fill half, which leaves room for the known ones to grow.
    pub max_series: usize,
}

/// Gives accounts their own label, in the order in which their runs are counted, until a limit is reached.
pub struct AccountLabels {
    limits: AccountLimits,
    named: HashSet<Name>,
    /// Some account has been labelled `other`.
    pub is_full: bool,
}

impl AccountLabels {
    pub fn new(limits: AccountLimits, usage: &Usage) -> Self {
        let named = usage.account_seconds.shown().map(|((account, ..), _)| account.clone()).collect();
        Self { limits, named, is_full: false }
    }

    pub fn is_named(&self, account: &Name) -> bool {
        self.named.contains(account)
    }

    pub fn named_count(&self) -> usize {
        self.named.len()
    }

    /// The account's label: its name, or `other` past the limits. `usage` has the runs that were counted so far.
    pub fn label(&mut self, account: &Name, usage: &Usage) -> Name {
        let AccountLimits { max_accounts, max_series } = self.limits;
        if self.named.len() < max_accounts && usage.account_series() < max_series / 2 {
            self.named.insert(account.clone());
        } else if !self.named.contains(account) {
            self.is_full = true;
            return OTHER.into();
        }
        account.clone()
    }

    /// Labels the account of a run that is about to be counted. A run that held no device uses up no label.
    pub fn label_run(&mut self, run: &mut Run, usage: &Usage) {
        if run.start.is_some() && !run.gpus.is_empty() {
            run.account = self.label(&run.account, usage);
        }
    }
}
