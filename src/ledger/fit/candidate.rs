//! Whether one job fits one node, and if not, why.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ledger::by_state::ByState;
use crate::ledger::inventory::Taken;
use crate::ledger::supply::{JobsThatFit, Room, doubts};
use crate::model::{
    Cause, Deadline, Memory, Name, NodeNeeds, Partition, Reason, State, Stranded, Unmodelled,
};

/// Why a job waits. From `Impossible` on, the later a cause is listed, the nearer the job is to starting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WaitCause {
    Limit,
    Held,
    Dependency,
    BeginTime,
    NotAllowed,
    Impossible,
    Unavailable,
    Gpus,
    Fit(Cause),
}

impl WaitCause {
    pub const UNKNOWN: Self = Self::Fit(Cause::Unknown);

    pub fn word(self) -> &'static str {
        match self {
            Self::Limit => Reason::Limit.word(),
            Self::Held => Reason::Held.word(),
            Self::Dependency => Reason::Dependency.word(),
            Self::BeginTime => Reason::BeginTime.word(),
            Self::Unavailable => Reason::Unavailable.word(),
            Self::NotAllowed => "not_allowed",
            Self::Impossible => "impossible",
            Self::Gpus => "gpus",
            Self::Fit(cause) => cause.word(),
        }
    }
}

/// What a node has for further jobs, apart from its devices. The API carries it, so that `free --from` judges a job
/// as the exporter would.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Offer {
    #[serde(flatten)]
    pub room: Room,
    /// `Unavailable`, `Reserved` or `PoweredDown`, if that keeps jobs off the whole node.
    pub blocked: Option<State>,
    /// The start of the node's next reservation.
    pub free_until: Option<Deadline>,
    /// A job that is over by this time can have the planned devices.
    pub planned_from: Option<Timestamp>,
    /// From this time on, the node may have a plan that the scheduler does not show.
    pub maybe_planned_from: Option<Timestamp>,
}

impl Offer {
    /// This node as a `Candidate` for a job. `devices` are those of its devices that the job accepts.
    pub fn candidate(&self, devices: ByState, now: Option<Timestamp>) -> Candidate {
        let mut offer = self.clone();
        let is_all_reserved = devices[State::Reserved] > 0 && devices[State::Allocated] + devices.idle() == 0;
        if is_all_reserved && offer.blocked != Some(State::Unavailable) {
            offer.blocked = Some(State::Reserved);
        }
        Candidate { offer, devices, now }
    }
}

/// Treats a node's shard or MPS units as one device, which is idle if it has enough `units` for the job.
pub fn share_pool(states: ByState, units: u64) -> ByState {
    let state = if states[State::Free] >= units {
        State::Free
    } else if states[State::Free].saturating_add(states[State::Planned]) >= units {
        State::Planned
    } else {
        State::Allocated
    };
    ByState::only(state, 1)
}

/// A node as one job finds it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Candidate {
    pub offer: Offer,
    /// The devices that the job accepts.
    pub devices: ByState,
    pub now: Option<Timestamp>,
}

/// What running jobs give back to a node when they end or are preempted.
#[derive(Clone, Copy)]
pub struct Released<'a> {
    /// The jobs' partition, if they have only one.
    pub partition: Option<&'a Name>,
    pub devices: u64,
    pub cpus: u64,
    pub memory_mib: u64,
}

impl Candidate {
    /// What keeps a job of the partition off this node. The job's other nodes are not looked at.
    pub fn cause(&self, needs: &NodeNeeds, partition: &Partition) -> WaitCause {
        let least = if needs.may_be_uneven { NodeNeeds { gpus: 1, cpus: 1, ..*needs } } else { *needs };
        let room = &self.offer.room;
        let is_too_small = || self.emptied().shortages(&least, partition).any(|lack| lack < Cause::Time);
        if self.devices.total() == 0 || is_too_small() {
            WaitCause::Impossible
        } else if self.offer.blocked.is_some()
            || room.is_down_in(partition)
            || room.closed == Some(Stranded::Other)
        {
            WaitCause::Unavailable
        } else if self.devices.idle() == 0 {
            WaitCause::Gpus
        } else {
            WaitCause::Fit(self.fit(needs, partition))
        }
    }

    /// The first thing that the node lacks for the job, if it is in service.
    pub fn fit(&self, needs: &NodeNeeds, partition: &Partition) -> Cause {
        self.shortages(needs, partition).next().unwrap_or_else(|| {
            let Offer { free_until, planned_from, maybe_planned_from, .. } = &self.offer;
            let deadlines = [free_until.map(|deadline| deadline.time), *planned_from, *maybe_planned_from];
            let is_sure = needs.complete
                && !(needs.unsure_if_shared && self.offer.room.in_use)
                && deadlines
                    .into_iter()
                    .flatten()
                    .all(|time| self.ends_by(time, needs, partition) == Some(true))
                && !self.may_lack_memory(needs, partition)
                && !self.lacks_carried_defaults(needs, partition)
                && self.settings_in_doubt(needs, partition).is_empty();
            if is_sure { Cause::Fits } else { Cause::Unknown }
        })
    }

    /// Everything that the node lacks for the job, in the order of `Cause`.
    pub fn shortages(&self, needs: &NodeNeeds, partition: &Partition) -> impl Iterator<Item = Cause> + use<> {
        let jobs = JobsThatFit::new(needs, partition, &self.offer.room);
        let (idle, planned) = (self.devices.idle(), self.devices[State::Planned]);
        let before_plan = self.offer.planned_from.map(|time| self.ends_by(time, needs, partition));
        let needs_planned = planned > 0 && idle - planned < needs.gpus.max(1).into();
        let is_too_long = |deadline: Deadline| self.ends_by(deadline.time, needs, partition) == Some(false);
        let needs_closed = |&(count, _): &(u64, _)| {
            (idle.saturating_sub(count)..idle).contains(&u64::from(needs.gpus).saturating_sub(1))
        };
        let closed_by =
            jobs.closed.or(self.offer.room.partly_closed.filter(needs_closed).map(|(_, cause)| cause));
        let closed = |cause| closed_by == Some(cause);
        let lacks = [
            (Cause::Exclusive, closed(Stranded::Exclusive)),
            (Cause::Fragmented, idle < needs.gpus.into()),
            (Cause::Cpus, jobs.by_cpus == 0 || closed(Stranded::Cpus)),
            (Cause::Memory, jobs.by_memory == 0 || closed(Stranded::Memory)),
            (Cause::Time, self.offer.free_until.is_some_and(is_too_long)),
            (
                Cause::Backfill,
                before_plan == Some(Some(false)) || needs_planned && before_plan != Some(Some(true)),
            ),
            (Cause::Unknown, closed(Stranded::Other) || closed(Stranded::Unknown)),
        ];
        lacks.into_iter().filter_map(|(cause, is_lacking)| is_lacking.then_some(cause))
    }

    /// Whether the job would end by `time`; `None` if its end is not known.
    fn ends_by(&self, time: Timestamp, needs: &NodeNeeds, partition: &Partition) -> Option<bool> {
        let seconds = u64::from(needs.seconds?).min(partition.max_job_seconds.unwrap_or(u64::MAX));
        Some(u64::try_from(time.duration_since(self.now?).as_secs()).is_ok_and(|left| seconds <= left))
    }

    /// The settings that are not modelled, and that may keep the job off this node.
    pub fn settings_in_doubt<'a>(
        &'a self,
        needs: &NodeNeeds,
        partition: &'a Partition,
    ) -> Vec<&'a Unmodelled> {
        let room = &self.offer.room;
        let all =
            doubts(needs, Taken::new(needs, partition, &room.size()), partition, room, self.devices.idle());
        all.filter(|doubt| doubt.sure_jobs == 0).map(|doubt| doubt.setting).collect()
    }

    /// Whether memory that may be per node or per CPU would not fit, if it is per CPU.
    fn may_lack_memory(&self, needs: &NodeNeeds, partition: &Partition) -> bool {
        let Some(Memory::PerNodeOrCpu(each)) = needs.memory else { return false };
        let per_cpu = NodeNeeds { memory: Some(Memory::PerCpu(each)), ..*needs };
        let fits = |room: &Room| JobsThatFit::new(&per_cpu, partition, room).count().0 > 0;
        // If the amount per CPU would not even fit the empty node, it must be meant per node.
        !fits(&self.offer.room) && fits(&self.offer.room.empty())
    }

    fn lacks_carried_defaults(&self, needs: &NodeNeeds, partition: &Partition) -> bool {
        needs.carried_defaults.is_some_and(|(cpus, memory_mib)| {
            let largest = Partition {
                cpus_per_gpu: Some(cpus.into()),
                memory_per_gpu_mib: Some(memory_mib.into()),
                ..partition.clone()
            };
            JobsThatFit::new(needs, &largest, &self.offer.room).count().0 == 0
        })
    }

    /// The node without any running job.
    pub fn emptied(&self) -> Self {
        let offer = Offer { room: self.offer.room.empty(), ..self.offer };
        Self { offer, devices: ByState::only(State::Free, self.devices.total()), ..*self }
    }

    /// The node without some running jobs.
    pub fn without<'a>(&self, jobs: impl IntoIterator<Item = Released<'a>>) -> Self {
        let mut node = self.clone();
        for Released { partition, devices, cpus, memory_mib } in jobs {
            node.devices += ByState::only(State::Free, devices);
            node.offer.room = node.offer.room.without(partition, cpus, memory_mib);
        }
        node
    }
}
