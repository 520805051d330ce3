//! The limits that all jobs of some queues or hosts share, and the idle GPUs that they put in doubt.

use std::collections::{BTreeSet, HashMap};

use super::policy::ListedLimit;
use super::queues::{self, Groups};
use crate::model::{Name, Node, Partition, Run, Touches, Unmodelled};

pub struct SharedLimit {
    setting: &'static str,
    listed: ListedLimit,
    /// `None` for all queues, or all hosts.
    queues: Option<BTreeSet<Name>>,
    hosts: Option<BTreeSet<Name>>,
}

impl SharedLimit {
    /// `None` for a limit that leaves the GPUs to some jobs however much of it is used.
    pub fn new(
        setting: &'static str,
        listed: &ListedLimit,
        (all_queues, all_hosts): (&BTreeSet<&str>, &BTreeSet<&str>),
        groups: &Groups,
    ) -> Option<Self> {
        listed.slots.or(listed.jobs).or(listed.gpus).filter(|_| !listed.is_selective)?;
        let members = |list: &str, all| {
            let members =
                queues::members(Some(list).filter(|list| !["", "all"].contains(list))?, all, groups)?;
            Some(members.into_iter().map(Name::from).collect())
        };
        let (queues, hosts) = (members(&listed.queues, all_queues), members(&listed.hosts, all_hosts));
        Some(Self { setting, listed: listed.clone(), queues, hosts })
    }

    /// What the count is kept under for a job of this queue on this host, if the limit covers it.
    fn key<'a>(&self, queue: &'a str, host: &'a str) -> Option<(&'a str, &'a str)> {
        let part = |members: &Option<BTreeSet<Name>>, each, name: &'a str| {
            members.as_ref().is_none_or(|members| members.contains(name)).then_some(if each {
                name
            } else {
                ""
            })
        };
        part(&self.queues, self.listed.each_queue, queue).zip(part(&self.hosts, self.listed.each_host, host))
    }

    /// Marks the nodes, or else the queues, in which less is left than there are idle GPUs. Nothing is known to be left
    /// while the running jobs are not known.
    pub fn apply(&self, running: Option<&[Run]>, nodes: &mut [Node], partitions: &mut [Partition]) {
        // A job is taken to spread evenly over its hosts.
        let mut used = HashMap::<_, [f64; 3]>::new();
        for run in running.unwrap_or_default() {
            let gpus: u64 = run.gpus.iter().map(|held| held.count).sum();
            let jobs = if self.listed.each_host { run.hosts.len() as u64 } else { 1 };
            for key in run.hosts.iter().filter_map(|host| self.key(&run.partition, host)) {
                for (sum, amount) in
                    used.entry(key).or_default().iter_mut().zip([run.cpus.unwrap_or(1), jobs, gpus])
                {
                    *sum += amount as f64 / run.hosts.len() as f64;
                }
            }
        }
        let left_in = |queue: &str, host: &str| {
            let key = self.key(queue, host)?;
            let most = [self.listed.slots, self.listed.jobs, self.listed.gpus];
            let each = most.into_iter().zip(used.get(&key).copied().unwrap_or_default());
            let left = each.filter_map(|(most, used)| Some(most?.saturating_sub(used.round() as u64))).min();
            Some(running.and(left).unwrap_or(0))
        };
        let doubt = Unmodelled::new(self.setting, Touches::AllJobs);
        for node in nodes {
            let idle: u64 =
                node.devices.iter().map(|devices| devices.total.saturating_sub(devices.allocated)).sum();
            let (host, queues) =
                (node.name.clone(), node.partitions.clone().unwrap_or(vec![Name::default()]));
            let short: Vec<_> = (queues.iter())
                .filter_map(|queue| Some((queue, left_in(queue, &host)?)))
                .filter(|&(_, left)| left < idle)
                .collect();
            if short.len() == queues.len() && !node.unmodelled.contains(&doubt) {
                node.unmodelled.push(doubt.clone());
            }
            for &(queue, left) in short.iter().filter(|_| short.len() < queues.len()) {
                let partition = partitions.iter_mut().find(|partition| partition.name == queue);
                if left == 0 && self.listed.each_host && running.is_some() {
                    node.down_in.push(queue.clone());
                } else if let Some(partition) =
                    partition.filter(|partition| !partition.unmodelled.contains(&doubt))
                {
                    partition.unmodelled.push(doubt.clone());
                }
            }
        }
    }
}
