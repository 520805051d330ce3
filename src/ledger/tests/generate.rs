//! Small clusters of every shape, with numbers that need not make sense together.

use std::sync::Arc;

use jiff::Timestamp;
use proptest::collection::vec;
use proptest::option::{of, weighted};
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};

use crate::model::*;

const TYPES: [&str; 4] = ["a100", "h100", "", "a100_3g.20gb"];
const PARTITIONS: [&str; 3] = ["gpu", "short", "odd \"one\"\\\n"];

fn name(names: &'static [&'static str]) -> impl Strategy<Value = Name> {
    select(names).prop_map(Name::from)
}

fn names(names: &'static [&'static str]) -> impl Strategy<Value = Vec<Name>> {
    vec(name(names), 0..3).prop_map(|mut names| {
        names.sort();
        names.dedup();
        names
    })
}

fn hosts() -> impl Strategy<Value = Vec<Name>> {
    names(&["n0", "n1", "n2", "n3", "gone"])
}

fn kind(name: &str) -> GpuKind {
    TypeNames::default().kind(name)
}

fn node() -> impl Strategy<Value = Node> {
    let sometimes = || prop_oneof![3 => Just(0_u64), 1 => 0..10_u64];
    let devices = (subsequence(&TYPES[..], 1..3), vec((1..9_u64, 0..10_u64, sometimes(), sometimes()), 2));
    let condition = select(
        &[Condition::Up, Condition::Up, Condition::Up, Condition::PoweredDown, Condition::Unavailable][..],
    );
    let room = (of(0..10_u64), of(0..9000_u64), 0..3_u64);
    let flags = prop::array::uniform3(prop::bool::weighted(0.15));
    let shares = of((1..20_u64, of(0..25_u64), 0..10_u64));
    (devices, condition, room, flags, weighted(0.9, names(&PARTITIONS)), names(&["x", "y"]), shares).prop_map(
        |(
            (types, counts),
            condition,
            room,
            [closed, flagged_reserved, flagged_maintenance],
            partitions,
            features,
            shares,
        )| {
            let devices: Vec<_> = (types.into_iter().zip(counts))
                .map(|(name, (total, allocated, planned, faulty))| Devices {
                    planned,
                    faulty,
                    ..Devices::new(kind(name), total, allocated)
                })
                .collect();
            let gpu_type = devices[0].kind.gpu_type.clone();
            let shares = shares.map(|(total, allocated, blocked)| Shares {
                gpu_type,
                kind: ShareKind::Shard,
                total,
                allocated,
                blocked,
            });
            let (cpus_left, memory_left_mib, cpu_step) = room;
            Node {
                condition,
                partitions,
                features: features.into(),
                devices,
                cpus_left,
                memory_left_mib,
                cpu_step,
                cpus: cpus_left.map(|left| left.max(4)),
                memory_mib: memory_left_mib.map(|left| left.max(4000)),
                closed: closed.then_some(Stranded::Exclusive),
                flagged_reserved,
                flagged_maintenance,
                shares: shares.into_iter().collect(),
                ..Node::default()
            }
        },
    )
}

fn typed() -> impl Strategy<Value = Option<Name>> {
    of(name(&["a100", "A100", "h100", "a100_3g.20gb", "typed by a user"]))
}

fn sharing() -> impl Strategy<Value = Sharing> {
    let special = select(&[Sharing::Exclusive, Sharing::ExclusiveUser, Sharing::Oversubscribed(2)][..]);
    prop_oneof![2 => Just(Sharing::Shared), 1 => special]
}

fn needs() -> impl Strategy<Value = NodeNeeds> {
    let units: [fn(u64) -> Memory; 4] =
        [Memory::PerNode, Memory::PerCpu, Memory::PerGpu, Memory::PerNodeOrCpu];
    let memory = of((select(units.to_vec()), 0..3000_u64).prop_map(|(unit, size)| unit(size)));
    (1..3_u32, 1..3_u32, 1..4_u32, memory, sharing(), weighted(0.9, 0..200_u32), prop::bool::weighted(0.9))
        .prop_map(|(nodes, gpus, cpus, memory, sharing, seconds, complete)| NodeNeeds {
            may_be_uneven: false,
            nodes,
            gpus,
            cpus,
            takes_default_cpus: cpus == 1,
            memory,
            sharing,
            seconds,
            complete,
            ..NodeNeeds::default()
        })
}

fn limits() -> impl Strategy<Value = Limits> {
    let scope = select(&[Scope::Total, Scope::EachUser, Scope::EachAccount, Scope::EachJob][..]);
    let resource = select(vec![Resource::Jobs, Resource::Gpus, Resource::GpusOfType("a100".into())]);
    let limit = (scope, resource, 0..30_u64).prop_map(|(scope, resource, value)| Limit {
        setting: Name::default(),
        scope,
        measure: Measure::Held,
        resource,
        value,
        past: None,
    });
    let qos = (vec(limit, 0..2), any::<bool>()).prop_map(|(limits, preemptible)| Qos {
        limits,
        preemptible,
        ..Qos::default()
    });
    [qos.clone(), qos].prop_map(|both| Limits {
        qos: ["normal", "gpu"].map(Name::from).into_iter().zip(both).collect(),
        ..Limits::default()
    })
}

fn pending() -> impl Strategy<Value = Pending> {
    let size =
        select(&[DeviceSize::Any, DeviceSize::Any, DeviceSize::WholeGpu, DeviceSize::MigSlices(3)][..]);
    let ask =
        (typed(), size, 0..9_u64).prop_map(|(gpu_type, size, count)| GpuRequest { gpu_type, size, count });
    let placement = (
        names(&["gpu", "short", "typed by a user"]),
        of(name(&["x", "y"])),
        weighted(0.2, hosts()),
        hosts(),
        weighted(0.1, name(&["r0"])),
    )
        .prop_map(|(partitions, feature, only_nodes, excluded_nodes, reservation)| Placement {
            tmp_disk_mib: 0,
            partitions,
            only_nodes,
            excluded_nodes,
            reservations: Vec::from_iter(reservation),
            features: feature.map(Features::Has),
            types_together: Vec::new(),
        });
    let reason = prop_oneof![Just(Reason::Resources), select(&Reason::ALL[..])];
    (vec(ask, 0..3), needs(), placement, reason, 1..5_u64, name(&["alice", "bob"])).prop_map(
        |(gpus, needs, placement, reason, tasks, user)| Pending {
            account: user.clone(),
            user,
            qos: Some("normal".into()),
            reason,
            priority: 0,
            tasks,
            eligible: Some(Timestamp::UNIX_EPOCH),
            request: Arc::new(Request { gpus, needs, placement: placement.into(), ..Request::default() }),
            plan: None,
            is_put_off: false,
            detail: Some(Arc::new(PendingDetail {
                tasks: TaskIds::parse(&format!("1-{tasks}")),
                options: SubmitOptions {
                    gpus: Some("g".into()),
                    cpus: Some("c".into()),
                    memory: Some("m".into()),
                    time: Some("t".into()),
                },
                ..PendingDetail::default()
            })),
        },
    )
}

fn running() -> impl Strategy<Value = Run> {
    let held = (typed(), 1..9_u64).prop_map(|(name, count)| GpuCount {
        kind: name.map_or(GpuKind::unrecorded(), |name| kind(&name)),
        count,
    });
    (name(&["1", "2", "3"]), vec(held, 0..3), hosts(), of(name(&["r0", "r1"]))).prop_map(
        |(job_id, gpus, hosts, reservation)| Run {
            job_id,
            gpus,
            reservation,
            qos: Some("normal".into()),
            node_count: NodeCount::Exact(hosts.len() as u64),
            hosts,
            cpus: Some(2),
            ..Run::default()
        },
    )
}

fn reservation() -> impl Strategy<Value = Reservation> {
    let gpus = (typed(), 0..12_u64).prop_map(|(gpu_type, count)| ReservedGpus {
        node: None,
        gpu_type,
        count,
        faulty: 0,
    });
    let part = (vec(gpus, 0..3), vec((name(&["n0", "n1"]), 0..9_u64), 0..2))
        .prop_map(|(gpus, cores)| Extent::Part { gpus, cores });
    let kind = select(&[ReservationKind::Maintenance, ReservationKind::Other, ReservationKind::Other][..]);
    (name(&["r0", "r1"]), kind, any::<bool>(), hosts(), prop_oneof![Just(Extent::WholeNodes), part]).prop_map(
        |(name, kind, active, nodes, extent)| Reservation {
            name,
            kind,
            start: Timestamp::from_second(100).ok(),
            end: None,
            active,
            is_always_near: false,
            nodes,
            extent,
        },
    )
}

pub fn snapshots() -> impl Strategy<Value = Snapshot> {
    // Some jobs come again with other memory and time, which the matcher judges together.
    let again = vec((any::<Index>(), 0..9000_u64, 0..200_u32), 0..6);
    let plans = vec((any::<Index>(), 0..200_i64, hosts()), 0..3);
    let queue = (vec(running(), 0..4), vec(pending(), 0..8), again, plans).prop_map(
        |(running, mut pending, again, plans)| {
            let mut queue = Queue { running, time: Some(Timestamp::UNIX_EPOCH), ..Queue::default() };
            if pending.is_empty() {
                return queue;
            }
            for (which, size, seconds) in again {
                let mut job = which.get(&pending).clone();
                job.detail = job.detail.as_deref().cloned().map(Arc::new);
                let needs = &mut Arc::make_mut(&mut job.request).needs;
                needs.seconds = Some(seconds);
                if let Some(
                    Memory::PerNode(own)
                    | Memory::PerCpu(own)
                    | Memory::PerGpu(own)
                    | Memory::PerNodeOrCpu(own),
                ) = &mut needs.memory
                {
                    *own = size;
                }
                pending.push(job);
            }
            for (which, start, nodes) in plans {
                which.get_mut(&mut pending).plan = Some(queue.plans.len());
                queue.plans.push(Plan {
                    job: "9".into(),
                    start: Timestamp::from_second(start).unwrap(),
                    nodes,
                });
            }
            Queue { pending, ..queue }
        },
    );
    let partitions = vec((prop::bool::weighted(0.2), of(0..4_u64), sharing()), PARTITIONS.len());
    (
        vec(node(), 1..6),
        partitions,
        weighted(0.9, queue),
        weighted(0.8, vec(reservation(), 0..3)),
        weighted(0.8, limits()),
    )
        .prop_map(|(mut nodes, partitions, queue, reservations, limits)| {
            nodes.iter_mut().enumerate().for_each(|(number, node)| node.name = format!("n{number}").into());
            let partitions = (PARTITIONS.into_iter().zip(partitions))
                .map(|(name, (down, cpus_per_gpu, sharing))| Partition {
                    name: name.into(),
                    down,
                    cpus_per_gpu,
                    sharing,
                    qos: Some(name.into()),
                    preempted_by: Some(PreemptedBy::Qos),
                    ..Partition::default()
                })
                .collect();
            Snapshot {
                inventory: Some(Arc::new(Inventory { nodes, partitions, scheduler_version: None })),
                queue: queue.map(Arc::new),
                reservations: reservations.map(Arc::new),
                limits: limits.map(Arc::new),
                ..Snapshot::default()
            }
        })
}
