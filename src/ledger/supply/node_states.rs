//! Puts each device of one node in the first state that fits.

use std::cmp::Reverse;

use super::jobs_that_fit::gpus_by_default;
use super::reservations::{ReservedOnNode, is_unavailable};
use super::room::Room;
use crate::ledger::arithmetic::take;
use crate::ledger::by_state::ByState;
use crate::ledger::inventory::Partitions;
use crate::model::{Condition, Devices, Node, Partition, State, Stranded};

/// The states of one node's devices, uncut slices and shares. Each list is in the order of the same list in `Node`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct NodeStates {
    pub devices: Vec<ByState>,
    pub uncut: Vec<ByState>,
    /// `None` where the scheduler does not say how many units are in use.
    pub shares: Vec<Option<ByState>>,
    pub unavailable: bool,
    pub maintenance: bool,
    /// Why the node's stranded devices are stranded.
    pub stranded: Stranded,
}

impl NodeStates {
    /// Judges the node for jobs of the partition `only` or, without one, of the partition that can use most GPUs.
    pub fn new(
        node: &Node,
        room: &Room,
        on_node: &ReservedOnNode,
        partitions: &Partitions,
        only: Option<&Partition>,
    ) -> Self {
        let unavailable =
            is_unavailable(node, partitions, on_node) || only.is_some_and(|only| room.is_down_in(only));
        let idle = node.devices.iter().map(|devices| devices.total.saturating_sub(devices.allocated));
        let idle = idle.fold(0, u64::saturating_add);
        let given = |partition| gpus_by_default(partitions, partition, room, idle);
        let best = match only {
            Some(only) => Some(given(only)),
            // On a tie, prefer a lack of CPUs or memory as the cause, since it says more than `Exclusive`.
            None => partitions
                .open_on(node)
                .filter(|partition| !room.is_down_in(partition))
                .map(given)
                .max_by_key(|&(gpus, cause)| (gpus, Reverse(cause))),
        };
        let (room, stranded) = best.unwrap_or((0, Stranded::Other));

        // The state of all idle devices, if the condition of the whole node decides it.
        let shut = if unavailable {
            Some(State::Unavailable)
        } else if on_node.whole {
            Some(State::Reserved)
        } else if node.condition == Condition::PoweredDown {
            Some(State::PoweredDown)
        } else if room == 0 {
            Some(State::Stranded)
        } else {
            None
        };

        let stranded = node.partly_closed.filter(|_| room > 0).unwrap_or(stranded);
        let mut room_left = room;
        let reserved = on_node.devices.iter().copied().chain(std::iter::repeat(0));
        let devices: Vec<_> = node
            .devices
            .iter()
            .zip(reserved)
            .map(|(devices, reserved)| split(devices, reserved, shut, &mut room_left))
            .collect();

        let uncut = node.uncut.iter().map(|uncut| {
            let state = if uncut.cut_on_demand { State::Free } else { State::Stranded };
            ByState::only(shut.unwrap_or(state), uncut.slices)
        });
        let shares = node.shares.iter().map(|shares| {
            let beneath = node.devices.iter().position(|devices| devices.kind.gpu_type == shares.gpu_type);
            let planned = beneath.is_some_and(|index| node.devices[index].planned > 0);
            let mut states = ByState::default();
            states[State::Allocated] = shares.allocated?.min(shares.total);
            let mut idle = shares.total - states[State::Allocated];
            if let Some(index) = beneath.filter(|_| !unavailable) {
                let units_a_device = shares.total / node.devices[index].total.max(1);
                states[State::Reserved] =
                    take(&mut idle, devices[index][State::Reserved].saturating_mul(units_a_device));
            }
            if shut.is_none() {
                states[State::Stranded] = take(&mut idle, shares.blocked);
            }
            states[shut.unwrap_or(if planned { State::Planned } else { State::Free })] += idle;
            Some(states)
        });
        Self {
            uncut: uncut.collect(),
            shares: shares.collect(),
            devices,
            unavailable,
            maintenance: on_node.maintenance,
            stranded,
        }
    }
}

fn split(devices: &Devices, reserved: u64, shut: Option<State>, room: &mut u64) -> ByState {
    let mut states = ByState::default();
    let mut left = devices.total;
    states[State::Allocated] = take(&mut left, devices.allocated);
    states[State::Unavailable] = take(&mut left, devices.faulty);
    if shut != Some(State::Unavailable) {
        states[State::Reserved] = take(&mut left, reserved);
    }
    if let Some(state) = shut {
        states[state] += left;
        return states;
    }
    let mut usable = take(room, left.saturating_sub(devices.closed));
    states[State::Stranded] = left - usable;
    states[State::Planned] = take(&mut usable, devices.planned);
    states[State::Free] = usable;
    states
}
