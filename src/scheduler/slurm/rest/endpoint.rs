//! What is asked of slurmrestd.

use std::ops::RangeInclusive;

/// The last number of `v0.0.45`.
pub type Version = u8;

pub const VERSIONS: RangeInclusive<Version> = 38..=45;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Endpoint {
    /// What captures file the answer under, so it never changes.
    pub name: &'static str,
    /// `slurm` asks the controller, and `slurmdb` the database.
    pub api: &'static str,
    pub path: &'static str,
    /// Where the reply has its records.
    pub key: &'static str,
}

const fn controller(name: &'static str, path: &'static str, key: &'static str) -> Endpoint {
    Endpoint { name, api: "slurm", path, key }
}

const fn database(name: &'static str, path: &'static str, key: &'static str) -> Endpoint {
    Endpoint { name, api: "slurmdb", path, key }
}

pub const DIAG: Endpoint = controller("rest-diag", "diag", "statistics");
pub const CONFIG: Endpoint = controller("rest-config", "conf", "slurm_conf");
pub const NODES: Endpoint = controller("rest-nodes", "nodes", "nodes");
pub const PARTITIONS: Endpoint = controller("rest-partitions", "partitions", "partitions");
pub const JOBS: Endpoint = controller("rest-jobs", "jobs", "jobs");
pub const TASKS: Endpoint = controller("rest-tasks", "jobs/state", "jobs");
pub const RESERVATIONS: Endpoint = controller("rest-reservations", "reservations", "reservations");
pub const RUNS: Endpoint = database("rest-runs", "jobs", "jobs");
pub const USER: Endpoint = database("rest-user", "user/", "users");
pub const ACCOUNTS: Endpoint = database("rest-accounts", "accounts", "accounts");
pub const CLUSTERS: Endpoint = database("rest-clusters", "clusters", "clusters");

impl Endpoint {
    pub fn is_database(self) -> bool {
        self.api == "slurmdb"
    }

    /// An older version that tells what this one leaves out. A server has both, unless it was told otherwise.
    pub fn better_version(self, version: Version) -> Option<Version> {
        match (self, version) {
            // Whether a job is exclusive.
            (JOBS, 45) => Some(44),
            // Whether a partition is up.
            (PARTITIONS, 39) => Some(38),
            _ => None,
        }
    }
}
