//! What is asked of slurmrestd.

use super::anonymize::{self, Names};
use super::caller::Version;
use crate::source::Empty::Failure;
use crate::source::Environment;
use crate::source::query::queries;

pub type Endpoint = Query;

// In place of a command, each entry has three words: the API, the path, and the key of the reply's records.
queries! { Names, &Environment::NONE;
    /// Not an endpoint: the exporter writes this answer itself.
    CALLER = ("rest-caller", "", Failure, Names::caller);
    DIAG = ("rest-diag", "slurm diag statistics", Failure, anonymize::statistics);
    CONFIG = ("rest-config", "slurm conf slurm_conf", Failure, Names::config);
    NODES = ("rest-nodes", "slurm nodes nodes", Failure, Names::nodes);
    PARTITIONS = ("rest-partitions", "slurm partitions partitions", Failure, Names::partitions);
    JOBS = ("rest-jobs", "slurm jobs jobs", Failure, Names::jobs);
    TASKS = ("rest-tasks", "slurm jobs/state jobs", Failure, anonymize::tasks);
    RESERVATIONS = ("rest-reservations", "slurm reservations reservations", Failure, Names::reservations);
    RUNS = ("rest-runs", "slurmdb jobs jobs", Failure, Names::runs);
    STEPS = ("rest-steps", "slurmdb jobs jobs", Failure, Names::steps);
    USER = ("rest-user", "slurmdb user/ users", Failure, Names::users);
    ACCOUNTS = ("rest-accounts", "slurmdb accounts accounts", Failure, Names::accounts);
    QOS = ("rest-qos", "slurmdb qos qos", Failure, Names::qos);
    ASSOCIATIONS = ("rest-associations", "slurmdb associations associations", Failure, Names::associations);
    /// As `ASSOCIATIONS`, with the deleted ones.
    ACCOUNT_PARENTS = ("rest-account-parents", "slurmdb associations associations", Failure, Names::associations);
    CLUSTERS = ("rest-clusters", "slurmdb clusters clusters", Failure, anonymize::clusters);
}

impl Endpoint {
    /// Such as `/slurm/v0.0.45/nodes`. The API `slurm` asks the controller, and `slurmdb` the database.
    pub fn path(&self, version: Version) -> String {
        format!("/{}/v0.0.{version}/{}", self.program(), self.command.split(' ').nth(1).unwrap_or_default())
    }

    pub fn key(&self) -> &'static str {
        self.command.rsplit(' ').next().unwrap_or_default()
    }

    pub fn is_database(&self) -> bool {
        self.program() == "slurmdb"
    }

    /// An older API version that shows what `version` leaves out here. By default a server has both.
    pub fn better_version(&self, version: Version) -> Option<Version> {
        match version {
            // v0.0.45 does not show whether a job is exclusive.
            45 if self.name == JOBS.name => Some(44),
            // v0.0.39 does not show whether a partition is up.
            39 if self.name == PARTITIONS.name => Some(38),
            _ => None,
        }
    }
}
