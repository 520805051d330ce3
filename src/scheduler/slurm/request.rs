//! What a job asked for, and the GPUs that it wants or holds, worked out from its request and its TRES.

use std::sync::Arc;

use super::syntax::gres::{self, Resource};
use super::syntax::tres::{Tres, other_tres};
use super::syntax::{self, features, given, hostlist};
use crate::model::{
    Binding, DeviceSize, GpuCount, GpuKind, GpuRequest, MAX_DEVICES, Memory, NodeNeeds, Placement, Request,
    ShareCount, Sharing, SubmitOptions, TypeNames,
};
use crate::scheduler::BadRecord;

/// Users control the text of the `per_` fields and of `features`.
#[derive(Debug, Default)]
pub struct RequestRow<'a> {
    /// The allocation or, for a job that waits, the request.
    pub tres: &'a str,
    pub per_job: &'a str,
    pub per_node: &'a str,
    pub per_socket: &'a str,
    pub per_task: &'a str,
    /// The number of nodes. For a job that waits, this is Slurm's estimate, or 0 if that is `INFINITE`.
    pub nodes: u64,
    pub max_nodes: Option<u64>,
    pub tasks: Option<u64>,
    pub sockets_per_node: Option<u64>,
    pub exclusive: bool,
    /// Partition names, separated by commas.
    pub partitions: &'a str,
    pub features: &'a str,
    pub required_nodes: &'a str,
    pub excluded_nodes: &'a str,
    /// Reservation names, separated by commas.
    pub reservation: &'a str,
    /// `None` if the details are not known.
    pub details: Option<RequestDetails<'a>>,
}

#[derive(Debug, Default)]
pub struct RequestDetails<'a> {
    pub cpus_per_node: u64,
    /// Such as `gres/gpu:3`, or `gpu:3` where it is a partition's default.
    pub cpus_per_gres: &'a str,
    pub memory_per_gres: &'a str,
    /// The memory for each node or each CPU. 0 means all of a node's memory.
    pub memory_mib: u64,
    /// `None` if Slurm does not show whether `memory_mib` is for each CPU or each node.
    pub memory_is_per_cpu: Option<bool>,
    /// The time limit; `None` is unlimited. `least_seconds` is 0 unless the job accepts a shorter limit.
    pub seconds: Option<u64>,
    pub least_seconds: u64,
    /// The job shares its nodes only with jobs of its user, or of its MCS label.
    pub exclusive_user: bool,
    /// Such as `matlab:2,ansys`.
    pub licenses: &'a str,
    pub cpus_per_task: Option<u64>,
    pub threads_per_core: Option<u64>,
    pub tasks_per_core: Option<u64>,
    /// `--gres-flags=enforce-binding`; `None` if that is not shown.
    pub enforces_binding: Option<bool>,
    pub tmp_disk_mib: u64,
    pub is_heterogeneous: bool,
    /// `--oversubscribe`, or a partition that forces it.
    pub oversubscribes: bool,
    /// `--exclusive=topo`.
    pub excludes_topology: bool,
    /// `--ntasks-per-socket` or `--cores-per-socket`.
    pub names_sockets: bool,
    pub specialises_cores: bool,
    /// `--switches` or `--contiguous`.
    pub needs_close_nodes: bool,
    pub network: &'a str,
    pub burst_buffer: &'a str,
    pub reboots: bool,
}

type Counts<'a> = Vec<(Resource, &'a str, u64)>;

impl RequestRow<'_> {
    /// `None` for a job that would get no GPU and no share, unless `even_without` is set.
    pub fn to_request(&self, even_without: bool) -> Result<Option<Request>, BadRecord> {
        // Slurm can give a job that one of its partitions refuses `INFINITE` nodes, and multiplies its TRES by that.
        let tres = Some(Tres::parse(self.tres)?)
            .filter(|tres| tres.nodes != Some(u32::MAX.into()))
            .unwrap_or_default();
        let nodes = self.least_nodes(&tres);
        let asked = self.asked(nodes);
        let mut gpus: Vec<_> = asked
            .iter()
            .filter(|ask| ask.0 == Resource::Gpu)
            .map(|&(_, name, count)| (name, count))
            .collect();
        // Only the TRES know of `--ntasks-per-gpu`, and of tasks that follow from `--ntasks-per-node`.
        let more = gpus.iter().fold(tres.gpus.unwrap_or(0), |left, &(_, count)| left.saturating_sub(count));
        match &mut gpus[..] {
            [(_, only)] => *only = only.saturating_add(more),
            [] => gpus.extend(tres.typed_gpus.iter().copied().chain([("", tres.other_gpus())])),
            _ => gpus.push(("", more)),
        }
        gpus.retain(|&(_, count)| count > 0);
        check_size(gpus.iter().map(|&(_, count)| count))?;
        let shares: Vec<_> =
            shares(&tres, &asked).into_iter().map(|share| (share.kind, share.count)).collect();
        if gpus.is_empty() && shares.is_empty() && !self.exclusive && !even_without {
            return Ok(None);
        }

        let on_each_node =
            gres::parse(self.per_node).filter(|gres| gres.resource == Resource::Gpu && gres.count > 0);
        let types_together = on_each_node.filter(|gres| gpus.len() > 1 && !gres.type_name.is_empty());
        let types_together = types_together.take(MAX_KINDS).map(|gres| gres.type_name.into()).collect();
        let required = hostlist::expand(self.required_nodes)?;
        let ask = |(name, count): (&str, u64)| GpuRequest {
            gpu_type: given(name).map(Into::into),
            size: DeviceSize::Any,
            count,
        };
        let needs = self.needs(&tres, nodes, gpus.iter().map(|&(_, count)| count).sum());
        let unmodelled = if gpus.len() > 1 {
            Some("GPUs of several types")
        } else if !shares.is_empty() {
            Some("shards or MPS")
        } else if (1..needs.nodes as usize).contains(&required.len()) {
            Some("only some of its nodes by name")
        } else {
            self.unmodelled(needs.nodes)
        };
        let layout = self.layout(&tres);
        Ok(Some(Request {
            needs: NodeNeeds {
                complete: self.details.is_some() && unmodelled.is_none(),
                unsure_if_shared: layout.is_some(),
                ..needs
            },
            other_tres: other_tres(&tres, self.details.as_ref().map_or("", |details| details.licenses)),
            unmodelled: unmodelled.or(layout),
            needs_empty_block: self.details.as_ref().is_some_and(|details| details.excludes_topology),
            gpus: gpus.into_iter().map(ask).collect(),
            shares,
            needs_by_partition: Vec::new(),
            placement: Arc::new(Placement {
                partitions: syntax::names(self.partitions),
                features: given(self.features).and_then(features::parse),
                // A job that names too few nodes takes the others from anywhere.
                only_nodes: (required.len() as u64 >= nodes).then_some(required),
                excluded_nodes: hostlist::expand(self.excluded_nodes)?,
                tmp_disk_mib: self.details.as_ref().map_or(0, |details| details.tmp_disk_mib),
                reservations: syntax::names(self.reservation),
                types_together,
            }),
        }))
    }

    /// The job's submit options. Gives only those that would replace the job's own and change nothing else.
    pub fn options(&self, request: &Request) -> SubmitOptions {
        let needs = &request.needs;
        let is_only = |text: &str| {
            [self.per_job, self.per_node, self.per_socket, self.per_task]
                .map(|text| gres::parse(text).count())
                .iter()
                .sum::<usize>()
                == 1
                && syntax::list(text).count() == 1
        };
        let has_one_task_a_node = self.tasks.is_none_or(|tasks| tasks <= needs.nodes.into());
        // The tasks may follow from the GPUs, as `--ntasks-per-gpu` is not shown.
        let gpus = match &request.gpus[..] {
            [GpuRequest { gpu_type, .. }] => {
                let gpu_type = gpu_type.as_ref().map(|name| format!("{name}:")).unwrap_or_default();
                let by_node =
                    is_only(self.per_node).then(|| format!("--gres={}:{gpu_type}", gres::gpu_name()));
                by_node.or((is_only(self.per_job) && needs.nodes == 1 && has_one_task_a_node)
                    .then(|| format!("--gpus={gpu_type}")))
            }
            _ => None,
        };
        let has_cpus_per_gpu =
            self.details.as_ref().is_some_and(|details| details.cpus_per_gres.starts_with("gres"));
        let memory = match needs.memory {
            Some(Memory::PerCpu(_)) => "--mem-per-cpu=",
            Some(Memory::PerGpu(_) | Memory::PerNodeOrDefault { .. }) => "--mem-per-gpu=",
            _ => "--mem=",
        };
        SubmitOptions {
            gpus: gpus.map(Into::into),
            cpus: (has_one_task_a_node && !has_cpus_per_gpu).then(|| "--cpus-per-task=".into()),
            memory: Some(memory.into()),
            time: Some("--time=".into()),
        }
    }

    fn needs(&self, tres: &Tres<'_>, least_nodes: u64, gpus: u64) -> NodeNeeds {
        let for_a_gpu =
            |text| gres::parse(text).find(|gres| gres.resource == Resource::Gpu).map(|gres| gres.count);
        // If GPUs are not requested for each node, use Slurm's estimate of the number of nodes.
        let is_by_node = gpus == 0 || for_a_gpu(self.per_node).is_some();
        let nodes = if is_by_node { least_nodes } else { least_nodes.max(self.nodes) };
        let (gpus, all_cpus) = (gpus.div_ceil(nodes), tres.cpus.unwrap_or(1));
        let has_one_cpu_a_task = all_cpus <= self.tasks.unwrap_or(1);
        let shown = NodeNeeds {
            nodes: NodeNeeds::count(nodes),
            may_be_uneven: nodes > 1 && (!is_by_node || self.tasks > Some(nodes)),
            gpus: NodeNeeds::count(gpus),
            cpus: NodeNeeds::count(all_cpus.div_ceil(nodes)),
            takes_default_cpus: has_one_cpu_a_task,
            memory: Some(Memory::PerNode(tres.memory_mib.unwrap_or(0) / nodes)),
            sharing: if self.exclusive { Sharing::Exclusive } else { Sharing::Shared },
            ..NodeNeeds::default()
        };
        let Some(details) = &self.details else { return shown };

        let by_gpus = for_a_gpu(details.cpus_per_gres).unwrap_or(0).saturating_mul(gpus);
        let (size, tres_nodes) = (details.memory_mib, tres.nodes.unwrap_or(1));
        let per_gpu = for_a_gpu(details.memory_per_gres).unwrap_or(0);
        let memory = match details.memory_is_per_cpu {
            _ if per_gpu > 0 && details.memory_per_gres.starts_with("gres") => Memory::PerGpu(per_gpu),
            // A partition's `DefMemPerGPU` hides the job's own `--mem` everywhere but in the TRES.
            _ if per_gpu > 0 => Memory::PerNodeOrDefault {
                size: NodeNeeds::count(tres.memory_mib.unwrap_or(0) / tres_nodes.max(1)),
                cpus: NodeNeeds::count(all_cpus.div_ceil(tres_nodes.max(1))),
                per_gpu: NodeNeeds::count(per_gpu),
            },
            _ if size == 0 => Memory::WholeNode,
            None if all_cpus == tres_nodes => Memory::PerNodeOrCpu(size),
            None if tres.memory_mib == size.checked_mul(all_cpus) => Memory::PerCpu(size),
            Some(true) => Memory::PerCpu(size),
            // The TRES can have the default of one of the job's partitions, and `memory_mib` that of another.
            None if tres.memory_mib != size.checked_mul(tres_nodes) => Memory::PerNodeOrCpu(size),
            Some(false) | None => Memory::PerNode(size),
        };
        let seconds = Some(details.least_seconds).filter(|&least| least > 0).or(details.seconds);
        // A task is not split over nodes, so `-N2 -n3 -c4` needs 8 CPUs on one of them.
        let tasks = self.tasks.unwrap_or(1).div_ceil(nodes);
        let by_tasks = tasks.saturating_mul(details.cpus_per_task.unwrap_or(0));
        // A partition's default, shown without `gres`, does not bind a job that has one task.
        let is_counted = by_gpus > 0 && (tasks > 1 || details.cpus_per_gres.starts_with("gres"))
            || for_a_gpu(self.per_task).is_some();
        NodeNeeds {
            cpus: shown.cpus.max(NodeNeeds::count(details.cpus_per_node.max(by_gpus).max(by_tasks))),
            core_groups: details.tasks_per_core.map_or(1, |each| NodeNeeds::count(tasks.div_ceil(each))),
            one_thread_per_core: details.threads_per_core == Some(1),
            binding: match details.enforces_binding {
                Some(true) => Binding::Enforced,
                _ if is_counted => Binding::Counted,
                Some(false) => Binding::None,
                None => Binding::NotShown,
            },
            // The CPUs shown may be the default of just one of the job's partitions.
            takes_default_cpus: has_one_cpu_a_task
                && self.partitions.contains(',')
                && !details.cpus_per_gres.starts_with("gres"),
            memory: Some(memory),
            sharing: if details.exclusive_user {
                shown.sharing.max(Sharing::ExclusiveUser)
            } else {
                shown.sharing
            },
            seconds: Some(seconds.map_or(NodeNeeds::UNLIMITED, NodeNeeds::count)),
            ..shown
        }
    }

    /// The first of the job's options that may keep it from starting, and that the ledger cannot work out.
    fn unmodelled(&self, nodes: u32) -> Option<&'static str> {
        let details = self.details.as_ref()?;
        let has_other_gres = [self.per_job, self.per_node, self.per_task].into_iter().any(|text| {
            syntax::list(text).filter(|item| !item.starts_with("cpu=")).count() > gres::parse(text).count()
        });
        let options = [
            // The limits count the licences of slurm.conf, but not those of a server, or one of several.
            (given(details.licenses).is_some_and(|names| names.contains(['@', '|', '('])), "licences"),
            (self.nodes == 0, "a partition that refuses it"),
            (details.is_heterogeneous, "the other parts of a heterogeneous job"),
            (has_other_gres, "a GRES other than GPUs"),
            (self.features.contains(['[', '*']), "features on some of its nodes"),
            (given(self.reservation).is_some(), "a reservation"),
            (details.specialises_cores, "specialised cores"),
            (details.needs_close_nodes && nodes > 1, "--switches or --contiguous"),
            (given(details.network).is_some(), "--network"),
            (given(details.burst_buffer).is_some(), "a burst buffer"),
            (details.reboots, "--reboot"),
        ];
        options.into_iter().find_map(|(is_set, words)| is_set.then_some(words))
    }

    /// The first of the job's options that places it within a node, in a way that the ledger cannot work out.
    fn layout(&self, tres: &Tres<'_>) -> Option<&'static str> {
        let details = self.details.as_ref()?;
        let of_tasks = details.cpus_per_task.map(|each| each.saturating_mul(self.tasks.unwrap_or(1)));
        let names_sockets = details.names_sockets
            || given(self.per_socket).is_some()
            || self.sockets_per_node.is_some_and(|sockets| sockets > 1);
        let options = [
            (names_sockets, "a layout on sockets"),
            (details.oversubscribes, "--oversubscribe"),
            (details.threads_per_core.is_some_and(|threads| threads > 1), "--threads-per-core"),
            (
                details.cpus_per_task.is_some() && Some(details.cpus_per_node) > tres.cpus.max(of_tasks),
                "--mincpus",
            ),
        ];
        options.into_iter().find_map(|(is_set, words)| is_set.then_some(words))
    }

    /// The fewest nodes for the job.
    /// The TRES say 1 for `-n32`, whatever it needs, and Slurm's estimate is 3 for `-N2-4`.
    fn least_nodes(&self, tres: &Tres<'_>) -> u64 {
        // If no range of nodes was given, `max_nodes` is the estimate itself or, in 26.05, the number of tasks.
        let follows_from_tasks =
            self.max_nodes.is_none_or(|most| most <= self.nodes || Some(most) == self.tasks)
                && self.tasks.is_some_and(|tasks| tasks >= self.nodes);
        // Tasks of one CPU need no node each, so `-N2-4 -n4` shows the upper end of its range.
        let follows_from_tasks = follows_from_tasks && tres.cpus != Some(self.nodes);
        let named = tres.nodes.unwrap_or(self.nodes);
        if follows_from_tasks { self.nodes.max(named) } else { named }.max(1)
    }

    /// The GRES that the whole job asks for. Each `per_` field sets a minimum, so the largest counts.
    fn asked(&self, nodes: u64) -> Counts<'_> {
        let sockets = nodes.saturating_mul(self.sockets_per_node.unwrap_or(1));
        let tasks = self.tasks.unwrap_or(nodes).max(1);
        let mut asked = Counts::new();
        for (text, times) in
            [(self.per_job, 1), (self.per_node, nodes), (self.per_socket, sockets), (self.per_task, tasks)]
        {
            for gres in gres::parse(text).take(MAX_KINDS) {
                let count = gres.count.saturating_mul(times);
                let same = |ask: &&mut (_, &str, _)| {
                    ask.0 == gres.resource && ask.1.eq_ignore_ascii_case(gres.type_name)
                };
                match asked.iter_mut().find(same) {
                    Some((.., most)) => *most = count.max(*most),
                    None => asked.push((gres.resource, gres.type_name, count)),
                }
            }
        }
        // A number without a type includes those with one.
        for index in 0..asked.len() {
            let (resource, name, count) = asked[index];
            if name.is_empty() {
                let typed = asked.iter().filter(|ask| ask.0 == resource && !ask.1.is_empty());
                asked[index].2 = typed.fold(count, |left, ask| left.saturating_sub(ask.2));
            }
        }
        asked.retain(|ask| ask.2 > 0);
        asked
    }

    /// What a running job holds. GRES that the TRES do not list are taken from its request.
    pub fn held(
        &self,
        tres: &Tres<'_>,
        names: &TypeNames,
    ) -> Result<(Vec<GpuCount>, Vec<ShareCount>), BadRecord> {
        let asked = self.asked(self.nodes.max(1));
        let unaccounted =
            asked.iter().filter(|ask| ask.0 == Resource::Gpu && tres.gpus_of_type(ask.1).is_none());
        let mut left = if tres.gpus.is_some() { tres.other_gpus() } else { u64::MAX };
        let mut named = tres.typed_gpus.clone();
        for &(_, name, count) in unaccounted.filter(|ask| !ask.1.is_empty() || tres.gpus.is_none()) {
            named.push((name, count.min(left)));
            left -= count.min(left);
        }
        named.extend(tres.gpus.map(|_| ("", left)));
        Ok((gpu_counts(&named, names)?, shares(tres, &asked)))
    }
}

/// No node has this many kinds of device, and the bound keeps a long request cheap.
const MAX_KINDS: usize = 64;

/// Turns type names into kinds. A count without a type gets the unrecorded kind, which the job's nodes may settle.
pub fn gpu_counts(named: &[(&str, u64)], names: &TypeNames) -> Result<Vec<GpuCount>, BadRecord> {
    check_size(named.iter().map(|&(_, count)| count))?;
    let held = |&(name, count): &(&str, u64)| GpuCount {
        kind: if name.is_empty() { GpuKind::unrecorded() } else { names.kind(name) },
        count,
    };
    let mut counts = Vec::with_capacity(1);
    counts.extend(named.iter().filter(|&&(_, count)| count > 0).map(held));
    Ok(counts)
}

pub fn shares(tres: &Tres<'_>, asked: &[(Resource, &str, u64)]) -> Vec<ShareCount> {
    let units = |kind| {
        let asked = asked.iter().filter(|ask| ask.0 == Resource::Share(kind)).map(|ask| ask.2);
        ShareCount {
            kind,
            count: tres.of(Resource::Share(kind)).unwrap_or(asked.fold(0, u64::saturating_add)),
        }
    };
    Resource::SHARES.into_iter().map(units).filter(|share| share.count > 0).collect()
}

fn check_size(counts: impl Iterator<Item = u64>) -> Result<(), BadRecord> {
    if counts.fold(0, u64::saturating_add) > MAX_DEVICES {
        return Err(BadRecord::new(format!("it asks for more than {MAX_DEVICES} GPUs")));
    }
    Ok(())
}
