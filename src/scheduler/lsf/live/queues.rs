//! `bqueues` and `bmgroup`: which hosts each queue sends jobs to.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;

use super::json;
use super::policy::{ListedLimit, QueueSettings};
use crate::model::{Access, Name, Partition, Touches, Unmodelled};
use crate::scheduler::BadRecord;

/// The members of each host group, with groups within groups already expanded.
pub type Groups = HashMap<Name, Vec<Name>>;

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub struct QueueHosts {
    pub queue_name: Name,
    status: Name,
    pub hosts: String,
    /// The most slots of the queue in all, for each user, for each processor and on each host.
    #[serde(default)]
    max: Name,
    #[serde(default)]
    jl_u: Name,
    #[serde(default)]
    jl_p: Name,
    #[serde(default)]
    jl_h: Name,
}

/// Reads `gpus   gpu01 gpu02`.
pub fn groups(text: &str) -> Groups {
    let rows = text.lines().skip_while(|line| !line.starts_with("GROUP_NAME")).skip(1);
    let group = |row: &str| {
        // The administrators of a group follow in brackets.
        let mut words = row.split('(').next()?.split_ascii_whitespace().map(Name::from);
        Some((words.next()?, words.collect()))
    };
    rows.filter_map(group).collect()
}

/// Splits `~gpus/+2` into `~`, `gpus` and `/+2`.
pub fn split_member(word: &str) -> (&str, &str, &str) {
    let (sign, rest) = word.split_at(usize::from(word.starts_with('~')));
    let (name, marks) = rest.split_at(rest.find(['/', '+', '!']).unwrap_or(rest.len()));
    (sign, name, marks)
}

impl QueueHosts {
    /// Reads `{"QUEUE_NAME":"gpu","STATUS":"Open:Active","HOSTS":"gpus\/ gpu09+1"}`.
    pub fn parse(record: &str) -> Result<Self, BadRecord> {
        json::parse(record)
    }

    /// The queue as a partition. A closed queue is not down: it takes no new job, but starts those that it has.
    pub fn partition(&self, settings: Option<&QueueSettings>) -> Partition {
        let down = self.status.contains("Inact");
        let has_every_host = matches!(self.hosts.trim(), "" | "-" | "all");
        let unmodelled = [
            ("queue status", !down && !self.status.contains("Active")),
            ("PJOB_LIMIT", self.jl_p.parse().is_ok_and(|slots: f64| slots < 1.0)),
            // A queue that lists its hosts is taken to be able to use them.
            ("RES_REQ", has_every_host && settings.is_some_and(|settings| settings.selects_hosts)),
        ];
        Partition {
            name: self.queue_name.clone(),
            down,
            access: Access {
                other: settings.is_some_and(|settings| settings.is_restricted),
                ..Access::default()
            },
            max_job_seconds: settings.and_then(|settings| settings.max_seconds),
            max_cpus_per_node: self.jl_h.parse().ok(),
            unmodelled: (unmodelled.into_iter().filter(|&(_, is_so)| is_so))
                .map(|(setting, _)| Unmodelled::new(setting, Touches::AllJobs))
                .collect(),
            ..Partition::default()
        }
    }

    /// The queue's `QJOB_LIMIT`, in the form of a limit of `lsb.resources`.
    pub fn limit(&self) -> ListedLimit {
        ListedLimit {
            queues: self.queue_name.to_string(),
            slots: self.max.parse().ok(),
            ..ListedLimit::default()
        }
    }

    pub fn limits_each_user(&self) -> bool {
        self.jl_u.parse::<u64>().is_ok()
    }
}

/// Whether the list may name a host group. The slash that marks a group is not relied on.
pub fn names_more_than(list: &str, hosts: &BTreeSet<&str>) -> bool {
    let mut names = list.split_ascii_whitespace().map(|word| split_member(word).1);
    names.any(|name| !matches!(name, "all" | "others" | "none" | "-") && !hosts.contains(name))
}

/// Those among `all` that a list such as `gpus/ ~gpu09` names, or `None` if it names an unknown group.
pub fn members<'a>(list: &str, all: &BTreeSet<&'a str>, groups: &Groups) -> Option<BTreeSet<&'a str>> {
    let (mut included, mut excluded) = (BTreeSet::new(), BTreeSet::new());
    let mut includes_any = false;
    for (sign, name, marks) in list.split_ascii_whitespace().map(split_member) {
        includes_any |= sign.is_empty();
        let hosts = if sign.is_empty() { &mut included } else { &mut excluded };
        let alone = [Name::from(name)];
        let members = match groups.get(name) {
            Some(members) => &members[..],
            None if marks.starts_with('/') => return None,
            None => &alone,
        };
        for member in members {
            match member.as_str() {
                "all" | "others" | "-" => hosts.extend(all),
                host => hosts.extend(all.get(host)),
            }
        }
    }
    Some(if includes_any { &included } else { all } - &excluded)
}
