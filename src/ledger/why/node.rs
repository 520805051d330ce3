//! What one node lacks for one job, and which jobs are in the way.

use std::cmp::Reverse;

use foldhash::HashMap;
use jiff::Timestamp;

use super::{Explainer, Wait, WaitCause};
use crate::ledger::by_state::ByState;
use crate::ledger::fit::{Offer, fit};
use crate::ledger::inventory::fits;
use crate::ledger::supply::{Room, default_beside_request};
use crate::model::{Cause, Condition, Deadline, GpuKind, Name, Needs, Node, Partition, Request, Run, State};

/// A node as one job finds it.
#[derive(Clone)]
pub struct Candidate<'a> {
    pub node: &'a Node,
    pub room: Room,
    /// Those that the job accepts. For a job that wants shares, the GPUs that could serve it.
    pub devices: ByState,
    /// `Unavailable`, `Reserved` or `PoweredDown`, if the job cannot have the node at all.
    pub closed: Option<State>,
    pub deadline: Option<Deadline>,
    /// When the first other job that is planned there starts, and its id.
    pub plan: Option<(Timestamp, &'a Name)>,
    hidden_plan: Option<Timestamp>,
    pub(super) now: Option<Timestamp>,
}

pub struct NodeReport<'a> {
    pub candidate: Candidate<'a>,
    pub cause: WaitCause,
    /// The running jobs that have to end before there is room. The last to end comes last.
    pub blocking: Vec<&'a Run>,
    pub(super) partition: &'a Partition,
    pub(super) needs: Needs,
}

impl NodeReport<'_> {
    /// When the time limits of the blocking jobs are over, if all are known.
    pub fn room_from(&self) -> Option<Timestamp> {
        self.blocking.last()?.live.ends_by
    }

    /// The partition and its default memory for each GPU, if the node lacks that much.
    pub fn lacking_default(&self) -> Option<(&Name, u64)> {
        let each = default_beside_request(&self.needs, self.partition)?;
        let is_lacking = self.candidate.room.memory_free_mib? < each.saturating_mul(self.needs.gpus.into());
        (is_lacking && self.cause == WaitCause::Fit(Cause::Memory)).then_some((&self.partition.name, each))
    }

    /// What the node would lack even if it were empty.
    pub fn lacks_when_empty(&self) -> Cause {
        self.candidate.emptied().fit(&self.needs, self.partition)
    }
}

/// What one running job holds of one node.
#[derive(Clone, Copy)]
struct Held<'a> {
    run: &'a Run,
    devices: u64,
    cpus: u64,
    memory_mib: u64,
}

fn accepts(request: &Request, kind: &GpuKind) -> bool {
    request.gpus.is_empty() || request.gpus.iter().any(|ask| fits(ask, kind))
}

fn free(count: u64) -> ByState {
    let mut states = ByState::default();
    states[State::Free] = count;
    states
}

impl<'a> Candidate<'a> {
    pub(super) fn cause(&self, needs: &Needs, partition: &Partition) -> WaitCause {
        let least = if needs.may_be_uneven { Needs { gpus: 1, cpus: 1, ..*needs } } else { *needs };
        if self.devices.total() == 0 || self.emptied().fit(&least, partition) < Cause::Time {
            WaitCause::Impossible
        } else if self.closed.is_some() || partition.down {
            WaitCause::Unavailable
        } else if self.devices.idle() == 0 {
            WaitCause::Gpus
        } else {
            WaitCause::Fit(self.fit(needs, partition))
        }
    }

    pub(super) fn fit(&self, needs: &Needs, partition: &Partition) -> Cause {
        let offer = Offer {
            room: self.room.clone(),
            devices: self.devices,
            reserved_from: self.deadline.map(|deadline| deadline.time),
            planned_from: self.plan.map(|(time, _)| time),
            maybe_planned_from: self.hidden_plan,
            now: self.now,
        };
        fit(needs, partition, &offer)
    }

    fn emptied(&self) -> Self {
        Self { room: self.room.empty(), devices: free(self.devices.total()), ..*self }
    }

    fn without(&self, jobs: &[Held<'_>]) -> Self {
        let mut left = self.clone();
        for held in jobs {
            left.devices += free(held.devices);
            left.room = left.room.without(Some(&held.run.partition), held.cpus, held.memory_mib);
        }
        left
    }

    /// The jobs are taken in the order in which they end, and then those are left out that make no difference.
    fn blocking(&self, needs: &Needs, partition: &Partition, mut jobs: Vec<Held<'a>>) -> Vec<&'a Run> {
        let has_room = |node: &Self| node.devices.idle() > 0 && node.fit(needs, partition) >= Cause::Time;
        jobs.sort_by_key(|held| held.run.live.ends_by.unwrap_or(Timestamp::MAX));
        if let Some(count) = (0..=jobs.len()).find(|&count| has_room(&self.without(&jobs[..count]))) {
            jobs.truncate(count);
            for index in (0..count).rev() {
                let held = jobs.remove(index);
                if !has_room(&self.without(&jobs)) {
                    jobs.insert(index, held);
                }
            }
        }
        jobs.into_iter().map(|held| held.run).collect()
    }
}

impl<'a> Explainer<'a> {
    pub(super) fn candidate(&self, wait: &Wait<'_>, position: usize) -> Candidate<'a> {
        let (finder, request) = (&self.finder, &*wait.job.request);
        let (node, states) = (&finder.nodes[position], &finder.supply.nodes[position]);
        let (mut devices, mut room) = (ByState::default(), finder.supply.room(position, node));
        match request.shares.first().filter(|_| request.gpus.is_empty()) {
            Some(&(kind, units)) => {
                let pools = node.shares.iter().zip(&states.shares).filter(|(pool, _)| pool.kind == kind);
                for (_, states) in pools {
                    let idle = states.map_or(u64::MAX, |states| states[State::Free] + states[State::Planned]);
                    let has_room = idle >= units.div_ceil(request.needs.nodes.max(1).into());
                    devices[if has_room { State::Free } else { State::Allocated }] += 1;
                }
            }
            None => (node.devices.iter().zip(&states.devices))
                .filter(|(devices, _)| accepts(request, &devices.kind))
                .for_each(|(_, &states)| devices += states),
        }
        let mut set_free = |state| devices[State::Free] += std::mem::take(&mut devices[state]);

        let plans = self.plans.get(&position).map_or(&[][..], Vec::as_slice);
        let plan = plans.iter().copied().find(|(_, id)| **id != wait.detail.id);
        if plan.is_none() && !plans.is_empty() {
            set_free(State::Planned);
        }
        let is_in_own_reservation = !request.placement.reservations.is_empty();
        if is_in_own_reservation {
            set_free(State::Reserved);
            room.cpus_free = node.cpus_left;
        }
        let is_reserved = finder.supply.is_reserved_whole(position)
            || devices[State::Reserved] > 0 && devices[State::Allocated] + devices.idle() == 0;
        let closed = [
            (State::Unavailable, states.unavailable),
            (State::Reserved, is_reserved && !is_in_own_reservation),
            (State::PoweredDown, node.condition == Condition::PoweredDown),
        ];
        Candidate {
            closed: closed.into_iter().find_map(|(state, is_so)| is_so.then_some(state)),
            deadline: finder.deadlines.get(node.name.as_str()).copied(),
            hidden_plan: finder.hidden_plan(node),
            now: finder.queue.time,
            node,
            room,
            devices,
            plan,
        }
    }

    /// Each node by the partition that comes nearest to starting the job there.
    pub(super) fn node_reports(&self, wait: &Wait<'a>) -> Vec<NodeReport<'a>> {
        let (request, types) = (&*wait.job.request, self.finder.places.types);
        let mut jobs = HashMap::<usize, Vec<Held<'a>>>::default();
        for run in &self.finder.queue.running {
            let gpus = types.settle(run);
            let accepted =
                gpus.iter().filter(|held| held.kind.has_unknown_type() || accepts(request, &held.kind));
            let devices =
                accepted.map(|held| held.count).fold(u64::from(!run.shares.is_empty()), u64::saturating_add);
            for (position, share) in types.nodes_of(run) {
                let [cpus, memory_mib] = [run.cpus, run.memory_mib].map(|total| share(total.unwrap_or(0)));
                jobs.entry(position).or_default().push(Held {
                    run,
                    devices: share(devices),
                    cpus,
                    memory_mib,
                });
            }
        }
        let routes: Vec<_> = self.routes(wait).collect();
        let report = |position: usize| {
            let candidate = Some(self.candidate(wait, position)).filter(|node| node.devices.total() > 0)?;
            let usable = routes.iter().filter(|route| route.nodes.contains(position));
            let judged = usable.map(|route| (candidate.cause(&route.needs, route.partition), route));
            let (cause, route) = judged.max_by_key(|&(cause, _)| cause)?;
            let lacks_room = (WaitCause::Gpus..WaitCause::Fit(Cause::Time)).contains(&cause);
            let jobs = jobs.remove(&position).filter(|_| lacks_room).unwrap_or_default();
            let blocking = candidate.blocking(&route.needs, route.partition, jobs);
            Some(NodeReport { candidate, cause, blocking, partition: route.partition, needs: route.needs })
        };
        let mut reports: Vec<_> = (0..self.finder.nodes.len()).filter_map(report).collect();
        reports.sort_by_key(|report| (Reverse(report.cause), report.room_from().unwrap_or(Timestamp::MAX)));
        reports
    }
}
