//! The words that a scheduler's users know.

use super::Drivers;

#[derive(Clone, Copy)]
pub struct Terms {
    pub scheduler: &'static str,
    pub partition: &'static str,
    /// The word for a partition, capitalized for a heading.
    pub heading: &'static str,
    /// What a partition's limits belong to, as in `QOS allows 4 more`.
    pub limits: &'static str,
    pub limits_heading: &'static str,
    /// The same before a partition's name, as in `the QOS of gpu`.
    pub limits_of: &'static str,
    /// The setting that hides other users' jobs.
    pub job_privacy: &'static str,
    /// The files that `jobs` and `report` read, as in `give LSF's lsb.acct`.
    pub accounting_files: &'static str,
}

impl Terms {
    /// The terms of a scheduler that has queues.
    pub const QUEUES: Self = Self {
        scheduler: "the scheduler",
        partition: "queue",
        heading: "Queue",
        limits: "queue",
        limits_heading: "Queue",
        limits_of: "queue",
        job_privacy: "the scheduler",
        accounting_files: "its accounting file",
    };

    /// The terms of the scheduler with this `--scheduler` name. A newer exporter may send one that is not known here.
    pub fn of(name: &str) -> Self {
        Drivers::default().named(name).map_or(Self::QUEUES, |driver| driver.terms())
    }
}
