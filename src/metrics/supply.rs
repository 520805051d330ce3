//! The families that count devices by state.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Figures;
use super::family::{Emit, Family, Switch, gauge};
use crate::ledger::{ByState, NodeStates, maintenance};
use crate::model::{Condition, GpuKind, Name, Node, Reservation, State};

/// The `mig_profile` of slices that belong to no instance.
const UNASSIGNED: &str = "unassigned";

pub const FAMILIES: &[Family] = &[
    gauge(
        "hpc_gpu_devices",
        &["gpu_type", "mig_profile", "state"],
        "GPUs and MIG instances of the cluster.",
        |figures, emit| {
            for (kind, counts) in &figures.ledger.supply.as_ref()?.cluster {
                each_state(emit, &[&kind.gpu_type, kind.mig_profile()], *counts);
            }
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_mig_slices",
        &["gpu_type", "mig_profile", "state"],
        "MIG compute slices of the cluster. Those that are in no instance have the profile unassigned.",
        |figures, emit| {
            let supply = figures.ledger.supply.as_ref()?;
            for (kind, counts) in &supply.cluster {
                if let Some(slices) = kind.slices() {
                    each_state(emit, &[&kind.gpu_type, kind.mig_profile()], counts.times(slices.into()));
                }
            }
            for (gpu_type, counts) in &supply.uncut {
                each_state(emit, &[gpu_type, UNASSIGNED], *counts);
            }
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_node_devices",
        &["node", "gpu_type", "mig_profile", "state"],
        "GPUs and MIG instances of a node. The seven states add up to its inventory.",
        |figures, emit| {
            for (node, states) in nodes(figures)? {
                for (devices, counts) in node.devices.iter().zip(&states.devices) {
                    each_state(
                        emit,
                        &[&node.name, &devices.kind.gpu_type, devices.kind.mig_profile()],
                        *counts,
                    );
                }
            }
            Some(())
        },
    )
    .only_with(Switch::Nodes),
    gauge(
        "hpc_gpu_node_stranded_devices",
        &["node", "gpu_type", "mig_profile", "cause"],
        "Stranded devices of a node that has some, as cpus, memory, exclusive, other or unknown.",
        |figures, emit| {
            for (node, states) in nodes(figures)? {
                for (devices, counts) in node.devices.iter().zip(&states.devices) {
                    if counts[State::Stranded] > 0 {
                        emit(
                            &[
                                &node.name,
                                &devices.kind.gpu_type,
                                devices.kind.mig_profile(),
                                states.stranded.word(),
                            ],
                            counts[State::Stranded].into(),
                        );
                    }
                }
            }
            Some(())
        },
    )
    .only_with(Switch::Nodes),
    gauge(
        "hpc_gpu_node_mig_slices",
        &["node", "gpu_type", "mig_profile", "state"],
        "MIG compute slices of a node.",
        |figures, emit| {
            for (node, states) in nodes(figures)? {
                for (devices, counts) in node.devices.iter().zip(&states.devices) {
                    if let Some(slices) = devices.kind.slices() {
                        each_state(
                            emit,
                            &[&node.name, &devices.kind.gpu_type, devices.kind.mig_profile()],
                            counts.times(slices.into()),
                        );
                    }
                }
                for (uncut, counts) in node.uncut.iter().zip(&states.uncut) {
                    each_state(emit, &[&node.name, &uncut.gpu_type, UNASSIGNED], *counts);
                }
            }
            Some(())
        },
    )
    .only_with(Switch::Nodes),
    gauge(
        "hpc_gpu_node_shares",
        &["node", "gpu_type", "kind", "state"],
        "Shard or MPS units of a node. Those on a GPU that a job holds whole are stranded.",
        |figures, emit| {
            for (node, states) in nodes(figures)? {
                for (shares, counts) in node.shares.iter().zip(&states.shares) {
                    if let Some(counts) = counts {
                        each_state(emit, &[&node.name, &shares.gpu_type, shares.kind.word()], *counts);
                    }
                }
            }
            Some(())
        },
    )
    .only_with(Switch::Nodes),
    gauge(
        "hpc_gpu_node_oversubscribed_devices",
        &["node", "gpu_type", "mig_profile"],
        "Claims on a node beyond the devices that it has.",
        |figures, emit| {
            for (node, _) in nodes(figures)? {
                for devices in &node.devices {
                    emit(
                        &[&node.name, &devices.kind.gpu_type, devices.kind.mig_profile()],
                        devices.oversubscribed().into(),
                    );
                }
            }
            Some(())
        },
    )
    .only_with(Switch::Nodes),
    gauge(
        "hpc_gpu_node_unavailable_info",
        &["node", "scheduler_state", "scheduler_reason"],
        "1 for a node that takes no job, with the state and reason that the scheduler gives.",
        |figures, emit| {
            for (node, _) in nodes(figures)?.filter(|(_, states)| states.unavailable) {
                emit(&[&node.name, &node.scheduler_state, &reason(node)], 1.into());
            }
            Some(())
        },
    )
    .only_with(Switch::Nodes),
    gauge(
        "hpc_gpu_node_unavailable_timestamp_seconds",
        &["node"],
        "Since when a node has taken no job, where the scheduler says.",
        |figures, emit| {
            for (node, _) in nodes(figures)?.filter(|(node, _)| node.condition == Condition::Unavailable) {
                node.reason_time.into_iter().for_each(|time| emit(&[&node.name], time.into()));
            }
            Some(())
        },
    )
    .only_with(Switch::Nodes),
    gauge(
        "hpc_gpu_node_maintenance_info",
        &["node"],
        "1 for a node that an active maintenance holds.",
        |figures, emit| {
            for (node, _) in nodes(figures)?.filter(|(_, states)| states.maintenance) {
                emit(&[&node.name], 1.into());
            }
            Some(())
        },
    )
    .only_with(Switch::Nodes),
    gauge(
        "hpc_gpu_node_host_info",
        &["node", "host"],
        "1 for each node whose machine the scheduler knows, for joins with dcgm-exporter.",
        |figures, emit| {
            for (node, _) in nodes(figures)? {
                node.host.iter().for_each(|host| emit(&[&node.name, host], 1.into()));
            }
            Some(())
        },
    )
    .only_with(Switch::Nodes),
    gauge(
        "hpc_gpu_node_partition_info",
        &["node", "partition"],
        "1 for each partition of a node, for joins.",
        |figures, emit| {
            for (node, _) in nodes(figures)? {
                node.partitions
                    .iter()
                    .flatten()
                    .for_each(|partition| emit(&[&node.name, partition], 1.into()));
            }
            Some(())
        },
    )
    .only_with(Switch::Nodes),
    gauge(
        "hpc_gpu_partition_devices",
        &["partition", "gpu_type", "mig_profile", "state"],
        "Devices of a partition, by its own settings. Partitions can overlap.",
        |figures, emit| by_group(emit, &figures.ledger.supply.as_ref()?.by_partition, &State::ALL),
    ),
    gauge(
        "hpc_gpu_partition_headroom_devices",
        &["partition"],
        "How many more devices the QOS of a partition allows, where it caps them.",
        |figures, emit| {
            for (partition, count) in &figures.ledger.demand.as_ref()?.headroom {
                emit(&[partition], count.into());
            }
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_preemptible_devices",
        &["gpu_type", "mig_profile"],
        "Allocated devices whose job some other partition or QOS may preempt, where the scheduler says.",
        |figures, emit| {
            for (kind, count) in &figures.ledger.supply.as_ref()?.preemptible.as_ref()?.devices {
                emit(&[&kind.gpu_type, kind.mig_profile()], count.into());
            }
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_maintenance_devices",
        &["gpu_type", "mig_profile", "phase"],
        "Devices that an active maintenance makes unavailable, and those of one that is coming within a day.",
        |figures, emit| {
            let (snapshot, supply) = (&figures.ledger.snapshot, figures.ledger.supply.as_ref()?);
            let active = maintenance::active(&snapshot.inventory.as_ref()?.nodes, supply);
            let coming = (snapshot.reservations.as_ref())
                .map(|reservations| maintenance::coming(reservations, supply, figures.now()));
            for (phase, counts) in [("active", Some(active)), ("coming", coming)] {
                for (kind, count) in counts.into_iter().flatten() {
                    emit(&[&kind.gpu_type, kind.mig_profile(), phase], count.into());
                }
            }
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_reservation_devices",
        &["reservation", "gpu_type", "mig_profile", "state"],
        "Devices of an active reservation, as allocated, reserved or unavailable. Reservations can overlap.",
        |figures, emit| {
            let states = [State::Allocated, State::Unavailable, State::Reserved];
            by_group(emit, figures.ledger.supply.as_ref()?.by_reservation.as_ref()?, &states)
        },
    ),
    gauge(
        "hpc_gpu_reservation_maintenance_devices",
        &["reservation", "gpu_type", "mig_profile"],
        "All the devices on the nodes of a maintenance reservation. Future ones are included.",
        |figures, emit| {
            for ((name, kind), count) in &figures.ledger.supply.as_ref()?.by_maintenance {
                emit(&[name, &kind.gpu_type, kind.mig_profile()], count.into());
            }
            Some(())
        },
    ),
    gauge(
        "hpc_gpu_reservation_start_timestamp_seconds",
        &["reservation", "kind"],
        "When a reservation starts, as maintenance or other. Future ones are included.",
        |figures, emit| reservation_times(figures, emit, |reservation| reservation.start),
    ),
    gauge(
        "hpc_gpu_reservation_end_timestamp_seconds",
        &["reservation", "kind"],
        "When a reservation ends.",
        |figures, emit| reservation_times(figures, emit, |reservation| reservation.end),
    ),
];

/// The nodes that have GPUs, each with its states.
fn nodes(figures: &Figures) -> Option<impl Iterator<Item = (&Node, &Arc<NodeStates>)>> {
    let nodes =
        figures.ledger.snapshot.inventory.as_ref()?.nodes.iter().zip(&figures.ledger.supply.as_ref()?.nodes);
    Some(nodes.filter(|(node, _)| !node.devices.is_empty() || !node.uncut.is_empty()))
}

/// Gives seven samples, with the state as their last label.
fn each_state(emit: Emit<'_>, labels: &[&str], counts: ByState) {
    let mut values = [""; 4];
    values[..labels.len()].copy_from_slice(labels);
    for (state, count) in counts.iter() {
        values[labels.len()] = state.word();
        emit(&values[..=labels.len()], count.into());
    }
}

fn by_group(emit: Emit<'_>, groups: &BTreeMap<(Name, GpuKind), ByState>, states: &[State]) -> Option<()> {
    for ((name, kind), counts) in groups {
        states.iter().for_each(|&state| {
            emit(&[name, &kind.gpu_type, kind.mig_profile(), state.word()], counts[state].into())
        });
    }
    Some(())
}

fn reservation_times(
    figures: &Figures,
    emit: Emit<'_>,
    time: fn(&Reservation) -> Option<jiff::Timestamp>,
) -> Option<()> {
    let times: BTreeMap<_, _> = (figures.ledger.snapshot.reservations.as_ref()?.iter())
        .filter_map(|reservation| Some(((&reservation.name, reservation.kind), time(reservation)?)))
        .collect();
    times.into_iter().for_each(|((name, kind), time)| emit(&[name, kind.word()], time.into()));
    Some(())
}

/// Why a node is unavailable, as one short line. A node that the scheduler calls up may have no reason of its own.
fn reason(node: &Node) -> String {
    if node.scheduler_reason.is_empty() && node.condition != Condition::Unavailable {
        return "in maintenance, or in no partition that is up".to_owned();
    }
    node.short_reason().replace(char::is_control, " ")
}
