//! Puts each device of one node in the first state that fits.

use super::ByState;
use super::partitions::Partitions;
use super::reserved::{ReservedOnNode, is_unavailable};
use crate::model::{Condition, Devices, Node, Partition, State};

const DEFAULT_CPUS_PER_GPU: u64 = 1;
const DEFAULT_MEMORY_PER_GPU_MIB: u64 = 1024;

/// The site's word on what a one-GPU job needs, which outranks the partitions' defaults.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    pub cpus_per_gpu: Option<u64>,
    pub memory_per_gpu_mib: Option<u64>,
}

/// The lists are in the order of the node's own.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeStates {
    pub devices: Vec<ByState>,
    pub uncut: Vec<ByState>,
    /// `None` where the scheduler does not say how many units are in use.
    pub shares: Vec<Option<ByState>>,
    pub unavailable: bool,
    /// What jobs outside reservations could still be given.
    pub cpus_left: Option<u64>,
}

impl NodeStates {
    pub fn new(node: &Node, partitions: &Partitions<'_>, on_node: &ReservedOnNode, rules: &Rules) -> Self {
        let unavailable = is_unavailable(node, partitions, on_node);
        let cpus_left = node.cpus_left.map(|cpus| cpus.saturating_sub(on_node.idle_cpus));
        let room = partitions
            .open_on(node)
            .map(|partition| room_for_jobs(node, cpus_left, partition, rules))
            .max()
            .unwrap_or(0);

        // The state of whatever is idle, where the node as a whole settles it.
        let shut = if unavailable {
            Some(State::Unavailable)
        } else if on_node.whole {
            Some(State::Reserved)
        } else if node.condition == Condition::PoweredDown {
            Some(State::PoweredDown)
        } else if node.closed || room == 0 {
            Some(State::Stranded)
        } else {
            None
        };

        let mut room_left = room;
        let reserved = on_node.devices.iter().copied().chain(std::iter::repeat(0));
        let devices: Vec<_> = node
            .devices
            .iter()
            .zip(reserved)
            .map(|(devices, reserved)| split(devices, reserved, shut, &mut room_left))
            .collect();

        let uncut = node.uncut.iter().map(|uncut| {
            let mut states = ByState::default();
            states[shut.unwrap_or(if uncut.cut_on_demand { State::Free } else { State::Stranded })] =
                uncut.slices;
            states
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
        Self { uncut: uncut.collect(), shares: shares.collect(), devices, unavailable, cpus_left }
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
    let mut usable = take(room, left);
    states[State::Stranded] = left - usable;
    states[State::Planned] = take(&mut usable, devices.planned);
    states[State::Free] = usable;
    states
}

/// How many more one-GPU jobs of this partition the node's CPUs and memory would hold. Devices beyond that are stranded.
fn room_for_jobs(node: &Node, cpus_left: Option<u64>, partition: &Partition, rules: &Rules) -> u64 {
    let cpus = rules.cpus_per_gpu.or(partition.cpus_per_gpu).unwrap_or(DEFAULT_CPUS_PER_GPU);
    let cpus = cpus.checked_next_multiple_of(node.cpu_step.max(1)).unwrap_or(cpus);
    let memory = (rules.memory_per_gpu_mib.or(partition.memory_per_gpu_mib))
        .or(partition.memory_per_cpu_mib.map(|memory| memory.saturating_mul(cpus)))
        .unwrap_or(DEFAULT_MEMORY_PER_GPU_MIB);
    let fits =
        |left: Option<u64>, each: u64| left.and_then(|left| left.checked_div(each)).unwrap_or(u64::MAX);
    fits(cpus_left, cpus).min(fits(node.memory_left_mib, memory))
}

/// Takes as much of `wanted` as there is.
pub fn take(left: &mut u64, wanted: u64) -> u64 {
    let taken = wanted.min(*left);
    *left -= taken;
    taken
}
