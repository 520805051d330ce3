use std::ops::Range;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::*;

/// A Monday's midnight.
pub const ORIGIN: i64 = 1_772_409_600;
pub const HOUR: i64 = 3600;

pub fn at(hour: i64) -> Timestamp {
    Timestamp::from_second(ORIGIN + hour * HOUR).unwrap()
}

pub fn hours(start: i64, end: i64) -> Period {
    at(start).as_second()..at(end).as_second()
}

pub fn by(keys: &[Key]) -> Grouping {
    Grouping { keys: keys.to_vec(), zone: jiff::tz::TimeZone::UTC }
}

fn kind(name: &str) -> GpuKind {
    if name == "?" { GpuKind::unrecorded() } else { TypeNames::default().kind(name) }
}

pub fn gpus(name: &str, count: u64) -> Vec<GpuCount> {
    vec![GpuCount { kind: kind(name), count }]
}

/// Each node as name, partition, type and count.
pub fn inventory(nodes: &[(&str, &str, &str, u64)]) -> Inventory {
    let node = |&(name, partition, gpu_type, total): &(&str, &str, &str, u64)| Node {
        name: name.into(),
        partitions: Some(vec![partition.into()]),
        devices: vec![Devices::new(kind(gpu_type), total, 0)],
        ..Node::default()
    };
    Inventory { nodes: nodes.iter().map(node).collect(), ..Inventory::default() }
}

/// The times are eligible, start and end.
pub fn run(host: &str, gpu_type: &str, count: u64, [eligible, start, end]: [i64; 3]) -> Run {
    Run {
        partition: "gpu".into(),
        eligible: Some(at(eligible)),
        start: Some(at(start)),
        end: Some(at(end)),
        seconds: ((end - start) * HOUR) as u64,
        node_count: NodeCount::Exact(1),
        hosts: vec![host.into()],
        gpus: gpus(gpu_type, count),
        ..Run::default()
    }
}

fn waiting(gpu_type: &str, count: u64, eligible: i64) -> Run {
    Run {
        partition: "gpu".into(),
        eligible: Some(at(eligible)),
        gpus: gpus(gpu_type, count),
        ..Run::default()
    }
}

pub fn event(node: &str, outage: Outage, start: i64, end: i64) -> NodeEvent {
    NodeEvent { nodes: vec![node.into()], outage, start: at(start), end: Some(at(end)), gpus: None }
}

pub fn with_events(inventory: &Inventory, events: Vec<NodeEvent>) -> Capacity {
    recorded(inventory, &CapacityHistory { events, ..CapacityHistory::default() })
}

fn recorded(inventory: &Inventory, history: &CapacityHistory) -> Capacity {
    Capacity::recorded(inventory, history, NodeChanges::new(inventory, history))
}

fn two_nodes() -> Inventory {
    inventory(&[("a1", "gpu", "a100", 4), ("a2", "gpu", "a100", 4)])
}

pub fn utilization(capacity: Capacity, runs: &[Run], period: Period) -> Utilization {
    let mut recorder = StateRecorder::new(period.clone(), capacity);
    runs.iter().for_each(|run| recorder.add(run));
    recorder.finish(&period, None).until(period.end)
}

/// Capacity, allocated, unavailable, powered down, idle wanted and idle, with -1 for unknown.
fn in_hours(times: Times) -> [i64; 6] {
    [times.capacity, times.allocated, times.unavailable, times.powered_down, times.idle_wanted, times.idle]
        .map(|seconds| seconds.map_or(-1, |seconds| seconds as i64 / HOUR))
}

fn row(utilization: &Utilization, name: &str) -> [i64; 6] {
    in_hours(utilization.rows[&kind(name)])
}

#[test]
fn history_worked_out_step_by_step() {
    //  hours  allocated  unavailable  off  waiting  idle wanted  idle
    //  0-2    3          0            0    0        0            5
    //  2-4    3          0            0    8        5            0
    //  4-6    8          0            0    0        0            0
    //  6-7    0          4            0    0        0            4
    //  7-8    0          4            0    1        1            3
    //  8-10   0          0            4    1        1            3
    let wide = Run {
        node_count: NodeCount::Exact(2),
        hosts: vec!["a1".into(), "a2".into()],
        ..run("", "a100", 8, [2, 4, 6])
    };
    let runs = [run("a1", "a100", 3, [-9, -5, 4]), wide, waiting("a100", 1, 7)];
    let events = vec![event("a2", Outage::Unavailable, 6, 8), event("a2", Outage::PoweredDown, 7, 30)];
    let found = utilization(with_events(&two_nodes(), events), &runs, hours(0, 10));
    assert_eq!(row(&found, "a100"), [80, 28, 8, 8, 13, 23]);
}

#[test]
fn busy_monday_and_empty_sunday_give_no_idle_wanted() {
    let runs = [
        run("a1", "a100", 4, [0, 0, 12]),
        run("a2", "a100", 4, [0, 0, 24]),
        run("a1", "a100", 4, [0, 12, 24]),
    ];
    let found = utilization(with_events(&two_nodes(), Vec::new()), &runs, hours(-24, 24));
    assert_eq!(row(&found, "a100"), [384, 192, 0, 0, 0, 192]);
}

#[test]
fn wait_counts_only_if_room_was_what_the_job_lacked() {
    let wanted =
        |run: Run| row(&utilization(with_events(&two_nodes(), Vec::new()), &[run], hours(0, 10)), "a100")[4];
    let after = |reason| Run { wait_reason: Some(reason), ..run("a1", "a100", 2, [1, 4, 5]) };
    // The eligible time has already left out a hold or a dependency.
    assert_eq!([Reason::Limit, Reason::Unavailable, Reason::Dependency].map(after).map(wanted), [0, 0, 6]);
    assert_eq!(wanted(Run { continuation: true, ..after(Reason::Resources) }), 0);
    assert_eq!(wanted(Run { eligible: None, submit: Some(at(2)), ..after(Reason::Resources) }), 4);
    assert_eq!(wanted(Run { eligible: None, submit: Some(at(2)), ..waiting("a100", 2, 0) }), 0);
    assert_eq!(wanted(Run { end: Some(at(3)), ..waiting("a100", 2, 0) }), 6);
}

#[test]
fn job_that_still_waits_takes_its_reason_from_the_queue() {
    let queued = |user: &str, reason| Pending {
        qos: None,
        priority: 0,
        user: user.into(),
        account: Name::default(),
        reason,
        tasks: 1,
        eligible: Some(at(1)),
        request: Default::default(),
        plan: None,
        is_put_off: false,
        detail: None,
    };
    let queue =
        [queued("capped", Reason::Limit), queued("both", Reason::Limit), queued("both", Reason::Priority)];
    let reasons = queue::QueueReasons::new(&queue);
    let of = |user: &str, run| reasons.of(&Run { user: user.into(), ..run });
    assert_eq!(of("capped", waiting("a100", 1, 1)), Some(Reason::Limit));
    assert_eq!(of("both", waiting("a100", 1, 1)), Some(Reason::Priority));
    assert_eq!(
        [of("capped", waiting("a100", 1, 2)), of("capped", run("a1", "a100", 1, [1, 2, 3]))],
        [None, None]
    );
}

#[test]
fn job_wants_only_its_own_type_in_its_own_partitions() {
    let nodes = inventory(&[("a1", "gpu", "a100", 4), ("v1", "gpu", "v100", 4), ("a2", "lab", "a100", 4)]);
    let wanted = |job: Run| {
        let found = utilization(
            with_events(&nodes, Vec::new()),
            &[run("a1", "a100", 4, [0, 0, 1]), job],
            hours(0, 1),
        );
        [row(&found, "a100")[4], row(&found, "v100")[4]]
    };
    assert_eq!(wanted(waiting("a100", 2, 0)), [0, 0]);
    assert_eq!(wanted(waiting("?", 2, 0)), [0, 2]);
    assert_eq!(wanted(Run { partition: "gpu,lab".into(), ..waiting("A100", 2, 0) }), [2, 0]);
    let took_any = Some(Box::new(RecordedRequest { gpus: gpus("?", 1), partitions: "gpu".into() }));
    assert_eq!(wanted(Run { wanted: took_any, ..run("a1", "a100", 1, [0, 1, 2]) }), [0, 1]);
    assert_eq!(wanted(waiting("no such type", 2, 0)), [0, 0]);
}

#[test]
fn job_that_runs_in_a_maintenance_is_allocated_and_takes_nothing_from_idle() {
    let events = vec![event("a1", Outage::Unavailable, 0, 2), event("a1", Outage::Unavailable, 1, 2)];
    let found =
        utilization(with_events(&two_nodes(), events), &[run("a1", "a100", 1, [1, 1, 3])], hours(0, 2));
    assert_eq!(row(&found, "a100"), [16, 1, 7, 0, 0, 8]);
}

fn on(hosts: [&str; 2], run: Run) -> Run {
    Run { node_count: NodeCount::Exact(2), hosts: hosts.map(Name::from).into(), ..run }
}

#[test]
fn unknown_size_leaves_unknown_only_the_rows_and_totals_that_it_may_be_in() {
    let nodes =
        inventory(&[("a1", "gpu", "a100", 4), ("m1", "gpu", "3g.20gb", 2), ("m2", "gpu", "1g.5gb", 7)]);
    let found = |hosts| {
        let runs = [run("a1", "a100", 1, [0, 0, 1]), on(hosts, run("", "?", 3, [0, 0, 1]))];
        utilization(with_events(&nodes, Vec::new()), &runs, hours(0, 1))
    };
    let of_mig = found(["m1", "m2"]);
    assert_eq!(in_hours(of_mig.whole_gpus.unwrap()), [4, 1, 0, 0, 0, 3]);
    assert_eq!(in_hours(of_mig.mig_slices.unwrap()), [13, -1, 0, 0, -1, -1]);
    assert_eq!(row(&of_mig, "?"), [-1, 3, -1, -1, -1, -1]);

    let of_both = found(["a1", "m1"]);
    assert_eq!([row(&of_both, "a100"), in_hours(of_both.whole_gpus.unwrap())], [[4, -1, 0, 0, -1, -1]; 2]);
    assert_eq!(row(&of_both, "1g.5gb"), [7, 0, 0, 0, 0, 7]);
    assert_eq!(of_both.rows[&kind("a100")].unknown, Some(4 * 3600));
}

#[test]
fn guess_between_types_leaves_their_states_unknown_and_their_total_known() {
    let nodes = inventory(&[("a1", "gpu", "a100", 4), ("v1", "gpu", "v100", 4), ("t1", "gpu", "t4", 2)]);
    let runs = [run("a1", "a100", 1, [0, 0, 2]), on(["a1", "v1"], run("", "unknown", 3, [0, 0, 1]))];
    let found = |events, period| utilization(with_events(&nodes, events), &runs, period);
    let during = found(Vec::new(), hours(0, 2));
    assert_eq!([row(&during, "a100"), row(&during, "v100")], [[8, -1, 0, 0, -1, -1]; 2]);
    assert_eq!(row(&during, "t4"), [4, 0, 0, 0, 0, 4]);
    assert_eq!(in_hours(during.whole_gpus.unwrap()), [20, 5, 0, 0, 0, 15]);
    assert_eq!(row(&found(Vec::new(), hours(1, 2)), "a100"), [4, 1, 0, 0, 0, 3]);
    let draining = found(vec![event("v1", Outage::Unavailable, 0, 1)], hours(0, 1));
    assert_eq!(row(&draining, "v100"), [4, -1, -1, -1, -1, -1]);
}

#[test]
fn time_of_purged_reservations_is_not_idle() {
    let history = CapacityHistory { reservations_purged_before: Some(at(4)), ..CapacityHistory::default() };
    let found =
        |period| utilization(recorded(&two_nodes(), &history), &[run("a1", "a100", 1, [0, 0, 6])], period);
    assert_eq!(row(&found(hours(0, 4)), "a100"), [32, 4, -1, -1, -1, -1]);
    let across = found(hours(0, 6));
    assert_eq!(
        (row(&across, "a100"), across.rows[&kind("a100")].unknown),
        ([48, 6, 0, 0, 0, 14], Some(28 * 3600))
    );
    assert_eq!(found(hours(4, 6)).outages_since(), None);
}

#[test]
fn capacity_follows_nodes_that_came_and_went() {
    let counted = |a100, rest| [gpus("a100", a100), gpus("?", rest)].concat();
    let names = |names: &[&str]| names.iter().map(|&name| Name::from(name)).collect();
    let history = CapacityHistory {
        memberships: vec![
            Membership { start: at(1), joined: names(&["a1", "old"]), left: Vec::new(), gpus: counted(4, 2) },
            Membership { start: at(5), joined: names(&["a2"]), left: names(&["old"]), gpus: counted(7, 0) },
        ],
        events: vec![NodeEvent { gpus: Some(gpus("?", 2)), ..event("old", Outage::Unavailable, 4, 5) }],
        stoppages: vec![(at(9), None)],
        ..CapacityHistory::default()
    };
    let found = |runs: &[Run]| utilization(recorded(&two_nodes(), &history), runs, hours(0, 10));
    let new_cluster = found(&[run("old", "unknown", 1, [2, 2, 3])]);
    assert_eq!(row(&new_cluster, "a100"), [4 * 4 + 7 * 5, 0, 7, 0, 0, 44]);
    assert_eq!(row(&new_cluster, "unknown"), [8, 1, 2, 0, 0, 5]);
    assert_eq!((new_cluster.recorded_since, new_cluster.was_purged), (Some(at(1).as_second()), false));

    let purged = found(&[run("a1", "a100", 1, [0, 0, 1])]);
    assert_eq!((row(&purged, "a100")[0], purged.was_purged), (4 * 5 + 7 * 5, true));
}

#[test]
fn unknown_capacity_and_down_time_are_not_zero() {
    let runs = [run("a1", "a100", 2, [0, 1, 2]), run("x", "k80", 1, [0, 0, 2])];
    let today = utilization(Capacity::constant(Some(&two_nodes()), &[]), &runs, hours(0, 2));
    assert_eq!(row(&today, "a100"), [16, 2, -1, -1, 2, 12]);
    assert_eq!(row(&today, "k80"), [-1, 2, -1, -1, -1, -1]);
    assert_eq!(in_hours(today.whole_gpus.unwrap()), [-1, 4, -1, -1, -1, -1]);
}

#[test]
fn declared_capacity_replaces_the_inventory_and_is_raised_if_it_is_too_small() {
    let runs = [run("a1", "a100", 3, [0, 0, 1]), run("x", "k80", 1, [0, 0, 2])];
    let found = |declared: &[GpuCount]| {
        utilization(Capacity::constant(Some(&two_nodes()), declared), &runs, hours(0, 2))
    };
    let small = found(&gpus("A100", 2));
    assert_eq!((row(&small, "a100"), small.excess[&kind("a100")]), ([5, 3, -1, -1, 0, 2], 3600));
    let lumped = found(&gpus("any", 10));
    assert_eq!((row(&lumped, "any"), lumped.rows.len()), ([20, 5, -1, -1, 0, 15], 1));
}

#[test]
fn bill_keeps_each_unit_apart_and_a_weight_whole() {
    let two_types = Run {
        gpus: [gpus("a100", 1), gpus("3g.20gb", 2)].concat(),
        billing: Some(10),
        ..run("", "", 0, [0, 0, 1])
    };
    let shards = Run {
        gpus: Vec::new(),
        shares: vec![ShareCount { kind: ShareKind::Shard, count: 3 }],
        ..two_types.clone()
    };
    let mut bill = Bill::new(hours(0, 9), by(&[Key::GpuType]), None);
    [two_types, shards, run("", "?", 5, [0, 0, 1]), waiting("h100", 1, 0)]
        .iter()
        .for_each(|run| bill.add(run));
    let none = Charges::default();
    let expected = [
        ("", Charges { shard: 3 * 3600, billing: Some(20 * 3600), ..none }),
        ("3g.20gb", Charges { mig_slice: 6 * 3600, mig_instance: 2 * 3600, billing: Some(0), ..none }),
        ("a100", Charges { gpu: 3600, billing: Some(0), ..none }),
        ("unknown", Charges { unknown_size: 5 * 3600, ..none }),
    ];
    bill.finish();
    assert_eq!(Vec::from_iter(bill.rows.iter().map(|row| (row.names[0].as_str(), row.charges))), expected);
}

#[test]
fn many_runs_are_merged_without_loss() {
    let runs: Vec<_> = (0..50_000).map(|n| run("a1", "a100", 1, [n % 7, n % 7 + 1, 10])).collect();
    let held: u64 = runs.iter().map(Run::gpu_seconds).sum();
    assert_eq!(
        utilization(Capacity::constant(None, &[]), &runs, hours(0, 10)).rows[&kind("a100")].allocated,
        Some(held)
    );
}

const NODES: [(&str, &str, &str, u64); 4] =
    [("n0", "gpu", "a100", 4), ("n1", "gpu", "a100", 2), ("n2", "lab", "a100", 4), ("n3", "gpu", "v100", 3)];
const END: i64 = 24;

/// Looks at every node in every hour, which shares nothing with the sweep.
fn counted_hour_by_hour(runs: &[Run], events: &[NodeEvent], gpu_type: &str, period: Range<i64>) -> [i64; 6] {
    let mut sums = [0; 6];
    for (hour, partition) in period.flat_map(|hour| [(hour, "gpu"), (hour, "lab")]) {
        let covers = |start: Option<Timestamp>, end: Option<Timestamp>| {
            start <= Some(at(hour)) && Some(at(hour)) < end
        };
        let count = |wanted: &dyn Fn(&Run) -> bool| -> i64 {
            runs.iter().filter(|run| wanted(run)).map(|run| run.gpus[0].count as i64).sum()
        };
        let mut idle = 0;
        for &(name, .., total) in NODES.iter().filter(|node| (node.1, node.2) == (partition, gpu_type)) {
            let allocated = count(&|run| run.hosts == [name] && covers(run.start, run.end));
            let outages =
                events.iter().filter(|event| event.nodes == [name] && covers(Some(event.start), event.end));
            sums[0] += total as i64;
            sums[1] += allocated;
            *match outages.map(|event| event.outage).min() {
                Some(Outage::Unavailable) => &mut sums[2],
                Some(_) => &mut sums[3],
                None => &mut idle,
            } += total as i64 - allocated;
        }
        let waits = |run: &Run| {
            run.partition == partition
                && run.gpus[0].kind.gpu_type == gpu_type
                && covers(run.eligible, run.start)
        };
        sums[4] += idle.min(count(&waits));
        sums[5] += idle - idle.min(count(&waits));
    }
    sums
}

/// Starts each job once its node has room.
fn scheduled(jobs: Vec<(usize, u64, i64, i64, i64)>) -> Vec<Run> {
    let mut busy = [[0; 256]; NODES.len()];
    let place = |(node, count, eligible, delay, length): (usize, u64, i64, i64, i64)| {
        let (name, partition, gpu_type, total) = NODES[node];
        let (count, length) = (count.min(total), length as usize);
        let fits =
            |&start: &usize| busy[node][start..start + length].iter().all(|used| used + count <= total);
        let start = ((eligible + delay) as usize..).find(fits).unwrap();
        busy[node][start..start + length].iter_mut().for_each(|used| *used += count);
        Run {
            partition: partition.into(),
            ..run(name, gpu_type, count, [eligible, start as i64, (start + length) as i64])
        }
    };
    jobs.into_iter().map(place).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn sweep_equals_counting_hour_by_hour_and_parts_add_up(
        jobs in prop::collection::vec((0..NODES.len(), 1..5_u64, 0..END, 0..5_i64, 0..8_i64), 0..20),
        outages in prop::collection::vec((0..NODES.len(), any::<bool>(), 0..END, 0..9_i64), 0..8),
        cut in 3..END,
    ) {
        let runs = scheduled(jobs);
        let events: Vec<_> = (outages.into_iter())
            .map(|(node, off, start, length)| {
                event(NODES[node].0, if off { Outage::PoweredDown } else { Outage::Unavailable }, start, start + length)
            })
            .collect();
        for (start, end) in [(2, cut), (cut, END)] {
            let found = utilization(with_events(&inventory(&NODES), events.clone()), &runs, hours(start, end));
            for gpu_type in ["a100", "v100"] {
                prop_assert_eq!(row(&found, gpu_type), counted_hour_by_hour(&runs, &events, gpu_type, start..end));
            }
        }
        let billed = |period| {
            let mut bill = Bill::new(period, by(&[Key::Name(crate::model::Field::Partition)]), None);
            runs.iter().for_each(|run| bill.add(run));
            bill.total().gpu
        };
        prop_assert_eq!(billed(hours(0, cut)) + billed(hours(cut, 999)), runs.iter().map(Run::gpu_seconds).sum::<u64>());
    }
}
