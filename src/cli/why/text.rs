//! What `why` prints for people.

use super::limit::limit_and_use;
use super::record::{Answer, PendingAnswer, Record, full_id, shown_nodes};
use crate::cli::causes::{count_nodes, counted, refusal_sentence, some_of};
use crate::cli::table::{self, Column};
use crate::cli::units::{show_duration, show_memory};
use crate::ledger::{NodeReport, Wait, WaitCause};
use crate::model::{Cause, GpuCount, GpuKind, Memory, Reason, Run, State};
use crate::scheduler::Terms;
use crate::view::{Clock, Item};

pub struct Screen {
    pub clock: Clock,
    pub width: u16,
    pub terms: Terms,
    /// Other users' jobs are hidden.
    pub own_only: bool,
}

impl Screen {
    /// The answer as text. For an array, `waits` has all its waiting parts and `running` counts its started tasks.
    pub fn answer(&self, answer: &Answer<'_>, waits: &[&Wait<'_>], running: usize) -> String {
        let sentence = match answer {
            Answer::Pending(answer) => return self.pending(answer, waits, running),
            Answer::Running { job_id, .. } if running > 1 => {
                format!("Job {job_id} does not wait: its {running} tasks have started.")
            }
            Answer::Running { job_id, start, hosts, .. } => {
                let when =
                    start.map(|start| format!(" at {}", self.clock.briefly(start))).unwrap_or_default();
                format!("Job {job_id} does not wait: it started{when} on {}.", some_of(hosts.iter()))
            }
        };
        table::paragraphs(&[sentence], self.width)
    }

    fn pending(&self, answer: &PendingAnswer<'_>, waits: &[&Wait<'_>], running: usize) -> String {
        let PendingAnswer { record, wait, explanation, .. } = answer;
        let mut first =
            vec![format!("Job {} {}.", record.job_id, self.headline(answer)), request(record, wait)];
        if waits.len() + running > 1 {
            let parts = waits.iter().map(|wait| format!("{} ({})", full_id(wait), wait.reason.word()));
            let run = if running == 1 { "runs" } else { "run" };
            first.push(format!("{} {run}. Waiting: {}.", counted(running as u64, "task"), some_of(parts)));
        }
        first.extend(
            explanation.refusals.iter().map(|&(partition, refusal)| refusal_sentence(partition, refusal)),
        );
        first.extend(wait.limit.as_ref().map(|limit| limit_and_use(limit, record, self.terms)));
        if !explanation.limit_users.is_empty() {
            first.push(format!("In the way: {}.", self.running_jobs(explanation.limit_users.iter())));
        }
        if let Some(most) = wait.detail.throttle.filter(|_| explanation.throttled) {
            first.push(format!("The array allows itself {} at a time.", counted(most, "task")));
        }
        first.extend(explanation.nodes.iter().find_map(NodeReport::lacking_default).map(
            |(partition, each)| {
                let each = show_memory(each);
                format!(
                    "Partition {partition} needs {each} left for each GPU, unless a job sets --mem-per-gpu."
                )
            },
        ));
        first.extend(
            explanation.nodes.first().filter(|node| node.cause == explanation.cause).and_then(all_shortages),
        );
        let causes = Vec::from_iter(explanation.nodes.iter().map(|node| node.cause));
        first.extend(count_nodes(&causes).map(|nodes| format!("It may use {nodes}.")));

        let mut last = Vec::from_iter(explanation.change.as_ref().map(|change| {
            let (options, nodes) = (change.options.join(" "), some_of(change.nodes.iter()));
            format!(
                "With {options} it {} fit on {nodes} now.",
                if change.is_certain { "would" } else { "might" }
            )
        }));
        last.extend(explanation.gaps.iter().map(|gap| gap.effect.clone()));
        if !record.scheduler_reason.is_empty() {
            last.push(format!("The scheduler says: {}", record.scheduler_reason));
        }
        match record.expected_start {
            _ if answer.never_starts => {
                last.push("Waiting does not help: change the job, or cancel it.".to_owned())
            }
            Some(time) => {
                last.push(format!("The scheduler expects it to start at {}.", self.clock.briefly(time)))
            }
            None if wait.reason.is_runnable() => last.push("The scheduler gives no start time.".to_owned()),
            None => {}
        }
        last.extend(
            self.own_only.then(|| "Other users' jobs are hidden from you, and are not named.".to_owned()),
        );

        let rows: Vec<_> = shown_nodes(explanation).map(|node| self.node_row(node)).collect();
        let columns = [
            Column::Text("NODE"),
            Column::Text("CAUSE"),
            Column::Number("IDLE"),
            Column::Number("CPUS"),
            Column::Number("MEMORY"),
            Column::Prose("IN THE WAY"),
        ];
        let nodes = if rows.is_empty() {
            String::new()
        } else {
            format!("\n{}\n", table::render(&columns, rows, self.width))
        };
        table::paragraphs(&first, self.width) + &nodes + &table::paragraphs(&last, self.width)
    }

    fn headline(&self, answer: &PendingAnswer<'_>) -> String {
        let (wait, record) = (answer.wait, &answer.record);
        let fixed = match answer.explanation.cause {
            WaitCause::Limit if answer.never_starts => {
                "can never start: it asks for more than a limit allows"
            }
            WaitCause::Limit => "waits for a limit, so free GPUs do not help",
            WaitCause::Held => "is held until its user or an administrator releases it",
            WaitCause::Dependency if answer.never_starts => {
                "can never start: a job that it depends on ended in the wrong way"
            }
            WaitCause::Dependency if wait.detail.dependencies.is_empty() => "waits for another job",
            WaitCause::Dependency => {
                return format!("depends on job {}", some_of(wait.detail.dependencies.iter()));
            }
            WaitCause::BeginTime => match answer.explanation.not_before {
                Some(time) => return format!("may not start before {}", self.clock.briefly(time)),
                None => "waits for its begin time",
            },
            WaitCause::NotAllowed => "can never start: its account, group or QOS may not use the partition",
            WaitCause::Impossible if answer.explanation.has_other_reason => {
                "can never start, for the reason that the scheduler gives below"
            }
            WaitCause::Impossible => "can never start: the nodes that it may use are too small or too few",
            WaitCause::Unavailable => "waits for nodes that are out of service or reserved",
            WaitCause::Gpus => "waits for GPUs: all that it may use are taken",
            WaitCause::Fit(Cause::Exclusive) => {
                "waits for a node: the idle GPUs are on nodes that it cannot share"
            }
            WaitCause::Fit(Cause::Cpus) => "waits for CPUs: the nodes with idle GPUs have too few left",
            WaitCause::Fit(Cause::Memory) => {
                "waits for memory: the nodes with idle GPUs have too little left"
            }
            WaitCause::Fit(Cause::Fragmented) => "waits for more GPUs: too few are idle together",
            WaitCause::Fit(Cause::Time) => {
                "waits for a reservation to pass: it would not end before that starts"
            }
            WaitCause::Fit(Cause::Backfill) => {
                "waits for its turn: the idle GPUs are planned for another job"
            }
            WaitCause::Fit(Cause::Fits) => {
                "fits now. If it does not start in a few minutes, tell an administrator"
            }
            WaitCause::Fit(Cause::Unknown) => match (wait.reason, wait.wants_gpus()) {
                (Reason::Resources, true) => "waits for resources, although its nodes may have room",
                (Reason::Resources, false) => "asks for no GPU, and waits for other resources",
                (Reason::Priority, true) => "waits for its turn, although its nodes may have room",
                (Reason::Priority, false) => "asks for no GPU, and waits for its turn",
                (Reason::Reservation, _) => "waits for a reservation",
                _ if record.scheduler_reason.is_empty() => "waits, and the scheduler does not say why",
                _ => "waits for the reason that the scheduler gives below",
            },
        };
        fixed.to_owned()
    }

    fn node_row(&self, report: &NodeReport<'_>) -> Vec<String> {
        let node = &report.candidate;
        let (room, gpus) = (&node.offer.room, node.devices.total());
        let in_the_way = match (report.cause, node.offer.blocked) {
            (WaitCause::Impossible, _) => match report.lacks_when_empty() {
                Cause::Cpus => "too few CPUs even when empty".to_owned(),
                Cause::Memory => format!("it has {} in all", show_memory(room.memory_total_mib.unwrap_or(0))),
                _ => format!("it has {} in all", counted(gpus, "such GPU")),
            },
            (_, Some(State::Unavailable)) => {
                format!("{} {}", report.node.scheduler_state, report.node.scheduler_reason)
            }
            (_, Some(state)) => state.word().replace('_', " "),
            _ if room.closed.is_some() && !report.node.scheduler_reason.is_empty() => {
                format!("{} {}", report.node.scheduler_state, report.node.scheduler_reason)
            }
            (WaitCause::Unavailable, _) => "its partition or queue takes no job there".to_owned(),
            (WaitCause::Fit(Cause::Time), _) => node
                .offer
                .free_until
                .map(|deadline| format!("free until {}", self.clock.deadline(&deadline)))
                .unwrap_or_default(),
            (WaitCause::Fit(Cause::Backfill), _) => match report.plan {
                Some(plan) => format!("job {}, planned from {}", plan.job, self.clock.briefly(plan.start)),
                None => "a planned job".to_owned(),
            },
            _ => self.running_jobs(report.blocking.iter().rev()),
        };
        let left = |text: Option<String>| {
            text.filter(|_| node.offer.blocked.is_none()).unwrap_or_else(|| "-".to_owned())
        };
        vec![
            report.node.name.to_string(),
            report.cause.word().to_owned(),
            format!("{}/{gpus}", node.devices.idle()),
            left(room.cpus_free.map(|cpus| cpus.to_string())),
            left(room.memory_free_mib.map(show_memory)),
            in_the_way,
        ]
    }

    fn running_jobs<'r>(&self, runs: impl ExactSizeIterator<Item = &'r &'r Run>) -> String {
        let jobs = runs.map(|run| {
            let kind = if run.uses_gpus() { "job" } else { "CPU job" };
            let until = run.live.ends_by.map(|end| format!(" until {}", self.clock.briefly(end)));
            format!("{kind} {} of {}{}", run.full_id(), run.user, until.unwrap_or_default())
        });
        // A job with its end is too long for a column, so it may be wrapped there.
        some_of(jobs).replace(&format!("{}until", table::NO_BREAK), " until")
    }
}

/// `It asks for 2 a100 on 1 node, with 4 CPUs and 40G, for 2h, in gpu.`
fn request(record: &Record<'_>, wait: &Wait<'_>) -> String {
    let gpus = record.gpus.iter().map(|GpuCount { kind, count }| match kind.gpu_type.as_str() {
        GpuKind::ANY | GpuKind::UNTYPED if kind.mig.is_none() => counted(*count, "GPU"),
        GpuKind::UNKNOWN => format!("{} of a type that no node has", counted(*count, "GPU")),
        _ => format!("{count} {}", Item::device(kind)),
    });
    let shares = record.shares.iter().map(|shares| format!("{} {}", shares.count, shares.kind.word()));
    let devices = gpus.chain(shares).collect::<Vec<_>>().join(" and ");
    let memory = record.memory_per_node_mib.map(show_memory).or_else(|| {
        (wait.job.request.needs.memory == Some(Memory::WholeNode)).then(|| "all the memory".to_owned())
    });
    let parts = [
        (if record.tasks > 1 { "Each task asks for " } else { "It asks for " }, Some(String::new())),
        ("", (!devices.is_empty()).then(|| format!("{devices} on "))),
        ("", Some(counted(record.nodes.into(), if record.exclusive { "whole node" } else { "node" }))),
        (", with ", Some(counted(record.cpus_per_node.into(), "CPU"))),
        (" and ", memory),
        (" on each", (record.nodes > 1).then(String::new)),
        (", for ", record.time_limit_seconds.map(|seconds| show_duration(seconds.into()))),
        (", in ", (!record.partitions.is_empty()).then(|| record.partitions.join(" or "))),
    ];
    parts.into_iter().filter_map(|(words, value)| Some(format!("{words}{}", value?))).collect::<String>()
        + "."
}

/// `Its nearest node, gpu1, is short of GPUs and CPUs.` `None` if one thing is short, which the headline names.
fn all_shortages(node: &NodeReport<'_>) -> Option<String> {
    let words = node.shortages().filter_map(|cause| match cause {
        Cause::Fragmented => Some("GPUs"),
        Cause::Cpus => Some("CPUs"),
        Cause::Memory => Some("memory"),
        Cause::Time => Some("time before a reservation"),
        Cause::Backfill => Some("time before a planned job"),
        Cause::Exclusive | Cause::Unknown | Cause::Fits => None,
    });
    // A node that the job cannot share, or that has no idle GPU, is not near.
    let words = Vec::from_iter(words.filter(|_| node.cause >= WaitCause::Fit(Cause::Fragmented)));
    let (last, others) = words.split_last().filter(|(_, others)| !others.is_empty())?;
    Some(format!("Its nearest node, {}, is short of {} and {last}.", node.node.name, others.join(", ")))
}
