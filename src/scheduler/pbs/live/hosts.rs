//! Groups vnodes by host, and finds the queues and the kind of GPU of each.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::pbsnodes;
use super::vnodes::{Traits, Vnode};
use crate::model::{Condition, GpuCount, GpuKind, Name, shared};
use crate::scheduler::pbs::options::PbsOptions;
use crate::scheduler::pbs::queries;
use crate::scheduler::pbs::record::Record;
use crate::scheduler::pbs::site::{DEFAULT_PARTITION, Queue, Site};
use crate::scheduler::pbs::values::{self, Amounts};
use crate::scheduler::{Context, RecordCounts};
use crate::source::SourceError;

pub struct Hosts {
    pub site: Arc<Site>,
    /// Sorted by host.
    pub vnodes: Vec<Vnode>,
    /// In the order of `vnodes`.
    pub roles: Vec<Arc<Role>>,
    /// The hosts that have GPUs.
    pub hosts: Vec<Host>,
    /// The resources of which some vnode has a feature.
    pub feature_resources: HashSet<Name>,
    pub counts: RecordCounts,
    positions: HashMap<Name, usize>,
}

/// What follows for a vnode from the queues.
pub struct Role {
    /// The queues whose jobs may come to the vnode.
    pub queues: Vec<Name>,
    pub kind: GpuKind,
}

pub struct Host {
    pub name: Name,
    /// Positions in `Hosts::vnodes`.
    pub vnodes: Range<usize>,
    /// The best condition of a vnode with GPUs. The idle GPUs of a vnode in another count as faulty.
    pub condition: Condition,
    pub class: Arc<HostClass>,
}

/// What decides whether a job may ever start on a host.
#[derive(PartialEq, Eq, Hash)]
pub struct HostClass {
    pub gpus: u64,
    pub queues: Vec<Name>,
    pub features: Arc<[Name]>,
}

impl Hosts {
    pub fn read(site: Arc<Site>, options: &PbsOptions, context: &Context) -> Result<Self, SourceError> {
        let (mut vnodes, mut counts, mut all_traits) =
            (Vec::new(), RecordCounts::default(), HashSet::default());
        let mut take = |record: Record| {
            let taken = Vnode::new(&record, options, &mut all_traits).map(|vnode| vnodes.push(vnode));
            counts.count("a node", || format!("node {}", record.name.escape_debug()), taken);
        };
        queries::NODES.read(&context.backend, &[], |output| pbsnodes::read(output, &mut take))?;
        counts.check()?;
        vnodes.sort_unstable_by(|one, other| (&one.host, &one.name).cmp(&(&other.host, &other.name)));
        vnodes.dedup_by(|one, other| one.name == other.name);
        let features = all_traits.iter().flat_map(|traits| &traits.features);
        let feature_resources: HashSet<Name> =
            features.filter_map(|feature| Some(feature.split_once('=')?.0.into())).collect();
        let queues = site.queues.iter().filter(|(_, queue)| queue.partition.is_some());
        let ties =
            Vec::from_iter(queues.map(|(name, queue)| Tie::new(name, queue, options, &feature_resources)));

        let (mut roles, mut hosts) = (Vec::<Arc<Role>>::new(), Vec::new());
        let (mut known_roles, mut classes) = (HashMap::default(), HashSet::default());
        for of_host in vnodes.chunk_by(|one, other| one.host == other.host) {
            let range = roles.len()..roles.len() + of_host.len();
            // Sites often set the type only on the host's first vnode.
            let of_any = of_host.iter().map(|vnode| &vnode.traits.gpu_type).find(|name| !name.is_empty());
            for Vnode { traits, .. } in of_host {
                let gpu_type = of_any.filter(|_| traits.gpu_type.is_empty()).unwrap_or(&traits.gpu_type);
                let role = || Arc::new(Role::new(traits, context.type_names.kind(gpu_type), &ties, options));
                roles.push(Arc::clone(
                    known_roles.entry((Arc::as_ptr(traits), gpu_type)).or_insert_with(role),
                ));
            }
            let with_gpus =
                || of_host.iter().zip(&roles[range.clone()]).filter(|(vnode, _)| vnode.total.gpus > 0);
            let class = HostClass {
                gpus: with_gpus().map(|(vnode, _)| vnode.total).sum::<Amounts>().gpus,
                queues: sorted(with_gpus().flat_map(|(_, role)| &role.queues)),
                features: sorted(of_host.iter().flat_map(|vnode| &vnode.traits.features)).into(),
            };
            let is_in = |condition: &Condition| with_gpus().any(|(vnode, _)| vnode.condition == *condition);
            let condition = [Condition::Up, Condition::PoweredDown].into_iter().find(is_in);
            if class.gpus > 0 {
                hosts.push(Host {
                    name: of_host[0].host.clone(),
                    vnodes: range,
                    condition: condition.unwrap_or(Condition::Unavailable),
                    class: shared(&mut classes, class),
                });
            }
        }
        let positions = vnodes.iter().map(|vnode| vnode.name.clone()).zip(0..).collect();
        Ok(Self { site: Arc::clone(&site), vnodes, roles, hosts, feature_resources, counts, positions })
    }

    pub fn position(&self, vnode: &str) -> Option<usize> {
        self.positions.get(vnode).copied()
    }

    /// The host of a vnode. One that is gone is taken to be named like `host[0]`.
    pub fn host_of<'a>(&'a self, vnode: &'a str) -> &'a str {
        self.position(vnode).map_or(vnode.split('[').next().unwrap_or(vnode), |at| &self.vnodes[at].host)
    }

    /// The host with GPUs of this name.
    pub fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.binary_search_by(|host| host.name.as_str().cmp(name)).ok().map(|index| &self.hosts[index])
    }

    /// The GPUs that a job has of these vnodes, by kind. Those of a vnode that has none today are of the `other` kind.
    pub fn gpus(hosts: Option<&Self>, on_vnodes: &[(Name, Amounts)], other: &GpuKind) -> Vec<GpuCount> {
        let mut gpus = Vec::<GpuCount>::with_capacity(1);
        for (vnode, amounts) in on_vnodes.iter().filter(|(_, amounts)| amounts.gpus > 0) {
            let known = hosts.and_then(|hosts| {
                let at = hosts.position(vnode)?;
                hosts.host(&hosts.vnodes[at].host).map(|_| &hosts.roles[at].kind)
            });
            let kind = known.unwrap_or(other);
            match gpus.iter_mut().find(|gpus| gpus.kind == *kind) {
                Some(gpus) => gpus.count = gpus.count.saturating_add(amounts.gpus),
                None => gpus.push(GpuCount { kind: kind.clone(), count: amounts.gpus }),
            }
        }
        gpus
    }
}

/// Each of the names once.
fn sorted<'a>(names: impl Iterator<Item = &'a Name>) -> Vec<Name> {
    BTreeSet::from_iter(names).into_iter().cloned().collect()
}

/// What a queue asks of its vnodes.
struct Tie<'a> {
    name: &'a Name,
    queue: &'a Queue,
    /// Each feature, and whether a vnode must have it or lack it.
    features: Vec<(Name, bool)>,
}

impl<'a> Tie<'a> {
    fn new(name: &'a Name, queue: &'a Queue, options: &PbsOptions, resources: &HashSet<Name>) -> Self {
        let defaults = queue
            .default_chunk
            .iter()
            .filter(|(name, _)| resources.contains(*name) && options.ties_queues(name));
        // A boolean resource that is not set is false.
        let features = defaults.map(|(name, value)| match values::flag(value) {
            Some(set) => (values::feature(name, "true"), set),
            None => (values::feature(name, value), true),
        });
        Self { name, queue, features: features.collect() }
    }

    fn reaches(&self, vnode: &Traits) -> bool {
        vnode.queue.as_ref().map_or(!self.queue.has_nodes, |own| own == self.name)
            && self.features.iter().all(|(feature, is_needed)| vnode.features.contains(feature) == *is_needed)
            && vnode.scheduler_partition == self.queue.scheduler_partition
    }
}

impl Role {
    fn new(vnode: &Traits, mut kind: GpuKind, ties: &[Tie<'_>], options: &PbsOptions) -> Self {
        let reaching = Vec::from_iter(ties.iter().filter(|tie| tie.reaches(vnode)));
        // PBS counts MIG instances as GPUs, so only a queue that has the vnode for its own can tell.
        let is_own = |tie: &&&Tie<'_>| {
            vnode.queue.is_some()
                || vnode.scheduler_partition != DEFAULT_PARTITION
                || tie.features.iter().any(|&(_, is_needed)| is_needed)
        };
        let mut profiles =
            BTreeSet::from_iter(reaching.iter().filter(is_own).filter_map(|tie| options.mig_of(tie.name)));
        if kind.slices().is_none_or(|slices| slices == 0) && !profiles.is_empty() {
            kind.mig = if profiles.len() == 1 { profiles.pop_first() } else { GpuKind::unrecorded().mig };
        }
        Self { queues: reaching.iter().map(|tie| tie.name.clone()).collect(), kind }
    }
}
