//! What a waiting job asks for, and what the hosts could give it.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::hosts::{Host, HostClass, Hosts};
use crate::model::{
    Condition, DeviceSize, Features, GpuRequest, MAX_DEVICES, Memory, Name, NodeNeeds, Placement, Request,
    Sharing, shared,
};
use crate::scheduler::BadRecord;
use crate::scheduler::pbs::options::PbsOptions;
use crate::scheduler::pbs::record::Record;
use crate::scheduler::pbs::values::{self, Amounts};

pub struct JobRequest {
    pub request: Arc<Request>,
    /// What each of the job's hosts must have.
    features: Vec<Name>,
    /// The hosts that the job may use are too small or too few.
    pub is_too_large: bool,
    /// None of those hosts is in service.
    pub is_unavailable: bool,
}

impl JobRequest {
    pub fn may_use(&self, host: &Host) -> bool {
        let placement = &self.request.placement;
        admits(&host.class, placement.partitions.first(), &self.features)
            && placement.only_nodes.as_ref().is_none_or(|names| names.contains(&host.name))
    }
}

fn admits(class: &HostClass, queue: Option<&Name>, features: &[Name]) -> bool {
    queue.is_none_or(|queue| class.queues.contains(queue))
        && features.iter().all(|name| class.features.contains(name))
}

/// The GPUs of some hosts.
#[derive(Clone, Copy, Default)]
struct Capacity {
    largest_host: u64,
    total: u64,
    has_host_in_service: bool,
}

impl Capacity {
    fn plus(self, other: Self) -> Self {
        Self {
            largest_host: self.largest_host.max(other.largest_host),
            total: self.total.saturating_add(other.total),
            has_host_in_service: self.has_host_in_service || other.has_host_in_service,
        }
    }
}

/// Equal chunks of a `select`, with the defaults of the queue.
struct Chunks {
    count: u64,
    each: Amounts,
    features: Vec<Name>,
    host: Option<Name>,
    gpu_type: Option<Name>,
    /// The chunks name other nodes than their queue's.
    leave_queue: bool,
}

/// Reads each distinct request once, as a long queue has few.
pub struct Requests<'a> {
    hosts: &'a Hosts,
    options: &'a PbsOptions,
    known: HashMap<String, Arc<JobRequest>>,
    placements: HashSet<Arc<Placement>>,
    /// The classes of host that have each queue and each feature, and under `None` all of them.
    classes: HashMap<Option<&'a Name>, Vec<(&'a HostClass, Capacity)>>,
    capacities: HashMap<(Option<Name>, Vec<Name>), Capacity>,
    /// The type that a feature of GPU vnodes stands for, or `None` if several have it.
    types: HashMap<&'a Name, Option<&'a Name>>,
}

impl<'a> Requests<'a> {
    pub fn new(hosts: &'a Hosts, options: &'a PbsOptions) -> Self {
        let (mut by_class, mut types) = (HashMap::<_, (&HostClass, Capacity)>::default(), HashMap::default());
        for host in &hosts.hosts {
            let (_, sum) =
                by_class.entry(Arc::as_ptr(&host.class)).or_insert((&host.class, Capacity::default()));
            *sum = sum.plus(capacity(host));
            for at in host.vnodes.clone().filter(|&at| hosts.vnodes[at].total.gpus > 0) {
                let gpu_type = Some(&hosts.roles[at].kind.gpu_type);
                let own = &hosts.vnodes[at].traits;
                for feature in host
                    .class
                    .features
                    .iter()
                    .filter(|name| own.gpu_type.is_empty() || own.features.contains(name))
                {
                    types.entry(feature).or_insert(gpu_type).take_if(|known| Some(*known) != gpu_type);
                }
            }
        }
        let mut classes = HashMap::<_, Vec<_>>::default();
        for (class, sum) in by_class.into_values() {
            for name in class.queues.iter().chain(&*class.features).map(Some).chain([None]) {
                classes.entry(name).or_default().push((class, sum));
            }
        }
        let (known, placements, capacities) = Default::default();
        Self { hosts, options, known, placements, classes, capacities, types }
    }

    pub fn count(&self) -> usize {
        self.known.len()
    }

    pub fn of(&mut self, job: &Record) -> Result<Arc<JobRequest>, BadRecord> {
        let is_read =
            |name: &str| ["select", "place", "walltime", "min_walltime", self.options.gpus()].contains(&name);
        let mut key = job.require("queue")?.to_owned();
        key.extend(
            job.under("Resource_List.")
                .filter(|(name, _)| is_read(name))
                .flat_map(|(name, value)| ["\n", name, value]),
        );
        if let Some(known) = self.known.get(&key) {
            return Ok(Arc::clone(known));
        }
        let request = Arc::new(self.read(job)?);
        self.known.insert(key, Arc::clone(&request));
        Ok(request)
    }

    fn read(&mut self, job: &Record) -> Result<JobRequest, BadRecord> {
        let queue = Name::from(job.require("queue")?);
        let mut chunks =
            job.parse("Resource_List.select", |select| self.chunks(select, &queue))?.unwrap_or_default();
        let in_all = chunks.iter().map(|chunks| chunks.each.times(chunks.count)).sum::<Amounts>();
        let total = job
            .parse(&format!("Resource_List.{}", self.options.gpus()), values::number)?
            .unwrap_or(in_all.gpus);
        if total.max(in_all.gpus) > MAX_DEVICES {
            return Err(BadRecord::new(format!("it asks for more than the limit of {MAX_DEVICES} GPUs")));
        }
        // The job's other chunks may go to hosts without GPUs.
        chunks.retain(|chunks| chunks.each.gpus > 0 || in_all.gpus == 0);

        let is_in_reservation = values::is_reservation(&queue);
        let has_nodes = self.hosts.site.queues.get(&queue).is_some_and(|queue| queue.partition.is_some());
        let partition = (has_nodes && !chunks.iter().any(|chunks| chunks.leave_queue)).then(|| queue.clone());
        let mut features = chunks.first().map(|first| first.features.clone()).unwrap_or_default();
        features.retain(|feature| chunks.iter().all(|chunks| chunks.features.contains(feature)));
        let named = chunks.iter().map(|chunks| chunks.host.clone()).collect::<Option<Vec<_>>>();
        let mut only_nodes = named.filter(|names| !names.is_empty());
        only_nodes.iter_mut().for_each(|names| names.sort_unstable());
        only_nodes.iter_mut().for_each(Vec::dedup);
        let capacity = self.capacity(partition.as_ref(), &features, only_nodes.as_deref());

        let place = job.get("Resource_List.place").unwrap_or_default();
        let has = |word: &str| place.split(':').any(|own| own == word);
        let count = chunks.iter().map(|chunks| chunks.count).fold(0, u64::saturating_add);
        let least = chunks.iter().map(|chunks| chunks.each).reduce(Amounts::min).unwrap_or_default();
        let (nodes, each) = match count {
            _ if has("pack") => (1, in_all),
            _ if has("scatter") => (count, least),
            // Chunks may share a host.
            _ => (count.div_ceil((capacity.largest_host / least.gpus.max(1)).max(1)), least),
        };
        let seconds = |key| job.parse(key, values::seconds);
        let seconds = seconds("Resource_List.min_walltime")?.or(seconds("Resource_List.walltime")?);
        let needs = NodeNeeds {
            nodes: NodeNeeds::count(nodes.max(1)),
            gpus: NodeNeeds::count(each.gpus),
            cpus: NodeNeeds::count(each.cpus),
            // A reservation's memory shows as assigned, so what its jobs have left is not known.
            memory: Some(Memory::PerNode(if is_in_reservation { 0 } else { each.memory_kib.div_ceil(1024) })),
            // An exclusive job needs empty nodes, but is given only the GPUs that it asks for.
            sharing: if has("excl") || has("exclhost") { Sharing::ExclusiveUser } else { Sharing::Shared },
            seconds: Some(seconds.map_or(NodeNeeds::UNLIMITED, NodeNeeds::count)),
            ..NodeNeeds::default()
        };
        let largest_chunk = chunks.iter().map(|chunks| chunks.each.gpus).fold(each.gpus, u64::max);
        let placement = Placement {
            partitions: Vec::from_iter(partition),
            features: (!features.is_empty())
                .then(|| Features::All(features.iter().cloned().map(Features::Has).collect())),
            only_nodes,
            reservations: Vec::from_iter(is_in_reservation.then_some(queue)),
            ..Placement::default()
        };
        Ok(JobRequest {
            request: Arc::new(Request {
                gpus: by_type(&chunks, total, in_all.gpus),
                needs,
                placement: shared(&mut self.placements, placement),
                ..Request::default()
            }),
            features,
            is_too_large: largest_chunk > capacity.largest_host || total > capacity.total,
            is_unavailable: capacity.total > 0 && !capacity.has_host_in_service,
        })
    }

    /// Reads `2:ngpus=2:gpu_type=a100+1:ncpus=4`.
    fn chunks(&self, select: &str, queue: &Name) -> Option<Vec<Chunks>> {
        let defaults = self.hosts.site.queues.get(queue).map(|queue| &queue.default_chunk);
        let mut all = Vec::new();
        for (count, own) in values::chunks(select) {
            let mut resources = defaults.cloned().unwrap_or_default();
            let mut leave_queue = false;
            for (name, value) in own {
                let default = resources.insert(name.into(), value.trim_matches(['"', '\'']).into());
                let is_tie = self.hosts.feature_resources.contains(name) && self.options.ties_queues(name);
                leave_queue |= is_tie && default.is_some_and(|default| default != value);
            }
            // A resource that no node has is taken to be one that the scheduler does not check.
            let named = resources.iter().filter(|(name, value)| {
                self.hosts.feature_resources.contains(*name) && values::flag(value) != Some(false)
            });
            let gpu_type =
                named.clone().find(|(name, _)| self.options.is_type(name)).and_then(|(name, value)| {
                    self.types.get(&values::feature(name, value)).map_or(Some(value), |known| *known).cloned()
                });
            let of_vnode = || resources.get("vnode").map(|vnode| self.hosts.host_of(vnode).into());
            all.push(Chunks {
                count: count.map_or(Some(1), values::number)?,
                each: Amounts::of(
                    resources.iter().map(|(name, value)| (&**name, &**value)),
                    self.options.gpus(),
                )?,
                features: named.map(|(name, value)| values::feature(name, value)).collect(),
                host: resources.get("host").map(|host| self.host_named(host)).or_else(of_vnode),
                gpu_type,
                leave_queue,
            });
        }
        Some(all)
    }

    /// PBS matches a host in any letter case, and without its domain.
    fn host_named(&self, typed: &str) -> Name {
        let short = Name::from(values::without_server(typed)).to_ascii_lowercase();
        self.hosts.host(typed).or(self.hosts.host(&short)).map_or(typed.into(), |host| host.name.clone())
    }

    fn capacity(&mut self, queue: Option<&Name>, features: &[Name], only: Option<&[Name]>) -> Capacity {
        if let Some(names) = only {
            let hosts = names
                .iter()
                .filter_map(|name| self.hosts.host(name))
                .filter(|host| admits(&host.class, queue, features));
            return hosts.map(capacity).fold(Capacity::default(), Capacity::plus);
        }
        *self.capacities.entry((queue.cloned(), features.to_vec())).or_insert_with(|| {
            let lists = features.iter().map(Some).chain([queue]).map(|name| self.classes.get(&name));
            let shortest = lists.min_by_key(|classes| classes.map(Vec::len)).flatten();
            let classes = shortest.into_iter().flatten().filter(|(class, _)| admits(class, queue, features));
            classes.map(|&(_, sum)| sum).fold(Capacity::default(), Capacity::plus)
        })
    }
}

fn capacity(host: &Host) -> Capacity {
    let has_host_in_service = host.condition != Condition::Unavailable;
    Capacity { largest_host: host.class.gpus, total: host.class.gpus, has_host_in_service }
}

/// The job's `total` GPUs by type. Its chunks come to another sum if the defaults have changed since it was submitted.
fn by_type(chunks: &[Chunks], total: u64, of_chunks: u64) -> Vec<GpuRequest> {
    let of_type = |gpu_type, count| GpuRequest { gpu_type, size: DeviceSize::Any, count };
    let mut gpus = Vec::<GpuRequest>::with_capacity(1);
    for chunks in chunks.iter().filter(|_| total == of_chunks) {
        let count = chunks.each.times(chunks.count).gpus;
        match gpus.iter_mut().find(|known| known.gpu_type == chunks.gpu_type) {
            Some(known) => known.count += count,
            None => gpus.push(of_type(chunks.gpu_type.clone(), count)),
        }
    }
    gpus.extend((total != of_chunks).then(|| of_type(None, total)));
    gpus.retain(|gpus| gpus.count > 0);
    gpus
}
