//! The controller's configuration, as far as it bears on the figures.

use super::partition::{Defaults, Preemption};
use super::privacy::PrivateData;
use crate::model::Name;

#[derive(Debug, Clone, Default)]
pub struct SlurmConfig {
    pub cluster: Name,
    pub version: Option<Name>,
    pub defaults: Defaults,
    pub allocates_memory: bool,
    /// `CR_CPU`, where a job has a whole core but memory only for the threads that it asked for.
    pub allocates_threads: bool,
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
