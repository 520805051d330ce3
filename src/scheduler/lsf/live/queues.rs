//! `bqueues` and `bmgroup`: which hosts each queue sends jobs to.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;

use super::json;
use crate::model::Name;
use crate::scheduler::BadRecord;

/// The members of each host group, with groups within groups already expanded.
pub type Groups = HashMap<Name, Vec<Name>>;

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub struct QueueHosts {
    pub queue_name: Name,
    status: Name,
    hosts: String,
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

    /// Whether the queue is inactive. A closed queue is not down: it takes no new job, but starts those that it has.
    pub fn is_down(&self) -> bool {
        self.status.contains("Inact")
    }

    /// Whether the queue may name a host group. The slash that marks a group is not relied on.
    pub fn names_more_than(&self, hosts: &BTreeSet<Name>) -> bool {
        let mut names = self.hosts.split_ascii_whitespace().map(|word| split_member(word).1);
        names.any(|name| !matches!(name, "all" | "others" | "none" | "-") && !hosts.contains(name))
    }

    /// The hosts among `all` that the queue uses, or `None` if it names an unknown group.
    pub fn members<'a>(&self, all: &BTreeSet<&'a str>, groups: &Groups) -> Option<BTreeSet<&'a str>> {
        let (mut included, mut excluded) = (BTreeSet::new(), BTreeSet::new());
        let mut includes_any = false;
        for (sign, name, marks) in self.hosts.split_ascii_whitespace().map(split_member) {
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
}
