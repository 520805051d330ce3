//! A Slurm node: its devices, the shares on them, and the room that is left.

use jiff::Timestamp;
use serde::Deserialize;

use super::config::SlurmConfig;
use super::node_state::NodeState;
use super::syntax::gres::{self, Gres, Resource};
use super::syntax::tres::Tres;
use super::syntax::{self, given};
use crate::model::{
    Devices, GpuKind, MAX_DEVICES, Name, Node, ShareKind, Shares, Sockets, Stranded, Touches, TypeNames,
    Unmodelled,
};
use crate::scheduler::BadRecord;

#[derive(Debug, Default)]
pub struct NodeRow<'a> {
    pub name: &'a str,
    pub host: Option<Name>,
    /// Such as `MIXED+DRAIN`.
    pub state: &'a str,
    pub reason: &'a str,
    pub reason_time: Option<Timestamp>,
    /// This field and `features` are separated by commas.
    pub partitions: &'a str,
    pub features: &'a str,
    pub gres: &'a str,
    pub gres_used: Option<&'a str>,
    pub configured_tres: &'a str,
    pub allocated_tres: &'a str,
    pub cpus: u64,
    /// The CPUs without the specialised ones.
    pub effective_cpus: u64,
    pub allocated_cpus: u64,
    pub sockets: u64,
    pub cores: u64,
    /// `RestrictedCoresPerGPU`.
    pub cores_per_gpu: u64,
    pub tmp_disk_mib: u64,
    pub unmodelled: Vec<Unmodelled>,
    pub memory_mib: u64,
    pub specialised_memory_mib: u64,
    pub allocated_memory_mib: u64,
    /// The user that holds the node exclusively, as in `alice(1001)`.
    pub owner: &'a str,
    pub has_mcs_label: bool,
}

impl NodeRow<'_> {
    /// `None` for a node that is no part of the GPU inventory.
    pub fn to_node(&self, config: &SlurmConfig, names: &TypeNames) -> Result<Option<Node>, BadRecord> {
        let state = NodeState::new(self.state);
        let listed: Vec<_> = gres::parse(self.gres).collect();
        let gpus = || listed.iter().filter(|gres| gres.resource == Resource::Gpu);
        if !(gpus().next().is_some() || gres::lists_gpus(self.configured_tres)) || state.has("FUTURE") {
            return Ok(None);
        }
        if gpus().any(|gres| gres.count > MAX_DEVICES) {
            return Err(BadRecord::field("a likely number of GPUs", self.gres));
        }
        let (configured, allocated) = (Tres::parse(self.configured_tres)?, Tres::parse(self.allocated_tres)?);
        let mut devices = Vec::with_capacity(1);
        for gres in gpus() {
            of_type(&mut devices, gres.type_name, names).total += gres.count;
        }
        if state.has("INVALID_REG") {
            add_missing(&mut devices, &configured, names);
        }
        devices.retain(|devices| devices.total > 0);
        if devices.is_empty() {
            return Ok(None);
        }

        let is_busy = self.allocated_cpus > 0 || self.allocated_memory_mib > 0;
        if self.gres_used.is_none() && configured.gpus.is_none() && is_busy {
            return Err(BadRecord::new("neither GresUsed nor AllocTRES says which GPUs are in use"));
        }
        let used: Vec<_> = gres::parse(self.gres_used.unwrap_or_default()).collect();
        mark_allocated(&mut devices, &used, &allocated);
        let shares = shares(&mut devices, &listed, &used, &allocated);
        if state.has("PLANNED") {
            devices.iter_mut().for_each(|devices| devices.planned = devices.total);
        }

        // Older REST servers show that memory is allocated only by its use, so not while the cluster is idle.
        let allocates_memory = config.allocates_memory || self.allocated_memory_mib > 0;
        let memory_mib =
            allocates_memory.then(|| self.memory_mib.saturating_sub(self.specialised_memory_mib));
        let threads = self.cpus.checked_div(self.cores).unwrap_or(1);
        let with_gpus = gpus().filter_map(Gres::sockets).min().filter(|_| self.sockets > 1).unwrap_or(0);
        // Under a tree, Slurm sets the flag and yet starts jobs on the node.
        let is_blocked = state.has("BLOCKED") && config.setting("TopologyPlugin") != Some("topology/tree");
        let mut unmodelled = self.unmodelled.clone();
        if with_gpus > 0 {
            unmodelled.push(Unmodelled::new("GPUs bound to sockets", Touches::Binding { enforced: false }));
        }
        if self.cores_per_gpu > 0 {
            let kept = Touches::CpusKeptPerGpu(self.cores_per_gpu.saturating_mul(threads));
            unmodelled.push(Unmodelled::new("RestrictedCoresPerGPU", kept));
        }
        Ok(Some(Node {
            partly_closed: None,
            name: self.name.into(),
            host: self.host.clone(),
            condition: state.condition(),
            scheduler_state: self.state.into(),
            scheduler_reason: given(self.reason).unwrap_or_default().into(),
            reason_time: self.reason_time,
            partitions: Some(syntax::names(self.partitions)),
            down_in: Vec::new(),
            features: syntax::names(self.features).into(),
            devices,
            uncut: Vec::new(),
            shares,
            cpus_left: Some(self.effective_cpus.saturating_sub(self.allocated_cpus)),
            memory_left_mib: memory_mib.map(|total| total.saturating_sub(self.allocated_memory_mib)),
            cpus: Some(self.effective_cpus),
            memory_mib,
            // With `CR_CPU`, a job has a whole core but memory only for the threads that it asked for.
            memory_by_thread: config.selects("CR_CPU"),
            cpu_step: threads,
            sockets: Sockets {
                count: self.sockets,
                cpus: self.cpus.checked_div(self.sockets).unwrap_or(0),
                with_gpus,
            },
            tmp_disk_mib: self.tmp_disk_mib,
            unmodelled,
            owner: given(self.owner).and_then(|owner| owner.split('(').next()).map(Into::into),
            closed: (given(self.owner).is_some() || self.has_mcs_label || is_blocked)
                .then_some(Stranded::Exclusive),
            flagged_reserved: state.has("RESERVED"),
            flagged_maintenance: state.has("MAINTENANCE"),
        }))
    }
}

/// The machine of a node. Under Slinky, `NodeHostName` is a pod, and the node's comment says where that runs:
/// `{"namespace":"slurm","podName":"slurm-worker-slinky-0","node":"worker-17"}`. Other text may follow it.
pub fn host(host_name: &str, comment: &str) -> Option<Name> {
    #[derive(Deserialize)]
    struct Pod {
        #[serde(rename = "podName")]
        _name: Name,
        #[serde(default)]
        node: Name,
    }
    let is_object = comment.starts_with('{');
    let pod =
        is_object.then(|| Pod::deserialize(&mut serde_json::Deserializer::from_str(comment)).ok()).flatten();
    given(pod.as_ref().map_or(host_name, |pod| &pod.node)).map(Into::into)
}

/// The node's shards and MPS. Also marks the devices with shares in use as allocated, which Slurm does not.
fn shares(
    devices: &mut [Devices],
    listed: &[Gres<'_>],
    used: &[Gres<'_>],
    allocated: &Tres<'_>,
) -> Vec<Shares> {
    let held_whole: Vec<u64> = devices.iter().map(|devices| devices.allocated).collect();
    let mut pools = Vec::<(ShareKind, usize, u64)>::new();
    for gres in listed.iter().filter(|gres| gres.count > 0) {
        let Resource::Share(kind) = gres.resource else { continue };
        let index = position(devices, gres.type_name).unwrap_or(0);
        match pools.iter_mut().find(|pool| (pool.0, pool.1) == (kind, index)) {
            Some((.., total)) => *total = total.saturating_add(gres.count),
            None => pools.push((kind, index, gres.count)),
        }
    }
    let mut shares = Vec::new();
    for &(kind, index, total) in &pools {
        let units_a_device = (total / devices[index].total).max(1);
        let only_pool = pools.iter().filter(|pool| pool.0 == kind).count() == 1;
        let (mut beneath, mut units) = (0_u64, Some(0_u64));
        for gres in used.iter().filter(|gres| gres.resource == Resource::Share(kind) && gres.count > 0) {
            if position(devices, gres.type_name).unwrap_or(0) != index {
                continue;
            }
            // 22.05 prints `shard:l40s:1(IDX:0)`, which counts devices. Only AllocTRES has the units.
            let (more_devices, more_units) = match gres.indexed_devices() {
                Some(count) => (count, allocated.of(gres.resource).filter(|_| only_pool)),
                None => (
                    gres.devices_with_units().unwrap_or(gres.count.div_ceil(units_a_device)),
                    Some(gres.count),
                ),
            };
            beneath = beneath.saturating_add(more_devices);
            units = units.zip(more_units).map(|(units, more)| units.saturating_add(more));
        }
        let devices = &mut devices[index];
        devices.allocated += beneath.min(devices.total.saturating_sub(devices.allocated));
        shares.push(Shares {
            gpu_type: devices.kind.gpu_type.clone(),
            kind,
            total,
            allocated: units,
            blocked: held_whole[index].saturating_mul(units_a_device),
        });
    }
    shares
}

fn position(devices: &[Devices], type_name: &str) -> Option<usize> {
    let wanted = if type_name.is_empty() { GpuKind::UNTYPED } else { type_name };
    devices.iter().position(|devices| devices.kind.gpu_type.eq_ignore_ascii_case(wanted))
}

fn of_type<'a>(devices: &'a mut Vec<Devices>, type_name: &str, names: &TypeNames) -> &'a mut Devices {
    let index = position(devices, type_name).unwrap_or_else(|| {
        devices.push(Devices::new(names.kind(type_name), 0, 0));
        devices.len() - 1
    });
    &mut devices[index]
}

fn sum(devices: &[Devices], count: impl Fn(&Devices) -> u64) -> u64 {
    devices.iter().map(count).fold(0, u64::saturating_add)
}

/// Adds the configured GPUs that the node did not find, as faulty. Its `Gres` has only those that it found.
fn add_missing(devices: &mut Vec<Devices>, configured: &Tres<'_>, names: &TypeNames) {
    let add = |devices: &mut Devices, missing: u64| {
        devices.faulty += missing.min(MAX_DEVICES);
        devices.total += missing.min(MAX_DEVICES);
    };
    for &(type_name, count) in &configured.typed_gpus {
        let devices = of_type(devices, type_name, names);
        add(devices, count.saturating_sub(devices.total));
    }
    let missing = configured.gpus.unwrap_or(0).saturating_sub(sum(devices, |devices| devices.total));
    match &mut devices[..] {
        [only] => add(only, missing),
        _ => add(of_type(devices, GpuKind::UNKNOWN, names), missing),
    }
}

fn mark_allocated(devices: &mut [Devices], used: &[Gres<'_>], allocated: &Tres<'_>) {
    let mut total = 0_u64;
    for gres in used.iter().filter(|gres| gres.resource == Resource::Gpu) {
        total = total.saturating_add(gres.count);
        if let Some(index) = position(devices, gres.type_name) {
            devices[index].allocated = devices[index].allocated.saturating_add(gres.count);
        }
    }
    // A node that has not registered, such as one that is booting, leaves jobs out of GresUsed.
    for devices in devices.iter_mut() {
        devices.allocated =
            devices.allocated.max(allocated.gpus_of_type(&devices.kind.gpu_type).unwrap_or(0));
    }
    let mut unplaced =
        total.max(allocated.gpus.unwrap_or(0)).saturating_sub(sum(devices, |devices| devices.allocated));
    for devices in devices.iter_mut() {
        let taken = unplaced.min(devices.total.saturating_sub(devices.allocated));
        (unplaced, devices.allocated) = (unplaced - taken, devices.allocated + taken);
    }
    if let Some(first) = devices.first_mut() {
        first.extra_claims = unplaced;
    }
}
