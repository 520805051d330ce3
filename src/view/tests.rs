use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::ledger::{Ledger, Overrides};
use crate::metrics::Figures;
use crate::model::*;

pub fn noon() -> Timestamp {
    "2026-03-02T12:00:00Z".parse().unwrap()
}

pub fn node(name: &str, partitions: &[&str], gpu_type: &str, total: u64, allocated: u64) -> Node {
    Node {
        name: name.into(),
        partitions: Some(partitions.iter().map(|&name| name.into()).collect()),
        devices: vec![Devices::new(TypeNames::default().kind(gpu_type), total, allocated)],
        cpus_left: Some(16),
        memory_left_mib: Some(64 * 1024),
        ..Node::default()
    }
}

pub fn waiting(partition: &str, gpu_type: Option<&str>, count: u64, reason: Reason) -> Pending {
    let request = Request {
        gpus: vec![GpuRequest { gpu_type: gpu_type.map(Name::from), size: DeviceSize::Any, count }],
        placement: Arc::new(Placement { partitions: vec![partition.into()], ..Placement::default() }),
        ..Request::default()
    };
    Pending {
        plan: None,
        is_put_off: false,
        detail: None,
        user: "u".into(),
        account: "a".into(),
        qos: None,
        reason,
        priority: 0,
        tasks: 1,
        eligible: None,
        request: request.into(),
    }
}

/// One node for each thing that can stand between a job and a GPU.
pub fn cluster() -> Snapshot {
    let shards =
        Shares { gpu_type: "l40s".into(), kind: ShareKind::Shard, total: 8, allocated: Some(3), blocked: 0 };
    let nodes = vec![
        node("a1", &["gpu", "short"], "a100", 4, 1),
        Node { cpus_left: Some(1), memory_left_mib: Some(4096), ..node("a2", &["gpu"], "a100", 4, 2) },
        Node {
            condition: Condition::Unavailable,
            scheduler_state: "IDLE+DRAIN".into(),
            scheduler_reason: "xid 79\n\x1b[2J<b>".into(),
            ..node("a3", &["gpu"], "a100", 4, 0)
        },
        node("h1", &["gpu", "old"], "h100", 8, 0),
        Node { cpus_left: Some(6), ..node("h2", &["lab", "gpu"], "h100", 8, 4) },
        node("m1", &["mig"], "a100_3g.20gb", 2, 1),
        Node { shares: vec![shards], ..node("s1", &["shared"], "l40s", 2, 1) },
    ];
    let partition = |name: &str| Partition { name: name.into(), ..Partition::default() };
    let partitions = vec![
        Partition { memory_per_cpu_mib: Some(4096), ..partition("gpu") },
        Partition { max_job_seconds: Some(3600), ..partition("short") },
        Partition {
            access: Access { other: true, ..Access::default() },
            cpus_per_gpu: Some(4),
            ..partition("lab")
        },
        Partition { down: true, ..partition("old") },
    ];
    let maintenance = Reservation {
        name: "firmware".into(),
        kind: ReservationKind::Maintenance,
        start: Some(noon() + SignedDuration::from_mins(447)),
        end: None,
        active: false,
        is_always_near: false,
        nodes: vec!["h1".into()],
        extent: Extent::WholeNodes,
    };
    let pending = vec![
        waiting("gpu", Some("a100"), 4, Reason::Resources),
        waiting("gpu", Some("a100"), 100, Reason::Held),
        waiting("gpu", None, 16, Reason::Priority),
    ];
    Snapshot {
        inventory: Some(Inventory { nodes, partitions, scheduler_version: None }.into()),
        queue: Some(Queue { pending, ..Queue::default() }.into()),
        reservations: Some(vec![maintenance].into()),
        ..Snapshot::default()
    }
}

pub fn figures(snapshot: Snapshot) -> Figures {
    let ledger = Arc::new(Ledger::new(snapshot, &Overrides::default()));
    Figures { scheduler: "slurm", ledger, published: noon(), ..Figures::default() }
}

pub fn with_nodes(nodes: Vec<Node>) -> Snapshot {
    Snapshot { inventory: Some(Inventory { nodes, ..Inventory::default() }.into()), ..cluster() }
}

/// Each as `node partition,partition`.
fn places(snapshot: Snapshot, filter: &Filter) -> Vec<String> {
    let mut overview = Overview::new(&figures(snapshot)).listed();
    filter.narrow(&mut overview, noon()).unwrap();
    let place = |node: NodeView| format!("{} {}", node.name, node.partitions.unwrap_or_default().join(","));
    overview.nodes.unwrap().into_iter().map(place).collect()
}

fn job(job: Job) -> Filter {
    Filter { job: Some(job), ..Filter::default() }
}

fn page(snapshot: Snapshot) -> String {
    let mut page = Vec::new();
    let options = PageOptions { metrics_path: "/metrics".into(), title: None };
    write_page(&figures(snapshot), &options, &mut page).unwrap();
    String::from_utf8(page).unwrap()
}

#[test]
fn rows_are_the_figures_of_the_metrics() {
    let figures = figures(cluster());
    let partitions = Overview::new(&figures).partitions.unwrap();
    for ((name, kind), states) in &figures.ledger.supply.as_ref().unwrap().by_partition {
        let partition = partitions.iter().find(|partition| partition.name.as_ref() == Some(name)).unwrap();
        let row = partition.types.iter().find(|row| row.availability.item == Item::device(kind)).unwrap();
        assert_eq!(row.availability.states, *states, "{name} {kind:?}");
    }
}

#[test]
fn api_keeps_its_fields_and_reads_back() {
    let figures = figures(with_nodes(vec![node("h1", &["gpu"], "h100", 8, 3)]));
    let json = serde_json::to_string_pretty(&Overview::new(&figures)).unwrap();
    assert_eq!(serde_json::from_str::<Overview>(&json).unwrap(), Overview::new(&figures).listed());
    insta::assert_snapshot!(json);
}

#[test]
fn what_is_not_known_is_null() {
    let without_jobs = Overview::new(&figures(Snapshot { queue: None, ..cluster() })).listed();
    assert!(without_jobs.types.unwrap().iter().all(|row| row.waiting.is_none()));
    let without_nodes = Overview::new(&figures(Snapshot::default())).listed();
    assert_eq!((without_nodes.types, without_nodes.partitions, without_nodes.nodes), (None, None, None));
}

#[test]
fn job_fits_only_through_a_partition_that_is_up_and_whose_defaults_leave_room() {
    // Three GPUs of `lab` come with 12 CPUs, and h2 has 6.
    assert_eq!(
        places(cluster(), &job(Job { gpus: 3, ..Job::default() })),
        ["a1 gpu,short", "h1 gpu", "h2 gpu"]
    );
    let modest = job(Job { gpus: 4, cpus: Some(4), ..Job::default() });
    assert_eq!(places(cluster(), &modest), ["h1 gpu", "h2 gpu,lab"]);
}

#[test]
fn cpus_bring_their_default_memory_with_them() {
    let nodes = vec![Node { memory_left_mib: Some(8192), ..node("n", &["gpu"], "a100", 4, 0) }];
    let partitions = cluster().inventory.unwrap().partitions.clone();
    let snapshot = Snapshot {
        inventory: Some(Inventory { nodes, partitions, ..Inventory::default() }.into()),
        ..cluster()
    };
    let fits = |cpus, memory_mib| {
        places(snapshot.clone(), &job(Job { gpus: 1, cpus: Some(cpus), memory_mib, time: None })).len() == 1
    };
    assert_eq!(
        [fits(2, None), fits(3, None), fits(3, Some(8192)), fits(3, Some(8193))],
        [true, false, true, false]
    );
}

#[test]
fn time_leaves_out_coming_reservations_and_short_partitions() {
    let lasting =
        |minutes: u64| job(Job { gpus: 3, time: Some(Duration::from_secs(minutes * 60)), ..Job::default() });
    assert_eq!(places(cluster(), &lasting(60)), ["a1 gpu,short", "h1 gpu", "h2 gpu"]);
    assert_eq!(places(cluster(), &lasting(447)), ["a1 gpu", "h1 gpu", "h2 gpu"]);
    assert_eq!(places(cluster(), &lasting(448)), ["a1 gpu", "h2 gpu"]);
}

#[test]
fn shards_pass_for_gpus_only_when_they_are_named() {
    let five =
        |gpu_type: &str| Filter { types: vec![gpu_type.into()], ..job(Job { gpus: 5, ..Job::default() }) };
    assert_eq!(places(cluster(), &five("l40s")), [""; 0]);
    assert_eq!(places(cluster(), &five("shard")), ["s1 shared"]);
    assert_eq!(places(cluster(), &five("l40s/shard")), ["s1 shared"]);
}

#[test]
fn type_matches_in_any_case_and_by_mig_profile() {
    for typed in ["A100_3G.20GB", "3g.20gb", "3g"] {
        assert_eq!(places(cluster(), &Filter { types: vec![typed.into()], ..Filter::default() }), ["m1 mig"]);
    }
}

#[test]
fn misspelt_name_lists_the_real_ones() {
    let problem = |filter: Filter| {
        filter.narrow(&mut Overview::new(&figures(cluster())).listed(), noon()).unwrap_err().to_string()
    };
    assert_eq!(
        problem(Filter { types: vec!["a10".into()], ..Filter::default() }),
        r#"there is no GPU type "a10"; choose from a100, a100_3g.20gb, h100, l40s, l40s/shard"#
    );
    assert_eq!(
        problem(Filter { partitions: vec!["gpus".into()], ..Filter::default() }),
        r#"there is no GPU partition "gpus"; choose from gpu, lab, mig, old, shared, short"#
    );
}

#[test]
fn node_that_is_tied_to_no_partition_is_reached_through_any_that_is_up() {
    let mut inventory = Inventory::clone(&cluster().inventory.unwrap());
    inventory.nodes = vec![Node { partitions: None, ..node("n", &[], "a100", 4, 0) }];
    let snapshot = Snapshot { inventory: Some(inventory.into()), ..cluster() };
    let through = |partitions: &[&str]| {
        let partitions = partitions.iter().map(|&name| name.to_owned()).collect();
        places(snapshot.clone(), &Filter { partitions, ..job(Job { gpus: 4, ..Job::default() }) }).len()
    };
    assert_eq!([through(&[]), through(&["gpu"]), through(&["old"])], [1, 1, 0]);
}

#[test]
fn page_has_a_cell_for_each_device_and_keeps_text_as_text() {
    let page = page(cluster());
    let cells = |letter: char| page.matches(&format!("<i class={letter}>{letter}</i>")).count();
    assert_eq!([cells('F'), cells('A'), cells('S'), cells('X')], [19, 13, 4, 12]);
    assert!(page.contains("xid 79") && !page.contains("[2J<b>"));
}

#[test]
fn absurd_count_does_not_bloat_the_page() {
    let page = page(with_nodes(vec![node("n", &["gpu"], "a100", MAX_DEVICES, MAX_DEVICES)]));
    assert!(page.len() < 30_000 && page.contains("+999936"), "{} bytes", page.len());
}

#[test]
fn page_says_when_the_planned_job_starts() {
    let mut planned = node("n", &["gpu"], "a100", 4, 1);
    planned.devices[0].planned = 4;
    let starting_in = |minutes| {
        let plans = vec![Plan {
            job: "1".into(),
            start: noon() + SignedDuration::from_mins(minutes),
            nodes: vec!["n".into()],
        }];
        page(Snapshot {
            queue: Some(Queue { plans, ..Queue::default() }.into()),
            ..with_nodes(vec![planned.clone()])
        })
    };
    let start = Clock(noon().to_zoned_datetime(crate::source::Backend::local_zone()))
        .briefly(noon() + SignedDuration::from_mins(90));
    assert!(starting_in(90).contains(&format!("Planned for a job from {start}<")));
    assert!(starting_in(-5).contains("Planned for a waiting job<"));
}

#[test]
fn stranded_shards_and_slices_are_not_blamed_on_cpus() {
    let shards =
        Shares { gpu_type: "a100".into(), kind: ShareKind::Shard, total: 8, allocated: Some(0), blocked: 4 };
    let uncut = UncutSlices { gpu_type: "a100".into(), slices: 3, cut_on_demand: false };
    let nodes = vec![Node { shares: vec![shards], uncut: vec![uncut], ..node("n", &["gpu"], "a100", 2, 1) }];
    let note =
        "Stranded: some slices are in no MIG instance; a job has a whole GPU, so that GPU is not shared<";
    assert!(page(with_nodes(nodes)).contains(note));
}

#[test]
fn weekday_is_enough_only_within_a_week() {
    let clock = Clock(noon().to_zoned_datetime(TimeZone::UTC));
    let told = [-30, -2, 0, 2, 30].map(|days| clock.briefly(noon() + SignedDuration::from_hours(24 * days)));
    assert_eq!(
        told,
        ["2026-01-31 12:00", "Sat 28 Feb 12:00", "12:00", "Wed 4 Mar 12:00", "2026-04-01 12:00"]
    );
}

#[test]
fn maintenance_of_all_nodes_is_told_once() {
    let told = |names: &[&str]| {
        let page = page(with_nodes(names.iter().map(|name| node(name, &["gpu"], "h100", 8, 3)).collect()));
        (page.contains("Maintenance of all nodes starts"), page.matches("ree until").count())
    };
    assert_eq!([told(&["h1"]), told(&["h1", "h2"])], [(true, 0), (false, 3)]);
}
