//! Where the job that a user describes would start, and what keeps it off the other nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::{Availability, Ending, NodeView, Overview, PartitionView};
use crate::ledger::{Candidate, Refusal, WaitCause, refusal, share_pool};
use crate::model::{
    Cause, DeviceSize, GpuRequest, Memory, Name, NodeNeeds, Request, Sharing, State, Touches, Unmodelled,
};
use crate::scheduler::Terms;

const FITS: WaitCause = WaitCause::Fit(Cause::Fits);

/// What a job needs of one node. What it leaves open comes from the partition's defaults.
#[derive(Debug, Clone, Copy, Default)]
pub struct Job {
    pub gpus: u64,
    pub cpus: Option<u64>,
    pub memory_mib: Option<u64>,
    pub time: Option<Duration>,
}

/// What the search for a job's nodes has found, besides the nodes to list.
#[derive(Debug, Default)]
pub struct Findings {
    /// Each node's cause, in the partition and with the type that bring the job nearest to starting there.
    pub causes: BTreeMap<Name, WaitCause>,
    /// The partitions that do not admit the job.
    pub refusals: BTreeMap<Name, Refusal>,
    /// Sentences on why a node that has room is not sure to start the job.
    pub doubts: BTreeSet<String>,
    /// The node on which the time limits of the running jobs leave room first, and when.
    pub first_room: Option<(Timestamp, Name)>,
}

impl Findings {
    pub fn surely_fits(&self) -> bool {
        self.causes.values().any(|&cause| cause == FITS)
    }
}

pub(super) struct Search {
    job: Job,
    now: Timestamp,
    terms: Terms,
    /// The user has named an account or a QOS, and so asks whether that may use the partition too.
    checks_access: bool,
    knows_reservations: bool,
    /// The settings that may delay or prevent preemption. Those of the preempted job's partition count.
    preemption_settings: Vec<Unmodelled>,
    pub findings: Findings,
}

impl Search {
    pub fn new(job: Job, overview: &Overview, checks_access: bool, now: Timestamp) -> Self {
        let settings = overview.partitions.iter().flatten().flat_map(|partition| &partition.unmodelled);
        Self {
            job,
            now,
            terms: Terms::of(&overview.scheduler),
            checks_access,
            knows_reservations: overview.reservations_known,
            preemption_settings: settings
                .filter(|found| found.touches == Touches::Preemption)
                .cloned()
                .collect(),
            findings: Findings::default(),
        }
    }

    /// Whether to list the node for this partition: the job fits, or would if it asked for less than the default time.
    pub fn try_node(
        &mut self,
        node: &NodeView,
        availability: &Availability,
        partition: &PartitionView,
    ) -> bool {
        let (cause, is_listed) = self.judge(node, availability, partition);
        let best = self.findings.causes.entry(node.name.clone()).or_insert(cause);
        *best = cause.max(*best);
        is_listed
    }

    fn judge(
        &mut self,
        node: &NodeView,
        availability: &Availability,
        partition: &PartitionView,
    ) -> (WaitCause, bool) {
        let (job, is_device) = (self.job, availability.item.is_device());
        let as_asked = NodeNeeds {
            gpus: if is_device { NodeNeeds::count(job.gpus) } else { 0 },
            cpus: job.cpus.map_or((partition.cpus_per_gpu != Some(0)).into(), NodeNeeds::count),
            takes_default_cpus: job.cpus.is_none(),
            memory: (job.memory_mib.map(Memory::PerNode))
                .or(partition.gives_whole_memory().then_some(Memory::WholeNode)),
            seconds: job.time.map(|time| NodeNeeds::count(time.as_secs())),
            complete: true,
            ..NodeNeeds::default()
        };
        let default_seconds = partition.default_job_seconds.map_or(NodeNeeds::UNLIMITED, NodeNeeds::count);
        let with_default_time = NodeNeeds { seconds: as_asked.seconds.or(Some(default_seconds)), ..as_asked };
        if let Some(refusal) = refusal(partition, &as_asked) {
            self.findings.refusals.insert(partition.settings.name.clone(), refusal);
            return (if refusal == Refusal::Down { WaitCause::Unavailable } else { WaitCause::Limit }, false);
        }
        let taken =
            if partition.sharing == Sharing::Exclusive { node.offer.room.devices_total } else { job.gpus };
        if is_device && (partition.forbids_gpus || partition.headroom.is_some_and(|more| more < taken)) {
            return (WaitCause::Limit, false);
        }

        let states = availability.states;
        let devices = if is_device { states } else { share_pool(states, job.gpus) };
        let as_it_is = node.offer.candidate(devices, Some(self.now));
        let must_preempt = as_it_is.cause(&as_asked, partition) < WaitCause::Fit(Cause::Time);
        let candidate = if must_preempt {
            after_preemption(&as_it_is, node, availability, partition)
        } else {
            as_it_is.clone()
        };
        let [cause, asking_less] =
            [with_default_time, as_asked].map(|needs| candidate.cause(&needs, partition));
        if cause.max(asking_less) < WaitCause::UNKNOWN {
            let room = room_from(as_it_is, &with_default_time, node, availability, partition);
            let room = room.map(|time| (time, node.name.clone()));
            self.findings.first_room = self.findings.first_room.take().into_iter().chain(room).min();
            return (asking_less, false);
        }

        let needs = if cause < WaitCause::UNKNOWN { as_asked } else { with_default_time };
        let settings = candidate.settings_in_doubt(&needs, partition).into_iter();
        let settings = settings.chain(self.preemption_settings.iter().filter(|_| must_preempt));
        let mut doubts = Vec::from_iter(settings.map(|setting| setting.gap().effect));
        if let Some(limit) =
            limit_in_doubt(NodeNeeds { seconds: as_asked.seconds, ..needs }, node, availability, partition)
        {
            doubts.push(format!(
                "{limit} of the {} {} may not let it start.",
                self.terms.limits_of, partition.settings.name
            ));
        }
        let may_be_barred = partition.access.other || partition.access.accounts.partial;
        let others = [
            (self.checks_access && may_be_barred, "It is not known whether the partition is open to you."),
            (
                job.time.is_some() && !self.knows_reservations,
                "It is not known whether a reservation starts sooner.",
            ),
            (
                cause == WaitCause::UNKNOWN && doubts.is_empty(),
                "The scheduler may have planned another job there.",
            ),
        ];
        doubts.extend(others.into_iter().filter(|&(is_so, _)| is_so).map(|(_, text)| text.to_owned()));
        let is_sure = doubts.is_empty();
        self.findings.doubts.extend(doubts);
        (if is_sure { cause } else { cause.min(WaitCause::UNKNOWN) }, is_sure)
    }
}

/// When the time limits of the node's jobs leave room for the job, if they do before a reservation or plan.
fn room_from(
    mut candidate: Candidate,
    needs: &NodeNeeds,
    node: &NodeView,
    availability: &Availability,
    partition: &PartitionView,
) -> Option<Timestamp> {
    let leaves_room = |ending: &&Ending| {
        candidate = Candidate {
            now: Some(ending.time),
            ..candidate.without([ending.held.released(&availability.item)])
        };
        candidate.cause(needs, partition) >= WaitCause::UNKNOWN
    };
    node.endings.iter().find(leaves_room).map(|ending| ending.time)
}

/// The name of a limit of the partition's QOS that may stop the job.
fn limit_in_doubt(
    needs: NodeNeeds,
    node: &NodeView,
    availability: &Availability,
    partition: &PartitionView,
) -> Option<Name> {
    let Some(allowance) = &partition.allowance else { return Some("A limit".into()) };
    let gpu_type = Some(availability.item.gpu_type.clone());
    let request = Request {
        gpus: vec![GpuRequest { gpu_type, size: DeviceSize::Any, count: needs.gpus.into() }],
        needs,
        ..Request::default()
    };
    allowance.doubt(&request, partition, node.offer.room.size()).cloned()
}

/// The node without the jobs of a lower tier, as preempting those needs no special QOS.
fn after_preemption(
    candidate: &Candidate,
    node: &NodeView,
    availability: &Availability,
    partition: &PartitionView,
) -> Candidate {
    let may_preempt = |tier: Option<u64>| {
        availability.states[State::Reserved] == 0 && tier.is_some_and(|tier| tier < partition.tier)
    };
    let jobs = node.preemptible.iter().filter(|jobs| may_preempt(jobs.tier));
    candidate.without(jobs.map(|jobs| jobs.held.released(&availability.item)))
}
