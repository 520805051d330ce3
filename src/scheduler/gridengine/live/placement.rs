//! Where a waiting job may run, from the queues, hosts and host values that it names.
//!
//! A node's features are its GPU resources (`gpu`), its fixed values (`gpu_type=a100`), and its
//! queues that are in service (`queue=gpu.q`).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use compact_str::format_compact;

use crate::model::{Features, GpuKind, Name, Placement};
use crate::scheduler::gridengine::answers::qhost::{Dominance, ExecHost};
use crate::scheduler::gridengine::answers::qstat::{JobRequest, split_instance};
use crate::scheduler::gridengine::config::GridEngineConfig;
use crate::scheduler::gridengine::pattern::Pattern;
use crate::scheduler::gridengine::values;

const QUEUE: &str = "queue";
const SET: &str = "true";

/// Hosts that are alike in all that a job can ask for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    resources: Vec<(Name, GpuKind)>,
    values: Vec<(Name, Name)>,
    /// The queues, each with whether it is in service.
    queues: Vec<(Name, bool)>,
}

/// What the hosts offer to jobs. Hosts without GPUs are included.
#[derive(Default)]
pub struct Offers {
    classes: BTreeMap<Arc<Class>, Vec<Name>>,
    by_queue: BTreeMap<Name, Vec<Arc<Class>>>,
    texts: BTreeSet<Name>,
    flags: BTreeSet<Name>,
}

/// The part of a request that narrows the hosts.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Limits {
    queues: Vec<Name>,
    values: Vec<(Name, Name)>,
}

/// The hosts and queues in which a job can get one resource.
#[derive(Clone, Default)]
pub struct Fit {
    pub placement: Placement,
    pub kinds: BTreeSet<GpuKind>,
    /// Some queue that fits the job is in service.
    pub is_reachable: bool,
    /// The job could also run on a host that lacks the resource.
    pub is_avoidable: bool,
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
        resources: &[(Name, GpuKind)],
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
        let queues: Vec<_> =
            host.queues.iter().map(|queue| (queue.name.clone(), queue.is_in_service())).collect();
        let features = (resources.iter().map(|(name, _)| name.clone()))
            .chain(values.iter().map(|(name, value)| feature(name, value)))
            .chain(queues.iter().filter(|(_, serves)| *serves).map(|(name, _)| feature(QUEUE, name)))
            .collect();
        let class = Arc::new(Class { resources: resources.to_vec(), values, queues });
        let members = self.classes.entry(Arc::clone(&class)).or_default();
        if members.is_empty() {
            for (queue, _) in &class.queues {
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
        Limits { queues: request.queues.clone(), values: values.collect() }
    }

    pub fn fit(&self, limits: &Limits, resource: &Name) -> Fit {
        let matcher = CompiledLimits::new(limits);
        let mut fit = Fit::default();
        let (mut queues, mut values) = (BTreeSet::new(), vec![BTreeSet::new(); matcher.values.len()]);
        let mut hosts = Vec::new();
        let in_queues = self.by_queue.iter().filter(|(queue, _)| matcher.allows(queue, None));
        for class in in_queues.flat_map(|(_, classes)| classes).collect::<BTreeSet<_>>() {
            let Some(offered) = matcher.values_of(class) else { continue };
            let kind = class.resources.iter().find(|(name, _)| name == resource).map(|(_, kind)| kind);
            // Unless the job names hosts, checking one host of the class is enough.
            for host in self.classes[class].iter().take(if matcher.names_hosts() { usize::MAX } else { 1 }) {
                let usable: Vec<_> =
                    class.queues.iter().filter(|(queue, _)| matcher.allows(queue, Some(host))).collect();
                let Some(kind) = kind.filter(|_| !usable.is_empty()) else {
                    fit.is_avoidable |= !usable.is_empty();
                    continue;
                };
                fit.kinds.insert(kind.clone());
                fit.is_reachable |= usable.iter().any(|(_, serves)| *serves);
                queues.extend(usable.iter().map(|(queue, _)| queue));
                for (seen, (name, value)) in values.iter_mut().zip(&offered) {
                    seen.insert(feature(name, value));
                }
                hosts.push(host.clone());
            }
        }
        // If no fitting queue is in service, require none, so that the job still shows under its hosts' GPU type.
        let serving = fit.is_reachable.then(|| queues.iter().map(|queue| feature(QUEUE, queue)).collect());
        let choices = values.into_iter().chain(serving).chain([BTreeSet::from([resource.clone()])]);
        let either = |names: BTreeSet<Name>| match names.first() {
            Some(only) if names.len() == 1 => Features::Has(only.clone()),
            _ => Features::Either(names.into_iter().map(Features::Has).collect()),
        };
        fit.placement = Placement {
            features: Some(Features::All(choices.map(either).collect())),
            only_nodes: (matcher.names_hosts() || hosts.is_empty()).then_some(hosts),
            partitions: queues.into_iter().cloned().collect(),
            ..Placement::default()
        };
        fit
    }
}

/// `Limits` with their patterns compiled.
#[derive(Default)]
struct CompiledLimits<'a> {
    /// The queue and host patterns from `-q`. The job may use any one of them.
    instances: Vec<(Pattern, Option<Pattern>)>,
    queue: Option<Pattern>,
    host: Option<Pattern>,
    values: Vec<(&'a Name, Pattern)>,
}

impl<'a> CompiledLimits<'a> {
    fn new(limits: &'a Limits) -> Self {
        // The members of a host group (`@name`) are not known, so a group excludes no host.
        let hosts =
            |text: &str| (!["", "*"].contains(&text) && !text.contains('@')).then(|| Pattern::new(text));
        let instances = limits.queues.iter().map(|instance| split_instance(instance));
        let instances = instances.map(|(queue, host)| (Pattern::new(&queue), hosts(&host))).collect();
        let mut matcher = Self { instances, ..Self::default() };
        for (name, value) in &limits.values {
            match name.as_str() {
                "hostname" => matcher.host = hosts(value),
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
            pattern.as_ref().zip(host).is_none_or(|(pattern, host)| pattern.matches_host(host))
        };
        let is_listed = self.instances.iter().any(|(queues, hosts)| queues.matches(queue) && on_host(hosts));
        (is_listed || self.instances.is_empty())
            && on_host(&self.host)
            && self.queue.as_ref().is_none_or(|pattern| pattern.matches(queue))
    }
}
