use super::sheet::Sheet;
use super::*;
use crate::history::CapacityBasis;
use crate::ledger::period::tests::{by, event, gpus, hours, inventory, run, utilization, with_events};
use crate::ledger::period::{Bill, Capacity};
use crate::model::Run;
use crate::model::{Outage, ShareCount, ShareKind};

fn runs() -> Vec<Run> {
    let of = |account: &str, run: Run| Run { account: account.into(), billing: Some(2), ..run };
    let shards = vec![ShareCount { kind: ShareKind::Shard, count: 3 }];
    vec![
        of("physics", run("a1", "a100", 4, [0, 0, 400])),
        of("chem", run("a2", "a100", 3, [100, 200, 900])),
        of("chem", run("m1", "nvidia_a100_3g.20gb", 1, [0, 0, 10])),
        of("=cmd()\n", Run { gpus: Vec::new(), shares: shards, ..run("a1", "", 0, [500, 500, 502]) }),
    ]
}

fn states(capacity: Capacity, basis: CapacityBasis) -> Sheet {
    let period = hours(0, 720);
    let whole = utilization(capacity, &runs(), period.clone());
    sheets::states(&(whole.clone(), vec![(period.start, whole)]), &basis, &period, &by(&[]))
}

fn states_from_events() -> Sheet {
    let nodes = inventory(&[
        ("a1", "gpu", "a100", 4),
        ("a2", "gpu", "a100", 4),
        ("m1", "mig", "nvidia_a100_3g.20gb", 2),
    ]);
    let events = vec![event("a1", Outage::Unavailable, 400, 424), event("m1", Outage::PoweredDown, 20, 720)];
    states(with_events(&nodes, events), CapacityBasis::Events { has_memberships: true, gaps: Vec::new() })
}

fn bill() -> Sheet {
    let mut bill =
        Bill::new(hours(0, 720), by(&[Key::Name(Field::Account), Key::GpuType, Key::MigProfile]), None);
    runs().iter().for_each(|run| bill.add(run));
    bill.finish();
    sheets::bill(bill, &hours(0, 720))
}

fn tables(sheet: &Sheet) -> String {
    let text = written(sheet, Format::Table);
    assert!(text.lines().all(|line| line.chars().count() <= 80), "too wide:\n{text}");
    text
}

fn written(sheet: &Sheet, format: Format) -> String {
    let mut bytes = Vec::new();
    sheet.write(&mut bytes, format, 80).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn state_tables() {
    insta::assert_snapshot!(tables(&states_from_events()));
}

#[test]
fn state_tables_with_part_of_the_capacity() {
    let declared = Capacity::constant(None, &gpus("a100", 64));
    insta::assert_snapshot!(tables(&states(declared, CapacityBasis::Declared { with_inventory: false })));
}

#[test]
fn bill_table() {
    insta::assert_snapshot!(tables(&bill()));
}

#[test]
fn csv_and_json_keep_their_fields() {
    let both = |sheet: Sheet| {
        format!("{}\n{}\n", written(&sheet, Format::Csv), serde_json::to_string(&sheet).unwrap())
    };
    insta::assert_snapshot!([states_from_events(), bill()].map(both).join("\n"));
}

#[test]
fn capacity_is_a_type_and_a_sane_count() {
    let read =
        |text| by_type::count(text).map(|declared| format!("{} {}", declared.gpu_type, declared.amount)).ok();
    assert_eq!(
        ["a100=64", " a100 : 8", "12"].map(read),
        ["a100 64", "a100 8", "any 12"].map(|text| Some(text.into()))
    );
    assert_eq!(["a100", "a100=-1", "=4", "a100=99999999"].map(read), [None, None, None, None]);
}
