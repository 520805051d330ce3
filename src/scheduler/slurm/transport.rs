//! What the commands and the REST server both provide: Slurm's records, in Slurm's own words.

use jiff::Timestamp;

use super::config::SlurmConfig;
use super::job::JobRow;
use super::limits::LimitsBuilder;
use super::node::NodeRow;
use super::partition::PartitionRow;
use super::privacy::PrivateData;
use super::reservation::ReservationRow;
use super::run::RunRow;
use super::steps::StepRow;
use crate::model::{CapacityHistory, Name};
use crate::scheduler::RecordCounts;
pub use crate::scheduler::RecordResult;
use crate::source::SourceError;

pub type TakePartition<'a> = &'a mut dyn FnMut(&PartitionRow<'_>) -> RecordResult;
pub type TakeNode<'a> = &'a mut dyn FnMut(&NodeRow<'_>) -> RecordResult;
pub type TakeJob<'a> = &'a mut dyn FnMut(&JobRow<'_>) -> RecordResult;
pub type TakeReservation<'a> = &'a mut dyn FnMut(&ReservationRow<'_>) -> RecordResult;
pub type TakeStep<'a> = &'a mut dyn FnMut(&StepRow);
pub type TakeRun<'a> = &'a mut dyn FnMut(&RunRow<'_>) -> RecordResult;

/// A way to read Slurm. Its methods count the records that they give to `take`, and go on after a bad one.
pub trait Transport: Send + Sync + 'static {
    /// The controller's configuration. Read every ten minutes.
    fn config(&self) -> Result<SlurmConfig, SourceError>;

    /// Separate from `config`, as finding the name may need slurmdbd, whose outage must not hide the nodes.
    fn cluster_name(&self, config: &SlurmConfig) -> Result<Name, SourceError> {
        Ok(config.cluster.clone())
    }

    fn partitions(&self, counts: &mut RecordCounts, take: TakePartition) -> Result<(), SourceError>;
    fn nodes(&self, counts: &mut RecordCounts, take: TakeNode) -> Result<(), SourceError>;
    fn jobs(&self, counts: &mut RecordCounts, take: TakeJob) -> Result<(), SourceError>;

    /// Like `jobs`, with those that are over and that the controller still knows.
    fn all_jobs(&self, counts: &mut RecordCounts, take: TakeJob) -> Result<(), SourceError> {
        self.jobs(counts, take)
    }

    fn reservations(&self, counts: &mut RecordCounts, take: TakeReservation) -> Result<(), SourceError>;
    fn runs(&self, window: Window, counts: &mut RecordCounts, take: TakeRun) -> Result<(), SourceError>;

    /// Every run of these jobs, whenever it was.
    fn runs_of(&self, jobs: &[Name], counts: &mut RecordCounts, take: TakeRun) -> Result<(), SourceError>;

    /// Every step of these jobs, each with its job's own id. A query for a period would lack the steps outside it.
    fn steps_of(&self, jobs: &[Name], counts: &mut RecordCounts, take: TakeStep) -> Result<(), SourceError>;

    fn database_config(&self) -> Result<DatabaseConfig, SourceError>;

    /// The exporter's user. Asked only where `DatabaseConfig::may_hide_runs`.
    fn own_user(&self) -> Result<Name, SourceError> {
        Ok(Name::default())
    }

    /// The account and the parent of each association, deleted ones too. `None` for a capture that lacks them.
    fn account_parents(&self, _cluster: &str) -> Result<Option<Vec<(Name, Name)>>, SourceError> {
        Ok(None)
    }

    /// The clusters that slurmdbd knows.
    fn clusters(&self) -> Result<Vec<Name>, SourceError> {
        Err(SourceError::NoData)
    }

    /// The past, present and coming reservations that slurmdbd knows, where the transport tells.
    fn reservation_names(&self, _cluster: &str) -> Option<Vec<Name>> {
        None
    }

    /// Every account that slurmdbd knows or knew.
    fn accounts(&self) -> Result<Vec<Name>, SourceError>;

    /// Gives `builder` the QOS and associations. Read every ten minutes.
    fn limits(&self, config: &SlurmConfig, builder: &mut LimitsBuilder<'_>) -> Result<(), SourceError>;

    /// Tells `builder` how much of the limits on past use is gone. It asks the controller, so no poll calls it.
    fn past_use(&self, _builder: &mut LimitsBuilder<'_>) -> Result<(), SourceError> {
        Ok(())
    }

    fn backlog(&self) -> Result<Backlog, SourceError>;

    /// These jobs' `gres_detail`, for a transport whose `jobs` lack it. Jobs that have gone are left out.
    fn job_details(&self, _job_ids: &[Name]) -> Result<Vec<JobDetail>, SourceError> {
        Ok(Vec::new())
    }

    /// The GRES that a running job holds, as `gpu:a100:2,gpu:v100:1`.
    fn job_gres(&self, _job_id: &str) -> Option<String> {
        None
    }

    fn capacity(&self, _since: Timestamp, _until: Timestamp) -> Result<Option<CapacityHistory>, SourceError> {
        Ok(None)
    }
}

pub struct JobDetail {
    pub raw_id: Name,
    pub start: Option<Timestamp>,
    pub node_list: String,
    /// In the order of `node_list`.
    pub gres_detail: Vec<String>,
}

/// slurmdbd's configuration. It has a `PrivateData` of its own.
#[derive(Debug, Clone, Default)]
pub struct DatabaseConfig {
    pub private_data: PrivateData,
    /// `PrivateData` hides other users' runs from this user.
    pub hides_runs: bool,
    pub hides_accounts: bool,
    /// Known only where slurmdbd's `PrivateData` is shown.
    pub hides_associations: bool,
    /// slurmdbd's `PrivateData` is not shown, and this user would not be exempt from it.
    pub may_hide_runs: bool,
    /// Such as `12 months` or `NONE`. `None` where the transport does not tell.
    pub purge_jobs_after: Option<Name>,
    pub purge_steps_after: Option<Name>,
    pub purge_events_after: Option<Name>,
    pub purge_reservations_after: Option<Name>,
    /// Records are purged by their submission or start, not by their end.
    pub purges_by_start: bool,
}

/// The records that the controller has not yet got into the database.
#[derive(Debug, Clone, Copy)]
pub struct Backlog {
    /// The controller's clock, which also sets the end times of runs.
    pub clock: Timestamp,
    pub records: u64,
}

/// A period to read runs for. Both ends are included.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Window {
    pub from: Timestamp,
    pub to: Timestamp,
    /// False for the runs that ended in it. True for all that waited or ran in it.
    pub overlapping: bool,
}
