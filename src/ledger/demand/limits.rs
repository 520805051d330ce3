//! How much each limit still allows, after the running jobs and the waiting jobs that would start first.

use crate::ledger::inventory::{Bounds, JobAmounts};
use crate::ledger::running::{Applied, LimitLevel, LimitUsage, Rules, Used, WHOLE_NODE};
use crate::model::{Limit, Measure, Scope};

/// A limit that keeps a job from starting.
pub struct ReachedLimit<'a> {
    pub level: LimitLevel,
    /// The limit, with the value that it has for this job.
    pub limit: Limit,
    /// The job's partition in which the limit applies.
    pub partition: &'a str,
    /// How much of the limit is taken by this job, by running jobs, and by waiting jobs that would start first.
    pub asked: Bounds,
    pub running: u64,
    pub ahead: u64,
    pub(super) counter: usize,
}

impl ReachedLimit<'_> {
    /// Whether the job alone breaks the limit, so that waiting cannot help.
    pub fn is_final(&self) -> bool {
        breaks(&self.limit, self.limit.value, self.asked)
    }
}

fn breaks(limit: &Limit, value: u64, asked: Bounds) -> bool {
    if limit.measure == Measure::Minimum { asked.most < value } else { asked.least > value }
}

/// The use of each limit. Where an amount is in doubt the least counts, so no job is held back that might start.
pub struct Tally(Vec<Used>);

impl Tally {
    pub fn new(usage: &LimitUsage) -> Self {
        Self(usage.running.clone())
    }

    /// How many more such jobs may start.
    pub fn jobs_left(&self, usage: &LimitUsage, rules: &Rules, job: &JobAmounts<'_>) -> u64 {
        rules
            .applied
            .iter()
            .map(|&applied| self.left_under(usage, rules, applied, job))
            .min()
            .unwrap_or(u64::MAX)
    }

    fn left_under(&self, usage: &LimitUsage, rules: &Rules, applied: Applied, job: &JobAmounts<'_>) -> u64 {
        let Some(value) = applied.value else { return u64::MAX };
        let (limit, used) = (&usage.limit(applied.counter).1, &self.0[applied.counter]);
        let asked = job.under(limit, true, rules.request_factor);
        if breaks(limit, value, asked) {
            return 0;
        }
        // The minutes of other jobs do not count against a job whose own count for nothing, except for each user.
        let is_exempt =
            limit.measure == Measure::Minutes && rules.usage_factor == 0.0 && limit.scope != Scope::EachUser;
        let left = value.saturating_sub(used.amount.least);
        if !limit.adds_running_jobs() || asked.least == 0 || is_exempt {
            u64::MAX
        } else if limit.counts_shared_nodes() {
            jobs_on_nodes(used, left, job)
        } else {
            let each = job.under(limit, false, rules.usage_factor).least;
            let further = |rest: u64| rest.checked_div(each).map_or(u64::MAX, |jobs| jobs.saturating_add(1));
            left.checked_sub(asked.least).map_or(0, further)
        }
    }

    pub fn start(&mut self, usage: &LimitUsage, rules: &Rules, job: &JobAmounts<'_>, jobs: u64) {
        for &Applied { counter, .. } in rules.applied.iter().filter(|_| jobs > 0) {
            let (limit, used) = (&usage.limit(counter).1, &mut self.0[counter]);
            if limit.counts_shared_nodes() {
                put_on_nodes(used, job, jobs);
            } else if limit.adds_running_jobs() {
                let each = job.under(limit, false, rules.usage_factor).least;
                used.amount.least = used.amount.least.saturating_add(each.saturating_mul(jobs));
            }
        }
    }

    /// Of the limits that stop the job, the one that will last longest.
    /// `scheduler_reason` is given if the scheduler says that a limit stops the job. Then one in doubt will do.
    pub fn reached<'a>(
        &self,
        usage: &LimitUsage,
        rules: &Rules,
        job: &JobAmounts<'_>,
        scheduler_reason: Option<&str>,
        partition: &'a str,
    ) -> Option<ReachedLimit<'a>> {
        let describe = |Applied { counter, value }| {
            let (level, limit) = usage.limit(counter).clone();
            let limit = Limit { value: value.unwrap_or(limit.value), ..limit };
            let (asked, running) =
                (job.under(&limit, true, rules.request_factor), usage.running[counter].amount);
            let is_used_up = running.least.saturating_add(asked.least) > limit.value;
            let ahead = if is_used_up { 0 } else { self.0[counter].amount.least - running.least };
            ReachedLimit { level, limit, partition, asked, running: running.least, ahead, counter }
        };
        let in_doubt = || scheduler_reason.into_iter().flat_map(|_| usage.doubtful(rules, job)).map(describe);
        // Of the limits on past use that the reason may mean, take the one with the least left.
        let named = in_doubt().filter_map(|reached| {
            let past = reached.limit.past.as_ref().filter(|past| scheduler_reason == Some(&past.reason))?;
            Some((reached.limit.value.saturating_sub(past.minutes.unwrap_or(0)), reached))
        });
        let named = named.min_by_key(|&(left, _)| left).map(|(_, reached)| reached);
        let stops =
            rules.applied.iter().copied().filter(|&applied| self.left_under(usage, rules, applied, job) == 0);
        let longest = stops.map(describe).chain(named).min_by_key(|reached| {
            (!reached.is_final(), reached.limit.measure != Measure::PastMinutes, reached.ahead)
        });
        longest.or_else(|| in_doubt().find(|reached| reached.limit.past.is_none()))
    }
}

/// The part of a node that a job takes.
fn share(job: &JobAmounts<'_>) -> u64 {
    (WHOLE_NODE / job.jobs_on_a_node).max(1)
}

/// How many such jobs fit on the nodes in use and on `more` others. The scheduler prefers those in use.
fn jobs_on_nodes(used: &Used, more: u64, job: &JobAmounts<'_>) -> u64 {
    let (mut nodes, mut places) = (0_u64, 0_u64);
    for (room, count) in used.room.range(share(job)..).chain([(&WHOLE_NODE, &more)]) {
        nodes = nodes.saturating_add(*count);
        places = places.saturating_add((room / share(job)).saturating_mul(*count));
    }
    if nodes < job.nodes { 0 } else { places / job.nodes.max(1) }
}

/// Fills the fullest nodes in use first, and then new ones.
fn put_on_nodes(used: &mut Used, job: &JobAmounts<'_>, jobs: u64) {
    let (share, mut places) = (share(job), jobs.saturating_mul(job.nodes));
    let in_use = used.room.split_off(&share).into_iter().map(|(room, count)| (room, Some(count)));
    for (room, count) in in_use.chain([(WHOLE_NODE, None)]) {
        let (each, nodes) = ((room / share).min(jobs), count.unwrap_or(u64::MAX));
        let filled = (places / each).min(nodes);
        let rest = if filled < nodes { places % each } else { 0 };
        places -= filled * each + rest;
        let partly = u64::from(rest > 0);
        let untouched = count.map_or(0, |count| count - filled - partly);
        for (taken, nodes) in [(each, filled), (rest, partly), (0, untouched)] {
            let count = used.room.entry(room - taken * share).or_default();
            *count = count.saturating_add(nodes);
        }
        if count.is_none() {
            used.amount.least = used.amount.least.saturating_add(filled + partly);
        }
    }
    used.room.retain(|&room, &mut count| room > 0 && count > 0);
}
