//! The samples that `backfill` writes for one moment of the past.

use std::borrow::Cow;
use std::sync::Arc;

use super::family::{Kind, Value};
use super::owners::ACCOUNT_LABELS;
use super::sample::{Format, histogram_series, push_label, start_series};
use super::{Figures, counters};
use crate::ledger::period::{AllocationLabel, Point, Times};
use crate::model::Name;

/// Without this header, Prometheus 3 would not treat `le` as it does in a scrape.
pub const HISTORY_HEADER: &str = "# TYPE hpc_gpu_job_wait_seconds histogram\n";

/// The labels of the history's own series, which `--label` cannot set.
pub const HISTORY_LABELS: [&str; 11] = [
    "account",
    "capacity_basis",
    "gpu_type",
    "le",
    "mig_profile",
    "origin",
    "outcome",
    "partition",
    "qos",
    "state",
    "user",
];

pub struct HistorySample<'a> {
    /// The name with its labels.
    pub series: &'a str,
    pub value: u64,
    pub is_counter: bool,
}

pub struct HistorySeries {
    /// The labels that every series ends with, and the closing brace.
    ending: String,
    capacity_basis: &'static str,
    /// The values of `ACCOUNT_LABELS` for each account.
    accounts: Vec<[Name; 3]>,
}

impl HistorySeries {
    pub fn new(
        labels: &[(String, String)],
        capacity_basis: &'static str,
        mut accounts: Vec<[Name; 3]>,
    ) -> Self {
        // A site may have given its exporter a `department` label of its own.
        if labels.iter().any(|(name, _)| ACCOUNT_LABELS.contains(&name.as_str())) {
            accounts.clear();
        }
        let mut ending = String::new();
        // Prometheus adds these labels itself in a scrape, so control characters are not escaped here.
        labels.iter().for_each(|(name, value)| push_label(&mut ending, name, value, Cow::from));
        Self { ending: ending + "origin=\"accounting\"}", capacity_basis, accounts }
    }

    /// `partitions` has the whole GPUs of each partition at that point.
    pub fn samples(
        &self,
        point: &Point,
        partitions: &[(Name, Times)],
        take: &mut dyn FnMut(HistorySample<'_>),
    ) {
        let mut series = String::new();
        let mut emit =
            |name: [&str; 2], labels: &[&str], values: &[&str], bound: Option<&str>, value, kind| {
                series.clear();
                start_series(&mut series, name, labels, values, bound);
                series.push_str(&self.ending);
                take(HistorySample { series: &series, value, is_counter: kind != Kind::Gauge });
            };

        let figures = Figures { usage: Some(Arc::clone(&point.usage)), ..Figures::default() };
        for family in counters::FAMILIES {
            (family.samples)(&figures, &mut |values, value| {
                let mut part = |suffix: &str, bound: Option<&str>, value| {
                    emit([family.name, suffix], family.labels, values, bound, value, family.kind)
                };
                match value {
                    Value::Whole(count) => part("", None, count),
                    // Real values count time that the exporter watched, which accounting does not have.
                    Value::Real(_) => {}
                    // OpenMetrics is what Prometheus asks the exporter for.
                    Value::Waits(waits) => histogram_series(waits, Format::OpenMetrics, part),
                }
            });
        }

        let mut plain = |name, labels: &[&str], values: &[&str], value, kind| {
            if point.has_gauges || kind != Kind::Gauge {
                emit([name, ""], labels, values, None, value, kind);
            }
        };
        for ((kind, state), &(seconds, devices)) in &point.states {
            let Some(devices) = devices else { continue };
            let (labels, values) =
                (["gpu_type", "mig_profile", "state"], [&kind.gpu_type, kind.mig_profile(), state]);
            plain("hpc_gpu_history_device_seconds_total", &labels, &values, seconds, Kind::Counter);
            plain("hpc_gpu_history_devices", &labels, &values, devices, Kind::Gauge);
        }
        for (partition, gpus) in partitions {
            // The partitions' idle GPUs are not matched with waiting jobs.
            for (state, count) in gpus.states().into_iter().filter(|(state, _)| *state != "idle_wanted") {
                let Some(count) = count else { continue };
                let (labels, values) = (["partition", "state"], [partition.as_str(), state]);
                plain("hpc_gpu_history_partition_gpus", &labels, &values, count, Kind::Gauge);
            }
        }
        for ((label, name, kind), devices) in point.allocated.values() {
            let (family, label) = match label {
                AllocationLabel::Account => ("hpc_gpu_account_allocated_devices", "account"),
                AllocationLabel::User => ("hpc_gpu_user_allocated_devices", "user"),
                AllocationLabel::Qos => ("hpc_gpu_qos_allocated_devices", "qos"),
            };
            let values = [name, &kind.gpu_type, kind.mig_profile()];
            plain(family, &[label, "gpu_type", "mig_profile"], &values, *devices, Kind::Gauge);
        }
        for names in &self.accounts {
            plain(
                "hpc_gpu_account_info",
                ACCOUNT_LABELS,
                &names.each_ref().map(Name::as_str),
                1,
                Kind::Gauge,
            );
        }
        plain("hpc_gpu_history_info", &["capacity_basis"], &[self.capacity_basis], 1, Kind::Gauge);
    }
}
