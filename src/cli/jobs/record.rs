//! The fields of a run that `jobs` prints. Their names are a public interface.

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{Activity, Detail, Device, GpuCount, Name, NodeCount, Outcome, Run, ShareCount};

#[derive(Serialize)]
pub struct Record<'a> {
    pub job_id: &'a str,
    pub task: Option<u64>,
    pub user: &'a str,
    pub account: Option<&'a str>,
    pub partition: &'a str,
    pub qos: Option<&'a str>,
    pub reservation: Option<&'a str>,
    pub outcome: Option<Outcome>,
    pub submit: Option<Timestamp>,
    pub eligible: Option<Timestamp>,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub seconds: u64,
    pub nodes: Option<u64>,
    pub nodes_basis: &'static str,
    pub billing: Option<u64>,
    pub shares: &'a [ShareCount],
    pub gpus: &'a [GpuCount],
    pub gpu_seconds: Option<u64>,
    pub mig_slice_seconds: Option<u64>,
    /// The outer `None` leaves a field out for a scheduler that has no such thing; the inner is `null`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub devices: Option<Option<&'a [Device]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slots: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub granted_pe: Option<Option<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<&'a str>,
    pub hosts: &'a [Name],
}

impl<'a> From<&'a Run> for Record<'a> {
    fn from(run: &'a Run) -> Self {
        let (nodes, nodes_basis) = match run.node_count {
            NodeCount::Exact(nodes) => (Some(nodes), "exact"),
            NodeCount::AtLeast(nodes) => (Some(nodes), "at_least"),
            NodeCount::Unknown => (None, "unknown"),
        };
        let (devices, slots, granted_pe) = match &run.detail {
            Detail::None => (None, None, None),
            Detail::Devices(devices) => (Some(devices.as_deref()), None, None),
            Detail::Slots { slots, parallel_environment } => {
                (None, Some(*slots), Some(parallel_environment.as_deref()))
            }
        };
        let is_known = (run.seconds == 0 || !run.has_unknown_sizes()) && !run.has_doubtful_time();
        Self {
            job_id: &run.job_id,
            task: run.task,
            user: &run.user,
            account: Some(run.account.as_str()).filter(|account| !account.is_empty()),
            partition: &run.partition,
            qos: run.qos.as_deref(),
            reservation: run.reservation.as_deref(),
            outcome: run.outcome,
            submit: run.submit,
            eligible: run.eligible,
            start: run.start,
            end: run.end,
            seconds: run.seconds,
            nodes,
            nodes_basis,
            billing: run.billing,
            shares: &run.shares,
            gpus: &run.gpus,
            gpu_seconds: is_known.then(|| run.gpu_seconds()),
            mig_slice_seconds: is_known.then(|| run.mig_slice_seconds()),
            devices,
            slots,
            granted_pe,
            cluster: run.cluster.as_deref(),
            hosts: &run.hosts,
        }
    }
}

/// The fields that `--activity` adds. They are `null` for a run without GPUs.
#[derive(Serialize)]
pub struct ActivityRecord {
    pub activity: Option<Activity>,
    pub peak_gpu_memory_mib: Option<u64>,
}

impl From<&Run> for ActivityRecord {
    fn from(run: &Run) -> Self {
        Self {
            activity: run.uses_gpus().then(|| run.activity()),
            peak_gpu_memory_mib: run.peak_gpu_memory_mib(),
        }
    }
}

/// A run with the fields that `--running` or `--activity` adds.
#[derive(Serialize)]
pub struct LongRecord<'a> {
    #[serde(flatten)]
    pub record: Record<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspended: Option<bool>,
    #[serde(flatten)]
    pub activity: Option<ActivityRecord>,
}
