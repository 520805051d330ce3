use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;
use std::time::Duration;

use proptest::prelude::*;

use super::family::{Kind, Switch};
use super::*;
use crate::ledger::Overrides;
use crate::ledger::tests::snapshots;
use crate::ledger::usage::{Moment, WAIT_BUCKETS};
use crate::model::{GpuKind, Subject};
use crate::testing::seeded;

const EVERYTHING: Collectors = Collectors { nodes: true, users: true, jobs: true, max_series: usize::MAX };

fn classic(ledger: Ledger, collectors: Collectors) -> (String, Vec<&'static str>) {
    let mut usage = Usage::default();
    usage.add_devices(&ledger, Duration::from_secs(1));
    let figures = Figures { ledger: Arc::new(ledger), usage: Some(Arc::new(usage)), ..Figures::default() };
    let exposition = render(&Arc::new(figures), collectors);
    (exposition.classic(), exposition.refused)
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn no_series_repeats_or_is_negative_or_holds_a_users_text(snapshot in snapshots()) {
        let (text, _) = classic(Ledger::new(snapshot, &Overrides::default()), EVERYTHING);
        let mut seen = HashSet::new();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').unwrap();
            prop_assert!(series.starts_with("hpc_gpu_") || series.starts_with("process_"), "{line}");
            prop_assert!(seen.insert(series), "{series} is repeated");
            prop_assert!(value.parse::<f64>().unwrap() >= 0.0, "{line}");
            prop_assert!(!series.contains("typed by a user"), "{line}");
        }
    }

    #[test]
    fn family_past_the_limit_is_left_out_whole(snapshot in snapshots()) {
        let (text, refused) = classic(Ledger::new(snapshot, &Overrides::default()), Collectors { max_series: 6, ..EVERYTHING });
        prop_assert!(refused.contains(&"hpc_gpu_node_devices") && !text.contains("hpc_gpu_node_devices"));
        prop_assert!(text.contains("hpc_gpu_exporter_build_info"));
    }
}

#[test]
fn histogram_with_huge_buckets_still_rises_from_one_to_the_next() {
    let mut usage = Usage::default();
    usage.waits.total_mut(("gpu".into(), GpuKind::whole("a100"))).runs.fill(u64::MAX);
    usage.release(Moment { uptime: Duration::ZERO, scrapes: 0 }, Duration::ZERO);
    let figures = Figures { usage: Some(Arc::new(usage)), ..Figures::default() };
    let text = render(&Arc::new(figures), EVERYTHING).classic();
    let buckets = text.lines().filter(|line| line.starts_with("hpc_gpu_job_wait_seconds_bucket"));
    let counts: Vec<u64> = buckets.map(|line| line.rsplit_once(' ').unwrap().1.parse().unwrap()).collect();
    assert!(counts.len() == WAIT_BUCKETS.len() + 1 && counts.is_sorted_by(|a, b| a < b), "{counts:?}");
}

fn reference() -> String {
    let mut page = String::new();
    for (heading, families) in CATALOGUE {
        write!(
            page,
            "\n## {heading}\n\n| Metric | Type | Labels | Reveals | Meaning |\n|---|---|---|---|---|\n"
        )
        .unwrap();
        for family in families {
            let kind = match family.kind {
                Kind::Gauge => "gauge",
                Kind::Counter => "counter",
                Kind::Histogram => "histogram",
            };
            let switch = match family.switch {
                Switch::Always => "",
                Switch::Nodes => " Not with `--no-collector.nodes`.",
                Switch::Users => " Only with `--collector.users`.",
                Switch::Jobs => " Only with `--collector.jobs`.",
            };
            let labels = if family.labels.is_empty() {
                String::new()
            } else {
                format!("`{}`", family.labels.join(", "))
            };
            let reveals =
                Vec::from_iter(BTreeSet::from_iter(family.reveals()).into_iter().map(Subject::word))
                    .join(", ");
            writeln!(page, "| `{}` | {kind} | {labels} | {reveals} | {}{switch} |", family.name, family.help)
                .unwrap();
        }
    }
    page
}

#[test]
fn reference_page_is_current() {
    crate::testing::assert_page_ends_with("metrics.md", &reference());
}
