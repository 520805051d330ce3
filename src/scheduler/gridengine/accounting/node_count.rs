//! Works out how many nodes a run used, as no accounting field says so.

use std::num::NonZeroU64;

use foldhash::HashMap;

use crate::model::{Name, NodeCount};
use crate::scheduler::gridengine::environment::{Environment, Rule};
use crate::scheduler::gridengine::observations::RunId;

/// Far more hosts than parallel jobs use at once. Only tasks whose job never got a record pile up.
const MAX_TASK_HOSTS: usize = 100_000;

/// `hosts_seen` counts the master, and the other hosts of the run's task records.
pub fn node_count(
    slots: u64,
    hosts_seen: u64,
    environment: Environment,
    whole_hosts: Option<NonZeroU64>,
) -> NodeCount {
    match environment.master_slots {
        None => by_rule(slots, hosts_seen, environment.rule, whole_hosts),
        Some(on_master) if on_master >= slots => {
            by_rule(slots, hosts_seen, (on_master == slots).then_some(Rule::OneHost), None)
        }
        Some(on_master) => {
            match by_rule(slots - on_master, hosts_seen.max(2) - 1, environment.rule, whole_hosts) {
                NodeCount::Exact(others) => NodeCount::Exact(others + 1),
                NodeCount::AtLeast(others) => NodeCount::AtLeast(others + 1),
                NodeCount::Unknown => NodeCount::AtLeast(2),
            }
        }
    }
}

fn by_rule(slots: u64, hosts_seen: u64, rule: Option<Rule>, whole_hosts: Option<NonZeroU64>) -> NodeCount {
    // The rule is today's. If the record contradicts it, the job ran under another rule.
    let evenly =
        |each: NonZeroU64| (slots % each == 0).then(|| slots / each).filter(|&nodes| nodes >= hosts_seen);
    let exact = match rule {
        _ if hosts_seen >= slots => Some(hosts_seen),
        Some(Rule::OneHost) => (hosts_seen == 1).then_some(1),
        Some(Rule::SlotsOnEachHost(each)) => evenly(each),
        Some(Rule::Varying) | None => whole_hosts.and_then(evenly),
    };
    let by_size = whole_hosts.map(|each| slots.div_ceil(each.get()));
    match (exact, by_size.max((hosts_seen > 1).then_some(hosts_seen))) {
        (Some(nodes), _) => NodeCount::Exact(nodes),
        (None, Some(nodes)) => NodeCount::AtLeast(nodes),
        (None, None) => NodeCount::Unknown,
    }
}

/// The hosts from task records, kept until the record of their job is read.
#[derive(Default)]
pub struct TaskHosts {
    /// Each run's hosts, with the latest start of a task on each, in the file's own time unit.
    recent: HashMap<RunId, HashMap<Name, u64>>,
    older: HashMap<RunId, HashMap<Name, u64>>,
    recent_hosts: usize,
}

impl TaskHosts {
    pub fn add(&mut self, run: RunId, host: &str, start: u64) {
        if self.recent_hosts >= MAX_TASK_HOSTS / 2 {
            (self.older, self.recent_hosts) = (std::mem::take(&mut self.recent), 0);
        }
        let latest = self.recent.entry(run).or_default().entry(host.into()).or_insert_with(|| {
            self.recent_hosts += 1;
            start
        });
        *latest = start.max(*latest);
    }

    /// Gives each host of the run once.
    /// Tasks from before `start` belong to an earlier run, or to an earlier job of that number.
    pub fn take(&mut self, run: RunId, start: u64) -> Vec<Name> {
        let recent = self.recent.remove(&run).unwrap_or_default();
        self.recent_hosts -= recent.len();
        let tasks = recent.into_iter().chain(self.older.remove(&run).unwrap_or_default());
        let mut hosts: Vec<_> = tasks.filter(|&(_, latest)| latest >= start).map(|(host, _)| host).collect();
        hosts.sort_unstable();
        hosts.dedup();
        hosts
    }
}
