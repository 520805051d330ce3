//! `bqueues -l`, `blimits -c` and `bresources -g -l`: the settings that can keep a job off an idle GPU.

use std::collections::BTreeMap;

use super::queues::QueueHosts;
use crate::model::{Gap, GapKind, Name};

#[derive(Debug, Default)]
pub struct Policy {
    pub queues: BTreeMap<Name, QueueSettings>,
    pub limits: Vec<ListedLimit>,
    /// The `HOSTS` of each pool from which hosts or slots are guaranteed.
    pub guarantees: Vec<String>,
    /// A gap for each command that gave no answer.
    pub unread: Vec<Gap>,
}

#[derive(Debug, Default)]
pub struct QueueSettings {
    pub is_restricted: bool,
    pub max_seconds: Option<u64>,
    pub has_run_window: bool,
    /// `RES_REQ` chooses hosts by something that is not read.
    pub selects_hosts: bool,
}

/// A `Limit` section of `lsb.resources`. An empty list of queues or hosts means all of them.
#[derive(Debug, Clone, Default)]
pub struct ListedLimit {
    /// The limit is on some users, projects or applications, or on each of them.
    pub is_selective: bool,
    pub queues: String,
    pub each_queue: bool,
    pub hosts: String,
    pub each_host: bool,
    pub slots: Option<u64>,
    pub jobs: Option<u64>,
    pub gpus: Option<u64>,
}

/// Reads `QUEUE: gpu`, `USERS: lab/`, and `RUNLIMIT` above `1440.0 min`. The maximum follows the default.
pub fn queues(text: &str) -> BTreeMap<Name, QueueSettings> {
    let (mut found, mut before) = (Vec::<(Name, QueueSettings)>::new(), "");
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let heading = std::mem::replace(&mut before, line);
        let (key, value) = line.split_once(':').map_or(("", ""), |(key, value)| (key, value.trim()));
        match (key, found.last_mut()) {
            ("QUEUE", _) => found.push((value.into(), QueueSettings::default())),
            ("USERS", Some((_, queue))) => queue.is_restricted = !matches!(value, "all" | "all users"),
            ("RUN_WINDOW" | "RUN_WINDOWS", Some((_, queue))) => queue.has_run_window = true,
            ("RES_REQ", Some((_, queue))) => queue.selects_hosts = selects_hosts(value),
            (_, Some((_, queue))) if heading.split_whitespace().any(|word| word == "RUNLIMIT") => {
                let mut times =
                    line.split(" min").map(|part| part.split_whitespace().last()?.parse::<f64>().ok());
                let minutes = times.nth(usize::from(heading.contains("CPULIMIT"))).flatten();
                queue.max_seconds = minutes.map(|minutes| (minutes * 60.0) as u64).or(queue.max_seconds);
            }
            _ => {}
        }
    }
    found.into_iter().collect()
}

/// Whether `select[]` has a term other than those that any working GPU host meets, such as `type==any` and `mem>100`.
fn selects_hosts(requirement: &str) -> bool {
    let sections = requirement.split("select[").skip(1).filter_map(|rest| rest.split(']').next());
    let mut terms =
        sections.flat_map(|section| section.split("&&")).map(|term| term.replace([' ', '(', ')'], ""));
    terms.any(|term| {
        let is_a_minimum = term
            .split_once('>')
            .is_some_and(|(name, _)| ["ngpus", "ngpus_physical", "mem", "swp", "tmp"].contains(&name));
        !is_a_minimum && !matches!(term.as_str(), "" | "type==any" | "type==local")
    })
}

/// Reads `Begin Limit`, `PER_HOST = gpus/` and `RESOURCE = [ngpus_physical,4]` or `ngpus_physical = 4`.
pub fn limits(text: &str) -> Vec<ListedLimit> {
    let mut found = Vec::<ListedLimit>::new();
    for line in text.lines().map(str::trim) {
        found.extend((line == "Begin Limit").then(ListedLimit::default));
        let Some(((key, value), limit)) = line.split_once('=').zip(found.last_mut()) else { continue };
        let (key, value) = (key.trim(), value.trim());
        let number = |text: &str| text.trim_matches([' ', ',']).parse::<f64>().ok().map(|most| most as u64);
        match key {
            "QUEUES" | "PER_QUEUE" => {
                (limit.queues, limit.each_queue) = (value.to_owned(), key == "PER_QUEUE")
            }
            "HOSTS" | "PER_HOST" => (limit.hosts, limit.each_host) = (value.to_owned(), key == "PER_HOST"),
            "USERS" | "PROJECTS" | "LIC_PROJECTS" | "APPS" => limit.is_selective |= value != "all",
            "SLOTS" => limit.slots = number(value),
            "JOBS" => limit.jobs = number(value),
            "ngpus_physical" => limit.gpus = number(value),
            "RESOURCE" => {
                let gpus = value.split_once("[ngpus_physical").and_then(|(_, rest)| rest.split(']').next());
                limit.gpus = gpus.and_then(number).or(limit.gpus);
            }
            _ => limit.is_selective |= key.starts_with("PER_"),
        }
    }
    found
}

/// Reads `GUARANTEED RESOURCE POOL: lab`, `TYPE: hosts` and `HOSTS: gpu01 hopper/`. Pools of licences hold no host.
pub fn guarantees(text: &str) -> Vec<String> {
    let hosts = |pool: &str| {
        let value = |key| pool.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let holds_hosts = !value("TYPE:").is_some_and(|kind| kind.starts_with("resource"));
        holds_hosts.then(|| value("HOSTS:").unwrap_or("all").to_owned())
    };
    text.split("GUARANTEED RESOURCE POOL").skip(1).filter_map(hosts).collect()
}

impl Policy {
    /// The gaps of a site whose queues with GPUs are `queues`.
    pub fn gaps<'a>(&self, mut queues: impl Iterator<Item = &'a QueueHosts> + Clone) -> Vec<Gap> {
        let has_window =
            |queue: &QueueHosts| self.queues.get(&queue.queue_name).is_some_and(|own| own.has_run_window);
        let found = [
            (queues.clone().any(has_window), "RUN_WINDOW", "A job has to end within its queue's run window"),
            (queues.any(QueueHosts::limits_each_user), "UJOB_LIMIT", "A queue limits each user's slots"),
            (!self.limits.is_empty(), "lsb.resources", "lsb.resources has limits"),
            (!self.guarantees.is_empty(), "guarantees", "Hosts or slots are guaranteed to service classes"),
        ];
        let found = found.into_iter().filter(|&(is_so, ..)| is_so);
        self.unread
            .iter()
            .cloned()
            .chain(found.map(|(_, detail, subject)| unapplied(detail, subject, None)))
            .collect()
    }
}

/// The gap for limits that are not applied to each job. A waiting job's own reason still tells of them.
pub fn unapplied(detail: &str, subject: &str, remedy: Option<String>) -> Gap {
    Gap {
        gap: GapKind::Limits,
        detail: detail.into(),
        effect: format!("{subject}, so not every job may be able to have the free GPUs."),
        remedy,
    }
}
