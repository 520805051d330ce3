//! Where a waiting job may run, from the queues, hosts and host values that it names.
//!
//! A node's features are its GPU resources (`gpu`), its fixed values (`gpu_type=a100`), and its
//! queues that are in service (`queue=gpu.q`).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use compact_str::format_compact;

use super::pools::HostUse;
use crate::model::{Features, GpuKind, Name, NodeNeeds, Placement};
use crate::scheduler::gridengine::answers::qhost::{Dominance, ExecHost};
use crate::scheduler::gridengine::answers::qstat::{JobRequest, split_instance};
use crate::scheduler::gridengine::config::GridEngineConfig;
use crate::scheduler::gridengine::pattern::Pattern;
use crate::scheduler::gridengine::policy::HostGroups;
use crate::scheduler::gridengine::values;

const QUEUE: &str = "queue";
const SET: &str = "true";

/// Hosts that are alike in all that a job can ask for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    /// The GPU resources, each with its kind and its total.
    resources: Vec<(Name, GpuKind, u64)>,
    values: Vec<(Name, Name)>,
    /// The queues, each with whether it is in service and with its time limit.
    queues: Vec<(Name, bool, Option<u64>)>,
}

/// What the hosts offer to jobs. Hosts without GPUs are included.
#[derive(Default)]
pub struct Offers {
    classes: BTreeMap<Arc<Class>, Vec<Name>>,
    by_queue: BTreeMap<Name, Vec<Arc<Class>>>,
    texts: BTreeSet<Name>,
    flags: BTreeSet<Name>,
    time_limits: BTreeSet<u64>,
}

/// The part of a request that narrows the hosts.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Limits {
    queues: Vec<Name>,
    values: Vec<(Name, Name)>,
    /// The longest time limit of any queue that is too short for the job. Jobs share this, as they do not their times.
    too_short: Option<u64>,
}

/// The hosts and queues in which a job can get one resource.
#[derive(Clone, Default)]
pub struct Fit {
    pub placement: Placement,
    pub kinds: BTreeSet<GpuKind>,
    /// Groups of hosts: their number, the devices of each, and whether a queue that fits the job is in service there.
    sizes: Vec<(u64, u64, bool)>,
    /// On some host, one of the queues has too short a time limit.
    pub is_too_long_somewhere: bool,
    /// The job asks for more time than any of these queues allows.
    pub is_too_long: bool,
    /// The job could also run on a host that lacks the resource.
    pub is_avoidable: bool,
}

impl Fit {
    /// Whether the job waits for hosts that are out of service: none is in service, or only all together would do.
    pub fn lacks_service(&self, needs: &NodeNeeds, gpus: u64) -> bool {
        let would_do = |only_serving: bool| {
            let groups = self
                .sizes
                .iter()
                .filter(|&&(_, each, serves)| each >= needs.gpus.into() && (serves || !only_serving));
            let (hosts, devices) = groups
                .fold((0, 0), |(hosts, devices), (count, each, _)| (hosts + count, devices + count * each));
            hosts >= needs.nodes.into() && devices >= gpus
        };
        !self.sizes.iter().any(|&(.., serves)| serves) || would_do(false) && !would_do(true)
    }

    /// The placement, narrowed to the hosts on which one of its queues is in service.
    pub fn in_service(mut self) -> Placement {
        let serving = self.placement.partitions.iter().map(|queue| Features::Has(feature(QUEUE, queue)));
        if let Some(Features::All(all)) = &mut self.placement.features {
            all.push(Features::Either(serving.collect()));
        }
        self.placement
    }
}

fn feature(name: &str, value: &str) -> Name {
    format_compact!("{name}={value}")
}

impl Offers {
    /// Adds a host, and returns its features as a node.
    pub fn add(
        &mut self,
        config: &GridEngineConfig,
        host: &ExecHost,
        host_use: &HostUse<'_>,
        resources: &[(Name, GpuKind, u64)],
    ) -> Vec<Name> {
        let mut values = Vec::new();
        for value in host.values.iter() {
            let (amount, is_fixed) = (values::amount(&value.text), value.dominance == Dominance::HostFixed);
            // Fixed numbers other than 1 are ignored, as only `qconf` knows the operator that compares them.
            if config.is_type_resource(&value.name) || (is_fixed && amount.is_none()) {
                self.texts.insert(value.name.clone());
                values.push((value.name.clone(), value.text.clone()));
            } else if is_fixed && amount == Some(1.0) {
                self.flags.insert(value.name.clone());
                values.push((value.name.clone(), SET.into()));
            }
        }
        let queues: Vec<_> = (host.queues.iter())
            .map(|queue| (queue.name.clone(), queue.is_in_service(), host_use.time_limit(&queue.name)))
            .collect();
        self.time_limits.extend(queues.iter().filter_map(|&(.., seconds)| seconds));
        let features = (resources.iter().map(|(name, ..)| name.clone()))
            .chain(values.iter().map(|(name, value)| feature(name, value)))
            .chain(queues.iter().filter(|(_, serves, _)| *serves).map(|(name, ..)| feature(QUEUE, name)))
            .collect();
        let class = Arc::new(Class { resources: resources.to_vec(), values, queues });
        let members = self.classes.entry(Arc::clone(&class)).or_default();
        if members.is_empty() {
            for (queue, ..) in &class.queues {
                self.by_queue.entry(queue.clone()).or_default().push(Arc::clone(&class));
            }
        }
        members.push(host.name.clone());
        features
    }

    pub fn limits(&self, request: &JobRequest) -> Limits {
        let values = request.requests.iter().filter_map(|(_, name, value)| {
            if self.texts.contains(name) || name == "hostname" || name == "qname" {
                return Some((name.clone(), value.clone()));
            }
            (self.flags.contains(name) && values::flag(value) == Some(true))
                .then(|| (name.clone(), SET.into()))
        });
        let too_short = request.seconds().and_then(|seconds| self.time_limits.range(..seconds).next_back());
        Limits { queues: request.queues.clone(), values: values.collect(), too_short: too_short.copied() }
    }

    pub fn fit(&self, limits: &Limits, resource: &Name, groups: &HostGroups) -> Fit {
        let matcher = CompiledLimits::new(limits, groups);
        let mut fit = Fit::default();
        let (mut queues, mut values) = (BTreeSet::new(), vec![BTreeSet::new(); matcher.values.len()]);
        let (mut hosts, mut unusable) = (Vec::new(), Vec::new());
        let in_queues = self.by_queue.iter().filter(|(queue, _)| matcher.allows(queue, None));
        for class in in_queues.flat_map(|(_, classes)| classes).collect::<BTreeSet<_>>() {
            let Some(offered) = matcher.values_of(class) else { continue };
            let kind = class.resources.iter().find(|(name, ..)| name == resource);
            // Unless the job names hosts, checking one host of the class is enough.
            for host in self.classes[class].iter().take(if matcher.names_hosts() { usize::MAX } else { 1 }) {
                let takes_job = |(queue, _, seconds): &&(Name, _, Option<u64>)| {
                    (seconds.is_none() || *seconds > limits.too_short) && matcher.allows(queue, Some(host))
                };
                let usable: Vec<_> = class.queues.iter().filter(takes_job).collect();
                let Some((_, kind, total)) = kind.filter(|_| !usable.is_empty()) else {
                    fit.is_avoidable |= !usable.is_empty();
                    unusable.extend((kind.is_some() && !matcher.names_hosts()).then_some(class));
                    continue;
                };
                fit.kinds.insert(kind.clone());
                let count = if matcher.names_hosts() { 1 } else { self.classes[class].len() as u64 };
                fit.sizes.push((count, *total, usable.iter().any(|(_, serves, _)| *serves)));
                queues.extend(usable.iter().map(|(queue, ..)| queue));
                for (seen, (name, value)) in values.iter_mut().zip(&offered) {
                    seen.insert(feature(name, value));
                }
                hosts.push(host.clone());
            }
        }
        if hosts.is_empty() && limits.too_short.is_some() {
            let fit = self.fit(&Limits { too_short: None, ..limits.clone() }, resource, groups);
            return Fit { is_too_long: !fit.kinds.is_empty(), ..fit };
        }
        let is_too_short = |queue: &Name, class: &Class| {
            let is_it = |(name, _, seconds): &(Name, _, Option<u64>)| {
                name == queue && seconds.is_some() && *seconds <= limits.too_short
            };
            !class.resources.is_empty() && class.queues.iter().any(is_it)
        };
        fit.is_too_long_somewhere =
            queues.iter().any(|&queue| self.by_queue[queue].iter().any(|class| is_too_short(queue, class)));
        let choices = values.into_iter().chain([BTreeSet::from([resource.clone()])]);
        let either = |names: BTreeSet<Name>| match names.first() {
            Some(only) if names.len() == 1 => Features::Has(only.clone()),
            _ => Features::Either(names.into_iter().map(Features::Has).collect()),
        };
        // On these hosts, a queue that takes the job elsewhere has too short a time limit.
        unusable.retain(|class| class.queues.iter().any(|(queue, ..)| queues.contains(queue)));
        fit.placement = Placement {
            excluded_nodes: unusable
                .into_iter()
                .flat_map(|class| self.classes[class].iter().cloned())
                .collect(),
            features: Some(Features::All(choices.map(either).collect())),
            only_nodes: (matcher.names_hosts() || hosts.is_empty()).then_some(hosts),
            partitions: queues.into_iter().cloned().collect(),
            ..Placement::default()
        };
        fit
    }
}

/// `Limits` with their patterns compiled.
struct CompiledLimits<'a> {
    groups: &'a HostGroups,
    /// The queue and host patterns from `-q`. The job may use any one of them.
    instances: Vec<(Pattern, Option<Pattern>)>,
    queue: Option<Pattern>,
    host: Option<Pattern>,
    values: Vec<(&'a Name, Pattern)>,
}

impl<'a> CompiledLimits<'a> {
    fn new(limits: &'a Limits, groups: &'a HostGroups) -> Self {
        let instances = limits.queues.iter().map(|instance| split_instance(instance));
        let instances =
            instances.map(|(queue, host)| (Pattern::new(&queue), groups.pattern(&host))).collect();
        let mut matcher = Self { groups, instances, queue: None, host: None, values: Vec::new() };
        for (name, value) in &limits.values {
            match name.as_str() {
                "hostname" => matcher.host = groups.pattern(value),
                "qname" => matcher.queue = Some(Pattern::new(&split_instance(value).0)),
                _ => matcher.values.push((name, Pattern::new(value))),
            }
        }
        matcher
    }

    fn names_hosts(&self) -> bool {
        self.host.is_some() || self.instances.iter().any(|(_, host)| host.is_some())
    }

    /// The class's value for each requested name, or `None` unless all match.
    fn values_of<'c>(&self, class: &'c Class) -> Option<Vec<&'c (Name, Name)>> {
        let offered = |(wanted, pattern): &(&Name, Pattern)| {
            class.values.iter().find(|(name, value)| name == *wanted && pattern.matches(value))
        };
        self.values.iter().map(offered).collect()
    }

    /// Whether the job may use this queue on `host` or, without a `host`, on some host.
    fn allows(&self, queue: &str, host: Option<&str>) -> bool {
        let on_host = |pattern: &Option<Pattern>| {
            pattern.as_ref().zip(host).is_none_or(|(pattern, host)| self.groups.matches(pattern, host))
        };
        let is_listed = self.instances.iter().any(|(queues, hosts)| queues.matches(queue) && on_host(hosts));
        (is_listed || self.instances.is_empty())
            && on_host(&self.host)
            && self.queue.as_ref().is_none_or(|pattern| pattern.matches(queue))
    }
}
