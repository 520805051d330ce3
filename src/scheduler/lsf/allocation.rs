//! What a job holds, in the terms that `bjobs` and `lsb.acct` share.

use std::sync::Arc;

use super::request::{GpuRequirement, Unknown};
use crate::model::{Affects, Detail, Device, Doubt, GpuCount, GpuKind, Holding, Name, NodeCount, Run};

/// Gathers a host list, whose entries are `hostA` for one slot or `16*hostA` for several.
#[derive(Debug, Default)]
pub struct Slots {
    hosts: Vec<Name>,
    count: u64,
}

impl Slots {
    pub fn add(&mut self, entry: &str) {
        let counted = entry.split_once('*').and_then(|(count, host)| Some((count.parse().ok()?, host)));
        let (count, host) = counted.unwrap_or((1, entry));
        self.count = self.count.saturating_add(count);
        if self.hosts.last().is_none_or(|last| last != host) {
            self.hosts.push(host.into());
        }
    }

    pub fn put_in(mut self, run: &mut Run) {
        if self.hosts.is_empty() {
            return;
        }
        self.hosts.sort_unstable();
        self.hosts.dedup();
        run.node_count = NodeCount::Exact(self.hosts.len() as u64);
        run.cpus = Some(self.count);
        run.hosts = self.hosts;
    }
}

pub fn by_kind(devices: &[Device]) -> Vec<GpuCount> {
    let kind = |device: &Device| GpuKind {
        gpu_type: device.model.clone().unwrap_or(Name::const_new(GpuKind::UNKNOWN)),
        mig: device.mig_profile.clone(),
    };
    count_kinds(devices.iter().map(kind).collect())
}

fn count_kinds(mut kinds: Vec<GpuKind>) -> Vec<GpuCount> {
    kinds.sort_unstable();
    let mut counts = Vec::with_capacity(1);
    let same_kinds = kinds.chunk_by(PartialEq::eq);
    counts.extend(same_kinds.map(|same| GpuCount { kind: same[0].clone(), count: same.len() as u64 }));
    counts
}

pub fn hold_devices(run: &mut Run, devices: Vec<Device>) {
    run.gpus = by_kind(&devices);
    run.detail = Detail::Devices(Some(devices));
}

/// Gives the run the GPUs that it asked for. The model stays unknown, as a request names it only loosely, as typed.
pub fn hold_requested(run: &mut Run, request: Option<GpuRequirement>) {
    run.detail = Detail::Devices(request.is_none().then(Vec::new));
    run.doubts.extend(request.as_ref().filter(|_| run.start.is_some()).map(|request| doubt(request.unknown)));
    run.gpus = Vec::from_iter(request.filter(|request| request.count > 0).map(|request| GpuCount {
        kind: GpuKind { gpu_type: GpuKind::UNKNOWN.into(), mig: request.mig },
        count: request.count,
    }));
}

/// What to say of a request that stands in for a record of GPUs.
fn doubt(unknown: Option<Unknown>) -> Arc<Doubt> {
    let (detail, cause, remedy) = match unknown {
        None => {
            let effect = "LSF did not record the GPUs of some jobs, so they count by their requests.";
            let remedy = "LSF records the GPUs of jobs that are submitted with `bsub -gpu`.";
            return Doubt::of_records(Affects::Nothing, "request", effect, remedy);
        }
        Some(Unknown::Method) => (
            "per_task",
            "may be for each host or for each task",
            "Set --lsf.gpus-per-host or --lsf.gpus-per-task, as ReservationUsage in lsb.resources or else \
            RESOURCE_RESERVE_PER_TASK in lsb.params says.",
        ),
        Some(Unknown::SharedUnits) => (
            "ngpus_shared",
            "are in units of ngpus_shared, which each site defines",
            "Set --lsf.shared-per-gpu to the units that `lsload -I ngpus_shared` shows for one idle GPU.",
        ),
        Some(Unknown::Placement) => (
            "alternatives",
            "have alternatives or parts that leave their GPUs open",
            "`jobs` lists them with no gpu_seconds; look them up with `bhist -l`.",
        ),
    };
    let effect = format!(
        "LSF did not record the GPUs of some jobs, and their requests {cause}. They count for the least that they can have had."
    );
    Doubt::of_records(Affects::GpuTime, detail, &effect, remedy)
}

/// The run's GPUs on each host. MIG instances get no indices, as LSF gives only their card's. A run with no recorded
/// devices gets its requested count, but only if it has one host.
pub fn holdings(run: &Run) -> Vec<Holding> {
    let on_host = |devices: &[Device]| Holding {
        node: devices[0].host.clone(),
        count: devices.len() as u64,
        indices: devices
            .iter()
            .map(|device| device.mig_profile.is_none().then_some(device.gpu_index))
            .collect(),
        in_part: false,
    };
    match (&run.detail, &run.hosts[..], &run.gpus[..]) {
        (Detail::Devices(Some(devices)), ..) => {
            let mut holdings: Vec<_> = devices.chunk_by(|a, b| a.host == b.host).map(on_host).collect();
            let without = run
                .hosts
                .iter()
                .filter(|host| devices.binary_search_by(|device| device.host.cmp(host)).is_err());
            holdings.extend(without.map(|host| Holding {
                node: host.clone(),
                indices: Some(Vec::new()),
                ..Holding::default()
            }));
            holdings
        }
        (_, [host], [gpus]) => vec![Holding { node: host.clone(), count: gpus.count, ..Holding::default() }],
        _ => Vec::new(),
    }
}
