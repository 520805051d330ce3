//! The jobs that a limit holds back only if the waiting jobs ahead of them start, which is not sure.

use std::collections::BTreeMap;
use std::ptr;

use foldhash::{HashMap, HashSet};

use super::explainer::Wait;
use crate::ledger::arithmetic::add;
use crate::ledger::demand::{ClosedPartitions, Runnable};
use crate::ledger::fit::{JobRoute, Matcher, WaitCause};
use crate::model::{Pending, State};

/// Limits are handed out in queue order, as if every job had room. This hands them out again, only to the jobs that
/// have room and need not compete for it.
pub fn mark_overtaking<'a>(waits: &mut [Wait<'a>], matcher: &'a Matcher) {
    let is_behind = |wait: &Wait<'_>| {
        let is_whole = wait.tasks.as_ref().is_none_or(|tasks| tasks.count() == wait.job.tasks);
        is_whole && wait.job.reason.is_runnable() && wait.limit.as_ref().is_some_and(|limit| limit.ahead > 0)
    };
    if !waits.iter().any(is_behind) {
        return;
    }
    let with_room = jobs_with_room(matcher);
    let has_room = |job: &Pending| with_room.contains(&ptr::from_ref(job));
    let is_contested = contest(matcher, has_room);
    let (mut sure, mut started) = (Runnable::new(matcher), HashMap::default());
    sure.each_where(
        |job| has_room(job) && !is_contested(job),
        |part| started.extend(part.reason.is_runnable().then_some((ptr::from_ref(part.job), part.closed))),
    );
    for wait in waits.iter_mut().filter(|wait| is_behind(wait) && has_room(wait.job) && !wait.job.is_put_off)
    {
        let closed = match is_contested(wait.job) {
            true => sure.has_room_for(wait.job),
            false => started.get(&ptr::from_ref(wait.job)).copied(),
        };
        if let Some(closed) = closed {
            (wait.overtakes, wait.closed, wait.limit) = (true, closed, None);
        }
    }
}

fn jobs_with_room(matcher: &Matcher) -> HashSet<*const Pending> {
    let runnable = matcher.queue.pending.iter().filter(|job| job.reason.is_runnable());
    let routes = Vec::from_iter(runnable.flat_map(|job| {
        let names = ClosedPartitions::default().routes(&job.request.placement.partitions);
        names.map(|name| matcher.route(job, name))
    }));
    // A job that asks for no GPU may have room on nodes that are not listed.
    let has_room = |(route, cause): &(&JobRoute<'_>, WaitCause)| {
        *cause >= WaitCause::UNKNOWN || route.job.request.gpus.is_empty()
    };
    routes
        .iter()
        .zip(matcher.job_causes(&routes))
        .filter(has_room)
        .map(|(route, _)| ptr::from_ref(route.job))
        .collect()
}

/// Gives a test of whether the jobs that have room want more GPUs than are free, in each of a job's partitions.
fn contest(matcher: &Matcher, has_room: impl Fn(&Pending) -> bool) -> impl Fn(&Pending) -> bool {
    let (mut wanted, mut free) = (BTreeMap::new(), BTreeMap::new());
    for ((name, _), states) in &matcher.supply.by_partition {
        add(&mut free, name, states[State::Free]);
    }
    Runnable::new(matcher).each_where(has_room, |part| {
        let open =
            part.closed.others(&part.job.request.placement.partitions).filter(|_| part.reason.is_runnable());
        open.for_each(|name| add(&mut wanted, name, part.job.request.gpu_count().saturating_mul(part.tasks)));
    });
    move |job| {
        let names = &job.request.placement.partitions;
        !names.is_empty() && names.iter().all(|name| wanted.get(name) > free.get(name))
    }
}
