//! The least change to a request with which the job would start now.

use std::cmp::Reverse;

use super::nodes::NodeReport;
use crate::ledger::fit::{Matcher, WaitCause, admits};
use crate::model::{Binding, Cause, Memory, Name, NodeNeeds, Partition, Pending, SubmitOptions, Unmodelled};

/// How many nodes to try. It is limited because each one is compared with all the others.
const NODES_TRIED: usize = 50;

/// Never suggest less memory on a node, or less time, than these: such a job is of no use.
const LEAST_MEMORY_MIB: u64 = 1024;
const LEAST_MINUTES: u64 = 10;
/// Nor less than a half of its GPUs, a quarter of its CPUs or memory, or a tenth of its time: that is another job.
const GPUS_DIVISOR: u64 = 2;
const CPUS_AND_MEMORY_DIVISOR: u64 = 4;
const TIME_DIVISOR: u64 = 10;
/// Taken off a suggested time limit, to give the user time to make the change.
const SPARE_MINUTES: u64 = 5;

pub struct Change<'a> {
    /// The changed options as the user types them, such as `--mem=12G`.
    pub options: Vec<String>,
    /// Nodes on which the changed job would start, as many as it needs.
    pub nodes: Vec<&'a Name>,
    /// False where the job may need something that the scheduler does not show.
    pub is_certain: bool,
    pub settings_in_doubt: Vec<Unmodelled>,
    pub limit_in_doubt: Option<Name>,
}

pub fn least_change<'a>(
    matcher: &Matcher,
    job: &Pending,
    typed: &SubmitOptions,
    nodes: &[NodeReport<'a>],
) -> Option<Change<'a>> {
    let is_open =
        |node: &&NodeReport<'_>| node.candidate.offer.blocked.is_none() && node.candidate.devices.idle() > 0;
    let open: Vec<_> = nodes.iter().filter(is_open).collect();
    let changes = open.iter().take(NODES_TRIED).filter_map(|tried| {
        // Use the memory that the job shows: a user would change that, whichever partition's default it is.
        let (mut needs, options) = reduce(tried, job.request.needs.memory, typed)?;
        if !is_the_same_job(&tried.route.needs, &needs) {
            return None;
        }
        // A change is certain only if it holds for a job that asks for binding too.
        if needs.binding != Binding::None {
            needs.binding = Binding::Enforced;
        }
        let partition = tried.route.partition;
        let limit_in_doubt = matcher.limit_usage.doubt(job, partition, &needs).cloned();
        needs.complete = matcher.knows_all_needs(job, partition)
            && limit_in_doubt.is_none()
            && !needs.unsure_if_shared
            && !may_raise_cpus_again(&tried.route.needs, &needs, partition);
        let same = open.iter().filter(|node| node.route.partition.name == partition.name);
        let causes = same.map(|node| (node.candidate.cause(&needs, partition), node));
        let mut fitting = Vec::from_iter(causes.filter(|(cause, _)| *cause >= WaitCause::UNKNOWN));
        fitting.sort_by_key(|&(cause, _)| Reverse(cause));
        fitting.truncate(needs.nodes as usize);
        let in_doubt =
            fitting.iter().flat_map(|(_, node)| node.candidate.settings_in_doubt(&needs, partition));
        let change = Change {
            nodes: fitting.iter().map(|(_, report)| &report.node.name).collect(),
            is_certain: fitting.iter().all(|(cause, _)| *cause == WaitCause::Fit(Cause::Fits)),
            settings_in_doubt: in_doubt.cloned().collect(),
            limit_in_doubt,
            options,
        };
        (fitting.len() == needs.nodes as usize && !change.options.is_empty()).then_some((change, needs))
    });
    let kept = |needs: &NodeNeeds| Reverse((needs.gpus, needs.cpus, needs.memory, needs.seconds));
    changes
        .min_by_key(|(change, needs)| (!change.is_certain, change.options.len(), kept(needs)))
        .map(|(change, _)| change)
}

/// A job whose memory for each CPU was over the limit shows more CPUs with less memory each than its user typed. Then
/// fewer CPUs alone would be multiplied again.
fn may_raise_cpus_again(before: &NodeNeeds, after: &NodeNeeds, partition: &Partition) -> bool {
    let Some(Memory::PerCpu(each) | Memory::PerNodeOrCpu(each)) = before.memory else { return false };
    after.cpus < before.cpus
        && after.memory == before.memory
        && partition.max_memory_per_cpu_mib.is_some_and(|most| (most / 2..=most).contains(&each))
}

fn is_the_same_job(before: &NodeNeeds, after: &NodeNeeds) -> bool {
    // A job that takes all the memory, or all the time, has most likely not said what it needs.
    let amounts = |needs: &NodeNeeds| {
        let (gpus, cpus) = (needs.gpus.into(), needs.cpus.into());
        let seconds = needs.seconds.filter(|&seconds| seconds != NodeNeeds::UNLIMITED).map(u64::from);
        [Some(gpus), Some(cpus), needs.memory.and_then(|memory| memory.on_a_node(cpus, gpus)), seconds]
    };
    let divisors = [GPUS_DIVISOR, CPUS_AND_MEMORY_DIVISOR, CPUS_AND_MEMORY_DIVISOR, TIME_DIVISOR];
    let pairs = amounts(before).into_iter().zip(amounts(after)).map(|(before, after)| before.zip(after));
    pairs
        .zip(divisors)
        .all(|(pair, divisor)| pair.is_none_or(|(before, after)| after.saturating_mul(divisor) >= before))
}

/// Lowers only the needs that the node cannot meet.
/// GPUs come first, as fewer GPUs may need fewer CPUs, and fewer CPUs less memory.
fn reduce(
    node: &NodeReport<'_>,
    memory: Option<Memory>,
    typed: &SubmitOptions,
) -> Option<(NodeNeeds, Vec<String>)> {
    let (candidate, partition) = (&node.candidate, node.route.partition);
    let fit = |needs: NodeNeeds| candidate.fit(&needs, partition);
    let (mut needs, mut options) = (node.route.needs, Vec::new());

    if candidate.devices.idle() < needs.gpus.into() {
        needs.gpus = NodeNeeds::count(candidate.devices.idle());
        options.push(format!("{}{}", typed.gpus.as_ref()?, needs.gpus));
    }
    let with_cpus = |cpus| NodeNeeds { cpus: NodeNeeds::count(cpus), takes_default_cpus: false, ..needs };
    let has_cpus =
        |needs: NodeNeeds| fit(NodeNeeds { memory: Some(Memory::PerNode(0)), ..needs }) > Cause::Cpus;
    if !has_cpus(needs) {
        needs = with_cpus(largest(needs.cpus.into(), |cpus| has_cpus(with_cpus(cpus)))?);
        options.push(format!("{}{}", typed.cpus.as_ref()?, needs.cpus));
    }
    // A limit on the memory for each CPU turns too much memory into too many CPUs.
    if matches!(fit(needs), Cause::Cpus | Cause::Memory) {
        let with_memory = |size| {
            let memory = match memory {
                Some(Memory::PerCpu(_)) => Memory::PerCpu(size),
                Some(Memory::PerGpu(_) | Memory::PerNodeOrDefault { .. }) => Memory::PerGpu(size),
                _ => Memory::PerNode(size),
            };
            NodeNeeds { memory: Some(memory), ..needs }
        };
        let left = candidate.offer.room.memory_free_mib.filter(|&left| left >= LEAST_MEMORY_MIB)?;
        let size = largest(left, |size| fit(with_memory(size)) > Cause::Memory)?;
        let (count, unit, mib) = if size >= 4096 { (size / 1024, 'G', 1024) } else { (size, 'M', 1) };
        needs = with_memory(count * mib);
        options.push(format!("{}{count}{unit}", typed.memory.as_ref()?));
    }
    if fit(needs) < Cause::Unknown || !admits(partition, &needs) {
        let ends = candidate
            .offer
            .free_until
            .map(|deadline| deadline.time)
            .into_iter()
            .chain(candidate.offer.planned_from);
        let left =
            ends.min().zip(candidate.now).map(|(end, now)| end.duration_since(now).as_mins().max(0) as u64);
        let left = left.map(|left| left.saturating_sub(SPARE_MINUTES) / 5 * 5);
        let minutes = left.into_iter().chain(partition.max_job_seconds.map(|most| most / 60)).min();
        let minutes = minutes.filter(|&minutes| minutes >= LEAST_MINUTES)?;
        needs.seconds = Some(NodeNeeds::count(minutes.saturating_mul(60)));
        options.push(format!("{}{}:{:02}:00", typed.time.as_ref()?, minutes / 60, minutes % 60));
    }
    admits(partition, &needs).then_some((needs, options))
}

/// The largest number from 1 to `most` that is small enough.
fn largest(most: u64, is_small_enough: impl Fn(u64) -> bool) -> Option<u64> {
    let bits = (0..u64::BITS - most.leading_zeros()).rev();
    let found = bits.fold(0, |found, bit| {
        let larger = found | 1 << bit;
        if larger <= most && is_small_enough(larger) { larger } else { found }
    });
    (found > 0).then_some(found)
}
