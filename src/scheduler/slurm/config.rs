//! The controller's configuration, as far as it bears on the figures.

use std::collections::BTreeMap;

use super::partition::{Defaults, Preemption};
use super::privacy::PrivateData;
use super::syntax::list;
use crate::model::Name;

#[derive(Debug, Clone, Default)]
pub struct SlurmConfig {
    pub cluster: Name,
    pub version: Option<Name>,
    /// The settings of slurm.conf that the transport shows, as `scontrol` prints them.
    pub settings: BTreeMap<&'static str, String>,
    pub defaults: Defaults,
    pub allocates_memory: bool,
    /// This field and `enforces_limits` are `None` if the transport does not show them.
    pub preemption: Option<Preemption>,
    pub enforces_limits: Option<bool>,
    pub has_database: bool,
    /// False where `SelectType` is not known.
    pub is_cons_tres: bool,
    /// `gres/gpu` is in `AccountingStorageTRES`.
    pub accounts_gpus: bool,
    /// `nojobs` is in `AccountingStorageEnforce`.
    pub records_no_jobs: bool,
    /// Slurm refuses unknown accounts. Otherwise a job's account is whatever its user typed.
    pub checks_accounts: bool,
    pub private_data: PrivateData,
    /// slurmdbd's `PrivateData`, if the transport settles it without asking slurmdbd.
    pub database_private_data: Option<PrivateData>,
    /// `PrivateData` hides other users' jobs from this user.
    pub hides_jobs: bool,
    pub hides_reservations: bool,
}

impl SlurmConfig {
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str)
    }

    /// Whether `SelectTypeParameters` has a word that begins with this text in capitals.
    pub fn selects(&self, beginning: &str) -> bool {
        let mut words = list(self.setting("SelectTypeParameters").unwrap_or_default());
        words.any(|word| word.get(..beginning.len()).is_some_and(|word| word.eq_ignore_ascii_case(beginning)))
    }

    pub fn is_before_23_02(&self) -> bool {
        self.version.as_ref().is_some_and(|version| version.as_str() < "23")
    }

    /// A number in `SchedulerParameters`. `key` ends in `=`.
    pub fn scheduler_parameter(&self, key: &str) -> Option<i64> {
        list(self.setting("SchedulerParameters")?).find_map(|item| item.strip_prefix(key)?.parse().ok())
    }
}
