//! What the resource quotas leave in a queue instance, for a job of no particular user or project.

use foldhash::HashMap;

use super::pools::{HostUse, SLACK};
use crate::model::Name;
use crate::scheduler::gridengine::answers::qhost::{ExecHost, Hosts};
use crate::scheduler::gridengine::answers::quotas::{self, Rule};
use crate::scheduler::gridengine::config::GridEngineConfig;
use crate::scheduler::gridengine::pattern::Pattern;
use crate::scheduler::gridengine::values;

const SLOTS: &str = "slots";

/// A `Rule` with its patterns compiled.
#[derive(Debug)]
pub struct Quota {
    /// The rule is for every job in its queues and hosts, whoever submits it.
    is_for_all: bool,
    each_user: bool,
    queues: (Pattern, bool),
    hosts: (Pattern, bool),
    limits: Vec<(Name, Name)>,
}

impl Quota {
    pub fn new(rule: Rule) -> Self {
        let compiled = |filter: &str| {
            let (text, each) = quotas::pattern(filter);
            (Pattern::new(&text), each)
        };
        Self {
            is_for_all: ["", "*", "{*}"].contains(&rule.users.as_str()) && !rule.has_other_filter,
            each_user: rule.users.starts_with('{'),
            queues: compiled(&rule.queues),
            hosts: compiled(&rule.hosts),
            limits: rule.limits,
        }
    }

    /// Whether the rule only gives each host its slots, so that the hosts' room says all that it does.
    pub fn is_room_of_hosts(&self) -> bool {
        self.is_for_all
            && !self.each_user
            && self.hosts.1
            && self.limits.iter().all(|(name, _)| name == SLOTS)
    }
}

/// One limit as it stands in a queue instance.
pub struct QuotaLeft<'a> {
    pub resource: &'a Name,
    /// 0 if the limit cannot be worked out.
    pub left: u64,
    pub is_slots_of_host: bool,
}

/// A limit's address, with the queue and the host if each of those has a count of its own.
type Counter<'a> = (*const (Name, Name), &'a str, &'a str);

pub struct QuotaUsage<'a> {
    config: &'a GridEngineConfig,
    used: HashMap<Counter<'a>, f64>,
}

impl<'a> QuotaUsage<'a> {
    /// The jobs that an earlier rule takes by their user are counted too, which can only understate what is left.
    pub fn new(config: &'a GridEngineConfig, hosts: &'a Hosts, uses: &HashMap<&Name, HostUse<'_>>) -> Self {
        let mut usage = Self { config, used: HashMap::default() };
        for host in &hosts.hosts {
            for queue in host.queues.iter().filter(|queue| queue.slots_used > 0) {
                for (_, (name, _), counter) in usage.limits(&queue.name, &host.name) {
                    let amount = match uses.get(&host.name) {
                        _ if name == SLOTS => queue.slots_used as f64,
                        host_use => host_use.map_or(0.0, |host_use| host_use.used(name, Some(&queue.name))),
                    };
                    *usage.used.entry(counter).or_default() += amount;
                }
            }
        }
        usage
    }

    /// The limits of the first rule in each set that is for all jobs of the instance.
    fn limits(&self, queue: &'a str, host: &'a str) -> Vec<(&'a Quota, &'a (Name, Name), Counter<'a>)> {
        let (config, mut found) = (self.config, Vec::new());
        let covers = |quota: &&Quota| {
            quota.queues.0.matches(queue) && config.policy.groups.matches(&quota.hosts.0, host)
        };
        for set in &config.quotas {
            let mut rules = set.iter().filter(covers).enumerate();
            let Some((earlier_rules, quota)) = rules.find(|(_, quota)| quota.is_for_all) else { continue };
            let own = |each: bool, name| if each { name } else { "" };
            // After rules for some users, a limit of 0 only bars the others, as an access list does. Any other limit on
            // each user leaves the GPUs to the next.
            let binds = |most: &Name| if most == "0" { earlier_rules == 0 } else { !quota.each_user };
            for limit in quota.limits.iter().filter(|(_, most)| binds(most)) {
                let counter =
                    (std::ptr::from_ref(limit), own(quota.queues.1, queue), own(quota.hosts.1, host));
                found.push((quota, limit, counter));
            }
        }
        found
    }

    pub fn left(&self, queue: &'a str, host: &'a ExecHost) -> Vec<QuotaLeft<'a>> {
        let left = |(quota, (resource, most), counter): (&Quota, &'a (Name, Name), _)| {
            let most = limit_on(host, most);
            QuotaLeft {
                resource,
                left: (most.unwrap_or(0.0) - self.used.get(&counter).unwrap_or(&0.0) + SLACK) as u64,
                is_slots_of_host: resource == SLOTS && quota.hosts.1 && most.is_some(),
            }
        };
        self.limits(queue, &host.name).into_iter().map(left).collect()
    }
}

/// Works out `8`, `$num_proc` or `$num_proc*2`.
fn limit_on(host: &ExecHost, limit: &str) -> Option<f64> {
    let factor = |text: &str| match text.strip_prefix('$') {
        Some(name) => values::amount(&host.value(name)?.text),
        None => values::amount(text),
    };
    limit.split('*').map(factor).product()
}
