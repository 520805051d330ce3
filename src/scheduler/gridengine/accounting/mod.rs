//! The accounting file, which gets a record when a run or a parallel task ends.

pub mod category;
mod doubts;
mod gpus;
mod node_count;
mod outcome;
pub mod record;

use std::collections::BTreeSet;
use std::sync::Arc;

use compact_str::ToCompactString;
use jiff::Timestamp;

use super::config::GridEngineConfig;
use super::environment::Environment;
use super::observations::{RunId, Spread};
use super::values;
use crate::model::{Detail, Name, NodeCount, Run};
use crate::scheduler::{BadRecord, LogParser, check_times, distrust_times};
pub use doubts::needs_a_setting;
use gpus::Evidence;
use node_count::{TaskHosts, node_count};
use record::{Record, given};

/// Advice names no more than this many environments.
const MAX_NAMED: usize = 10;

/// `ru_wallclock` is the end minus the start, but may be rounded or cut.
const TOLERANCE_SECONDS: u64 = 60;

pub fn is_record(line: &[u8]) -> bool {
    Record::parse(&String::from_utf8_lossy(line)).is_ok()
}

pub fn end_time(line: &[u8]) -> Option<Timestamp> {
    values::epoch("", Record::parse(&String::from_utf8_lossy(line)).ok()?.end_time).ok()?
}

pub struct Parser {
    config: Arc<GridEngineConfig>,
    now: Timestamp,
    tasks: TaskHosts,
    has_started_runs: bool,
    has_gpu_runs: bool,
    /// Parallel environments that left a node count inexact: `without_rule` has those with no known allocation rule,
    /// and `varying` the others.
    without_rule: BTreeSet<Name>,
    varying: BTreeSet<Name>,
}

impl Parser {
    pub fn new(config: Arc<GridEngineConfig>, now: Timestamp) -> Self {
        let (tasks, has_started_runs, has_gpu_runs, without_rule, varying) = Default::default();
        Self { config, now, tasks, has_started_runs, has_gpu_runs, without_rule, varying }
    }

    fn add_nodes(
        &mut self,
        run: &mut Run,
        id: RunId,
        record: &Record<'_>,
        settings: Environment,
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
            node_count(record.slots, run.hosts.len().max(1) as u64, settings, self.config.slots_per_node);
        let open = if settings.rule.is_none() { &mut self.without_rule } else { &mut self.varying };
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
        department: given(&record.department).map(Name::from),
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
            environment = environment.overridden(category::arguments(&record.category, "-par"));
        }
        let spread = self.add_nodes(&mut run, id, &record, environment);
        Evidence { config: &self.config, record: &record, environment, spread }.add_gpus(&mut run)?;
        let recorded = Some(record.usage.rusage.ru_wallclock.round() as u64).filter(|seconds| *seconds > 0);
        // Unlike other schedulers' lengths, this one includes suspension, so it cannot be the shorter one either.
        let differs = recorded.is_some_and(|recorded| recorded.abs_diff(run.seconds) > TOLERANCE_SECONDS);
        if differs && (run.start.is_some() || record.failed == 0) {
            distrust_times(&mut run, recorded, self.now);
        } else {
            check_times(&mut run, recorded, self.now);
        }
        self.has_started_runs |= run.start.is_some();
        self.has_gpu_runs |= run.uses_gpus();
        runs.push(run);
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
        let is_known = self.config.resources.iter().any(|resource| self.config.kinds.has(&resource.name));
        let gpus = (self.has_started_runs && !self.has_gpu_runs && !is_known).then(|| {
            "no job of a file has a GPU; name the consumables that count them with --gridengine.resource"
                .to_owned()
        });
        nodes.into_iter().chain(gpus).collect()
    }
}
