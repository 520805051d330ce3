use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::ledger::usage::{Moment, Usage};
use crate::ledger::{InventoryLookup, Ledger, Overrides};
use crate::model::*;

fn node(name: &str, devices: &[(&str, u64)]) -> Node {
    let devices =
        devices.iter().map(|&(name, total)| Devices::new(TypeNames::default().kind(name), total, 0));
    Node { name: name.into(), devices: devices.collect(), ..Node::default() }
}

fn job(gpu_type: Option<&str>, count: u64, placement: Placement) -> Pending {
    let gpus = vec![GpuRequest { gpu_type: gpu_type.map(Into::into), size: DeviceSize::Any, count }];
    let request = Arc::new(Request { gpus, placement: placement.into(), ..Request::default() });
    Pending {
        user: "u".into(),
        account: "a".into(),
        qos: None,
        reason: Reason::Priority,
        priority: 0,
        tasks: 1,
        eligible: None,
        request,
        plan: None,
        is_put_off: false,
        detail: None,
    }
}

fn ledger(nodes: Vec<Node>, pending: Vec<Pending>) -> Ledger {
    let snapshot = Snapshot {
        inventory: Some(Arc::new(Inventory { nodes, ..Inventory::default() })),
        queue: Some(Arc::new(Queue { pending, ..Queue::default() })),
        reservations: Some(Arc::default()),
        ..Snapshot::default()
    };
    Ledger::new(snapshot, &Overrides::default())
}

fn wanted(ledger: &Ledger, state: State) -> Vec<(&str, u64)> {
    let wanted = &ledger.demand.as_ref().unwrap().idle_wanted;
    wanted.iter().map(|(kind, counts)| (kind.gpu_type.as_str(), counts[state])).collect()
}

#[test]
fn narrowest_request_is_matched_first() {
    let nodes = vec![node("a", &[("a100", 2)]), node("h", &[("h100", 2)])];
    let ledger =
        ledger(nodes, vec![job(None, 2, Placement::default()), job(Some("A100"), 2, Placement::default())]);
    assert_eq!(wanted(&ledger, State::Free), [("a100", 2), ("h100", 2)]);
}

#[test]
fn job_that_gathers_planned_devices_wants_no_free_ones() {
    let mut nodes = vec![node("a", &[("a100", 4)]), node("b", &[("a100", 4)])];
    nodes[1].devices[0].planned = 4;
    let ledger = ledger(nodes, vec![job(None, 4, Placement::default())]);
    assert_eq!(
        (wanted(&ledger, State::Planned), wanted(&ledger, State::Free)),
        (vec![("a100", 4)], vec![("a100", 0)])
    );
}

#[test]
fn features_and_excluded_nodes_narrow_the_type_and_the_match() {
    let mut nodes = vec![node("a", &[("a100", 4)]), node("h1", &[("h100", 4)]), node("h2", &[("h100", 1)])];
    nodes[1..].iter_mut().for_each(|node| node.features = ["new".into()].into());
    let placement = Placement {
        features: Some(Features::Has("new".into())),
        excluded_nodes: vec!["h1".into()],
        ..Placement::default()
    };
    let ledger = ledger(nodes, vec![job(None, 3, placement)]);
    assert_eq!(ledger.demand.as_ref().unwrap().devices[&(GpuKind::whole("h100"), Reason::Priority)], 3);
    assert_eq!(wanted(&ledger, State::Free), [("a100", 0), ("h100", 1)]);
}

#[test]
fn unrecorded_type_is_settled_only_where_the_nodes_leave_no_choice() {
    let nodes = vec![
        node("one", &[("a100", 4)]),
        node("two", &[("a100", 2), ("v100", 2)]),
        node("mig", &[("1g.5gb", 2), ("a100", 1)]),
    ];
    let inventory = Inventory { nodes, ..Inventory::default() };
    let settled = |host: &str, count| {
        let gpus = vec![GpuCount { kind: GpuKind::unrecorded(), count }];
        let run = Run { hosts: vec![host.into()], node_count: NodeCount::Exact(1), gpus, ..Run::default() };
        let held = InventoryLookup::new(&inventory).settle(&run);
        held.iter()
            .map(|gpus| format!("{}/{}:{}", gpus.kind.gpu_type, gpus.kind.mig_profile(), gpus.count))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(settled("one", 3), "a100/:3");
    assert_eq!(settled("two", 4), "a100/:2 v100/:2");
    assert_eq!(settled("two", 1), "unknown/:1");
    assert_eq!(settled("mig", 1), "unknown/unknown:1");
    assert_eq!(settled("retired", 1), "unknown/unknown:1");
}

fn finished(waited: i64) -> Run {
    Run {
        eligible: Some(Timestamp::UNIX_EPOCH),
        start: Timestamp::from_second(waited).ok(),
        seconds: 10,
        gpus: vec![GpuCount { kind: GpuKind::whole("a100"), count: 2 }],
        ..Run::default()
    }
}

#[test]
fn new_counter_stands_at_zero_until_it_has_been_held_and_scraped() {
    let at = |seconds, scrapes| Moment { uptime: Duration::from_secs(seconds), scrapes };
    let shown_at = |moment| {
        let mut usage = Usage::default();
        usage.add_run(&finished(0), false);
        usage.mark_shown(&usage.clone(), at(100, 5));
        usage.release(moment, Duration::from_secs(60));
        usage.account_seconds.shown().map(|(_, total)| total.copied()).collect::<Vec<_>>()
    };
    assert_eq!(shown_at(at(159, 9)), [None]);
    assert_eq!(shown_at(at(300, 5)), [None]);
    assert_eq!(shown_at(at(160, 6)), [Some(20)]);
    assert_eq!(shown_at(at(700, 5)), [Some(20)]);
}

#[test]
fn wait_on_a_bound_falls_in_that_bucket() {
    let mut usage = Usage::default();
    [0, 5, 6, 604_800, 604_801].into_iter().for_each(|waited| usage.add_run(&finished(waited), false));
    usage.add_run(&Run { continuation: true, ..finished(9) }, false);
    let waits = usage.waits.total_mut((Name::default(), GpuKind::whole("a100")));
    assert_eq!((waits.runs, waits.seconds), ([2, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1], 1_209_612));
}
