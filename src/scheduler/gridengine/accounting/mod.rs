//! The accounting file, which gets a record when a run or a parallel task ends.

pub mod category;
mod gpus;
mod node_count;
mod outcome;
pub mod record;

use std::collections::BTreeSet;
use std::sync::Arc;

use compact_str::ToCompactString;
use jiff::Timestamp;

use super::config::{GridEngineConfig, scope_remedy};
use super::environment::Rule;
use super::observations::{RunId, Spread};
use super::values;
use crate::model::{Detail, Name, NodeCount, Run};
use crate::scheduler::{BadRecord, LogParser};
use gpus::{Doubt, Evidence};
use node_count::{TaskHosts, node_count};
use record::{Record, given};

/// Advice names no more than this many resources or environments.
const MAX_NAMED: usize = 10;

/// What becomes of a run whose GPUs cannot be counted for sure.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Doubts {
    /// Leave the run's GPU time unknown, and tell the user once. Old files are mostly read for other figures.
    Advise,
    /// The record is reported as partly understood.
    Reject,
}

pub fn is_record(line: &[u8]) -> bool {
    Record::parse(&String::from_utf8_lossy(line)).is_ok()
}

pub fn end_time(line: &[u8]) -> Option<Timestamp> {
    values::epoch("", Record::parse(&String::from_utf8_lossy(line)).ok()?.end_time).ok()?
}

pub struct Parser {
    config: Arc<GridEngineConfig>,
    policy: Doubts,
    tasks: TaskHosts,
    doubts: BTreeSet<Doubt>,
    /// Parallel environments that left a node count inexact: `without_rule` has those with no known allocation rule,
    /// and `varying` the others.
    without_rule: BTreeSet<Name>,
    varying: BTreeSet<Name>,
}

impl Parser {
    pub fn new(config: Arc<GridEngineConfig>, policy: Doubts) -> Self {
        let (doubts, without_rule, varying) = Default::default();
        Self { config, policy, tasks: TaskHosts::default(), doubts, without_rule, varying }
    }

    fn add_nodes(
        &mut self,
        run: &mut Run,
        id: RunId,
        record: &Record<'_>,
        rule: Option<Rule>,
    ) -> Option<Spread> {
        let environment = given(&record.granted_pe);
        let task_hosts =
            if environment.is_some() { self.tasks.take(id, record.start_time) } else { Vec::new() };
        let Some((start, end)) = run.start.zip(run.end) else {
            run.node_count = NodeCount::Exact(0);
            return None;
        };
        let master = Name::from(record.hostname.as_ref());
        run.hosts.extend(given(&master).map(Name::from));
        let Some(environment) = environment.filter(|_| record.slots > 1) else {
            run.node_count = NodeCount::Exact(1);
            return None;
        };
        let seen = self
            .config
            .observations
            .spread(id, start, end)
            .filter(|spread| spread.iter().any(|(host, _)| *host == master));
        if let Some(spread) = &seen {
            run.hosts.extend(spread.iter().map(|(host, _)| host.clone()).filter(|host| *host != master));
            run.node_count = NodeCount::Exact(spread.len() as u64);
            return seen;
        }
        run.hosts.extend(task_hosts.into_iter().filter(|host| *host != master));
        run.node_count =
            node_count(record.slots, run.hosts.len().max(1) as u64, rule, self.config.slots_per_node);
        let open = if rule.is_none() { &mut self.without_rule } else { &mut self.varying };
        if !matches!(run.node_count, NodeCount::Exact(_))
            && open.len() < MAX_NAMED
            && !open.contains(environment)
        {
            open.insert(environment.into());
        }
        None
    }
}

/// A run with only what the record states, and nothing inferred.
fn bare_run(record: &Record<'_>, task: Option<u64>) -> Result<Run, BadRecord> {
    let submit = values::epoch("submission_time", record.submission_time)?;
    let start = values::epoch("start_time", record.start_time)?;
    let end = values::epoch("end_time", record.end_time)?;
    if start.is_some() && end.is_none() {
        return Err(BadRecord::new("it has a start but no end, so its time is unknown"));
    }
    let seconds = start.zip(end).map_or(0, |(start, end)| values::seconds_between(start, end));
    Ok(Run {
        job_id: record.job_number.to_compact_string(),
        task,
        user: record.owner.as_ref().into(),
        account: given(&record.project).unwrap_or_default().into(),
        partition: given(&record.qname).unwrap_or_default().into(),
        reservation: (record.arid > 0).then(|| record.arid.to_compact_string()),
        outcome: Some(outcome::outcome(record, seconds)),
        submit,
        start,
        end,
        seconds,
        cpus: Some(record.slots),
        detail: Detail::Slots {
            slots: record.slots,
            parallel_environment: given(&record.granted_pe).map(Name::from),
        },
        ..Run::default()
    })
}

impl LogParser for Parser {
    fn parse(&mut self, line: &[u8], runs: &mut Vec<Run>) -> Result<(), BadRecord> {
        let line = String::from_utf8_lossy(line);
        let record = Record::parse(&line)?;
        let id = (record.job_number, (record.task_number > 0).then_some(record.task_number));
        // A parallel task's record repeats the whole job's slots and requests, so only its host is used.
        if given(&record.pe_taskid).is_some() {
            given(&record.hostname).inspect(|host| self.tasks.add(id, host, record.start_time));
            return Ok(());
        }
        let mut run = bare_run(&record, id.1)?;
        let mut environment = self.config.environment(given(&record.granted_pe));
        if record.slots > 1 {
            environment.rule =
                category::option(&record.category, "-par").and_then(Rule::parse).or(environment.rule);
        }
        let spread = self.add_nodes(&mut run, id, &record, environment.rule);
        let evidence = Evidence { config: &self.config, record: &record, environment, spread };
        let doubt =
            evidence.add_gpus(&mut run, |doubt| self.policy == Doubts::Advise || *doubt != Doubt::Nodes)?;
        runs.push(run);
        match doubt {
            Some(doubt) if self.policy == Doubts::Reject => return Err(BadRecord::new(explain(&doubt))),
            Some(doubt) if self.doubts.len() < MAX_NAMED => _ = self.doubts.insert(doubt),
            _ => {}
        }
        Ok(())
    }

    fn advice(&self) -> Vec<String> {
        let list = |names: &BTreeSet<Name>| Vec::from_iter(names.iter().map(Name::as_str)).join(", ");
        let mut open = Vec::new();
        if let Some(first) = self.without_rule.first() {
            open.push(format!(
                "give the allocation rule of {}, as in --gridengine.pe {first}=24 or --gridengine.pe {first}='$pe_slots'",
                list(&self.without_rule)
            ));
        }
        if !self.varying.is_empty() {
            open.push(format!("the rule of {} does not fix the count", list(&self.varying)));
        }
        if !open.is_empty() && self.config.slots_per_node.is_none() {
            open.push("if jobs get whole hosts, set --gridengine.slots-per-node N".to_owned());
        }
        let nodes =
            (!open.is_empty()).then(|| format!("some node counts are not exact: {}", open.join("; ")));
        nodes.into_iter().chain(self.doubts.iter().map(explain)).collect()
    }
}

fn explain(doubt: &Doubt) -> String {
    match doubt {
        Doubt::Scope(resource) => format!(
            "the GPU time of parallel jobs is unknown, as records do not say how {resource} is charged; {}",
            scope_remedy(resource)
        ),
        Doubt::Environment(name) => {
            format!("the GPU time of jobs in {name} depends on their nodes; set --gridengine.pe {name}=RULE")
        }
        Doubt::Nodes => "the GPUs of a parallel job depend on how it was spread, which was not recorded, \
            so only the least that it can have had is given"
            .to_owned(),
    }
}
