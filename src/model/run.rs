//! One stay of a job on its nodes. A requeued job has several.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Affects, Doubt, Field, GpuKind, MigProfile, Name, Outcome, Reason, RunningDetail, Samples, ShareKind,
};

/// A run that has no `end` is still going, and one with no `start` has not begun, or never did.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Run {
    /// Known where a file names it, and in a report that asks the scheduler.
    pub cluster: Option<Name>,
    /// The files hold other clusters too, whose jobs may have the same ids.
    pub has_other_clusters: bool,
    /// For a task of an array, the array's id.
    pub job_id: Name,
    pub task: Option<u64>,
    /// For tasks of an array that have not started, how many tasks `gpus` covers.
    pub waiting_tasks: Option<u64>,
    pub user: Name,
    /// Empty where the job has none.
    pub account: Name,
    /// Known where the scheduler records it, and in a report that reads the tree of accounts.
    pub department: Option<Name>,
    pub partition: Name,
    pub qos: Option<Name>,
    pub reservation: Option<Name>,
    pub outcome: Option<Outcome>,
    pub submit: Option<Timestamp>,
    pub eligible: Option<Timestamp>,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    /// How long the devices were held, or have been so far. 0 if it never started.
    pub seconds: u64,
    /// This run continues one that was resized, so it did not wait.
    pub continuation: bool,
    /// The run's devices changed, and this is one of its parts after the first. The parts share `end` and `outcome`, and
    /// count as one job.
    pub is_later_part: bool,
    /// What the scheduler recorded as the cause of the wait.
    pub wait_reason: Option<Reason>,
    /// What the job requested while it waited, where that is recorded apart from `gpus` and `partition`.
    pub wanted: Option<Box<RecordedRequest>>,
    pub node_count: NodeCount,
    /// The run's known nodes, each listed once.
    pub hosts: Vec<Name>,
    pub cpus: Option<u64>,
    /// Known only while the job runs.
    pub memory_mib: Option<u64>,
    pub billing: Option<u64>,
    /// As in `Request::other_tres`. Known only while the job runs.
    pub other_tres: Box<[(Name, u64)]>,
    /// The GPUs that the run held or, if it did not start, asked for. The ledger infers an `unknown` type from `hosts`,
    /// if `node_count` shows that the list is complete.
    pub gpus: Vec<GpuCount>,
    pub shares: Vec<ShareCount>,
    /// Read only with `Context::reads_samples`.
    pub samples: Samples,
    pub detail: Detail,
    pub live: RunningDetail,
    pub doubts: Vec<Arc<Doubt>>,
    /// The fields for which the run's file has no column.
    pub unsaved: Arc<[Field]>,
}

impl Run {
    /// Empty where the run has none.
    pub fn name(&self, field: Field) -> &str {
        match field {
            Field::Account => &self.account,
            Field::User => &self.user,
            Field::Partition => &self.partition,
            Field::Qos => self.qos.as_deref().unwrap_or_default(),
            Field::Reservation => self.reservation.as_deref().unwrap_or_default(),
            Field::Outcome => self.outcome.map_or("", Outcome::word),
            Field::Cluster => self.cluster.as_deref().unwrap_or_default(),
            Field::Department => self.department.as_deref().unwrap_or_default(),
        }
    }

    /// As `name`, but `None` if the run may have a name that is not known.
    pub fn known_name(&self, field: Field) -> Option<&str> {
        let may_be_missing = field == Field::Cluster || self.unsaved.contains(&field);
        Some(self.name(field)).filter(|name| !name.is_empty() || !may_be_missing)
    }

    pub fn uses_gpus(&self) -> bool {
        !self.gpus.is_empty() || !self.shares.is_empty()
    }

    /// Whole GPUs and MIG instances together.
    pub fn devices(&self) -> u64 {
        self.gpus.iter().map(|held| held.count).fold(0, u64::saturating_add)
    }

    /// How many jobs or array tasks this record stands for.
    pub fn tasks(&self) -> u64 {
        self.waiting_tasks.unwrap_or(1).max(1)
    }

    /// The time from becoming eligible to starting.
    pub fn wait_seconds(&self) -> Option<u64> {
        let (eligible, start) =
            self.eligible.or(self.submit).zip(self.start).filter(|_| !self.continuation)?;
        Some(start.as_second().saturating_sub(eligible.as_second()).max(0).unsigned_abs())
    }

    /// When the run was over. One that failed to start may have no end time, and sometimes no submit time either.
    pub fn over_at(&self) -> Option<Timestamp> {
        self.end.or(self.outcome.map(|_| self.submit.unwrap_or_default()))
    }

    /// Whether some devices may be whole GPUs or MIG instances, so that neither total below is complete.
    pub fn has_unknown_sizes(&self) -> bool {
        self.gpus.iter().any(|held| held.kind.has_unknown_size())
    }

    /// Notes a doubt about the run's record. Only runs with GPUs are counted, so others get none.
    pub fn doubt(&mut self, affects: Affects, detail: &str, effect: &str, remedy: &str) {
        if self.uses_gpus() {
            self.doubts.push(Doubt::of_records(affects, detail, effect, remedy));
        }
    }

    /// Why its GPU time is a guess or a lower bound, if it is.
    pub fn doubt_of_time(&self) -> Option<&Arc<Doubt>> {
        self.doubts.iter().find(|doubt| doubt.affects == Affects::GpuTime)
    }

    pub fn has_doubtful_time(&self) -> bool {
        self.doubt_of_time().is_some()
    }

    /// Whole GPUs only: a slice is never billed as a card.
    pub fn gpu_seconds(&self) -> u64 {
        self.seconds_of(|kind| u64::from(kind.mig.is_none()))
    }

    pub fn mig_slice_seconds(&self) -> u64 {
        self.seconds_of(|kind| kind.slices().map_or(0, u64::from))
    }

    fn seconds_of(&self, weight: impl Fn(&GpuKind) -> u64) -> u64 {
        self.gpus
            .iter()
            .map(|held| held.count.saturating_mul(weight(&held.kind)))
            .fold(0, u64::saturating_add)
            .saturating_mul(self.seconds)
    }

    /// The job's id as users write it, with the task of an array.
    pub fn full_id(&self) -> Name {
        match self.task {
            Some(task) => compact_str::format_compact!("{}_{task}", self.job_id),
            None => self.job_id.clone(),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct RecordedRequest {
    /// An `unknown` type stands for any.
    pub gpus: Vec<GpuCount>,
    /// The requested partitions, as in `gpu,short`.
    pub partitions: Name,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum NodeCount {
    Exact(u64),
    AtLeast(u64),
    #[default]
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Hash, Serialize)]
pub struct GpuCount {
    #[serde(flatten)]
    pub kind: GpuKind,
    pub count: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ShareCount {
    pub kind: ShareKind,
    pub count: u64,
}

/// What only some schedulers record.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Detail {
    #[default]
    None,
    /// The individual devices of the run, or `None` where this record does not name them.
    Devices(Option<Vec<Device>>),
    Slots {
        slots: u64,
        parallel_environment: Option<Name>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Device {
    pub host: Name,
    pub gpu_index: u32,
    pub model: Option<Name>,
    /// The memory of the whole card, even for a MIG instance.
    pub card_memory_mib: Option<u64>,
    pub mig_profile: Option<MigProfile>,
}
