//! What `gres/gpuutil` and `gres/gpumem` of a run's steps prove. Each is the sum of the highest samples of the tasks.

use foldhash::HashSet;
use jiff::Timestamp;

use super::run::second;
use super::syntax::{given, list, mebibytes};
use crate::model::{Name, Run, Samples};

/// The release of Slurm 24.05.1. Before it, each GPU's values overwrote those of the one before.
const SUMS_GPUS_SINCE: Timestamp = Timestamp::constant(1_719_525_048, 0);

#[derive(PartialEq)]
pub struct StepRow {
    /// Any number that tells the step's job from all others.
    pub job: u64,
    /// What follows the job's id: `0`, `batch` or `extern`.
    pub id: Name,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub node_list: Name,
    /// Such as `cpu=00:00:00,gres/gpumem=3000M,gres/gpuutil=90`.
    pub usage: String,
    /// False if `usage` is that of the highest task alone.
    pub is_total: bool,
}

/// Small, as a file may have millions. Times are seconds since the epoch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Step {
    job: u64,
    /// `UNNUMBERED` for the batch script and the like.
    number: u32,
    start: u32,
    end: u32,
    memory_mib: u32,
    has_values: bool,
    has_computed: bool,
    is_total: bool,
}

const UNNUMBERED: u32 = u32::MAX;

#[derive(Default)]
pub struct Steps {
    steps: Vec<Step>,
    /// The nodes on which a step of their own has had the values.
    pub measuring_nodes: HashSet<Name>,
    /// Those on which such a step has computed.
    computing_nodes: HashSet<Name>,
    /// The nodes on which a batch script was sampled, and its GPUs were not.
    pub silent_nodes: HashSet<Name>,
}

/// Reads a number of bytes, or `3000M` as `sacct` prints it without `--noconvert`. Only 0 gives 0.
fn memory_mib(text: &str) -> Option<u32> {
    let is_zero = text.trim_end_matches(char::is_alphabetic).parse() == Ok(0.0);
    let mib = text.parse::<u64>().ok().map(|bytes| bytes.div_ceil(1 << 20)).or_else(|| mebibytes(text))?;
    mib.max((!is_zero).into()).try_into().ok()
}

impl Steps {
    /// Call `sort` after the last step.
    pub fn add(&mut self, row: &StepRow) {
        let value = |name: &str| list(&row.usage).find_map(|item| item.strip_prefix(name));
        let utilization = value("gres/gpuutil=").and_then(|percent| percent.parse::<u64>().ok());
        let memory = value("gres/gpumem=").and_then(memory_mib);
        let (has_values, was_sampled) = (utilization.and(memory).is_some(), value("cpu=").is_some());
        // In 26.05 this step has no process, and so no samples, unless someone has logged in to the node.
        if row.id == "extern" && !was_sampled && utilization.is_none() {
            return;
        }
        if let Some(node) = given(&row.node_list).filter(|nodes| !nodes.contains(['[', ','])) {
            if has_values {
                self.measuring_nodes.insert(node.into());
                self.computing_nodes.extend((utilization > Some(0)).then(|| node.into()));
            } else if was_sampled && row.id == "batch" {
                self.silent_nodes.insert(node.into());
            }
        }
        self.steps.push(Step {
            job: row.job,
            // A step of a heterogeneous job is written `0+1`.
            number: row.id.split('+').next().and_then(|number| number.parse().ok()).unwrap_or(UNNUMBERED),
            start: second(row.start),
            end: second(row.end.or(Some(Timestamp::MAX))),
            memory_mib: memory.unwrap_or(0),
            has_values,
            has_computed: utilization > Some(0),
            is_total: row.is_total,
        });
    }

    /// Also drops the copies that overlapping files have, of which one may show the step before its end.
    pub fn sort(&mut self) {
        self.steps.sort_unstable();
        let id = |step: &Step| (step.job, step.number, step.start);
        self.steps.dedup_by(|copy, kept| copy == kept || copy.end == u32::MAX && id(copy) == id(kept));
    }

    /// Forgets the steps, and keeps what they have shown of the nodes.
    pub fn clear(&mut self) {
        self.steps.clear();
    }

    /// Applies what the steps so far have shown of the run's nodes. A step on nodes with and without NVML looks fully
    /// measured, so each node has to have shown that it measures.
    pub fn check_nodes(&self, run: &mut Run) {
        run.samples.nodes_measure =
            run.hosts.len() <= 1 || run.hosts.iter().all(|host| self.measuring_nodes.contains(host));
        run.samples.nodes_show_computing = run.hosts.iter().all(|host| self.computing_nodes.contains(host));
    }

    /// The samples of a run, before `check_nodes`. `has_all` is false if steps may be missing.
    pub fn samples(&self, job: u64, run: &Run, has_all: bool) -> Samples {
        if run.start.is_none() {
            return Samples::default();
        }
        let (start, end) = (second(run.start), second(run.end.or(Some(Timestamp::MAX))));
        // The runs of a requeued job share its id, and after a resize a step may be listed under either run.
        let of_job = self.steps[self.steps.partition_point(|step| step.job < job)..].iter();
        let own = Vec::from_iter(
            of_job
                .take_while(|step| step.job == job)
                .filter(|step| step.start <= end && (step.end > start || step.start >= start)),
        );
        let numbers = own.chunk_by(|a, b| a.number == b.number).map(|same| same[0].number);
        let has_all = has_all
            && !run.continuation
            && run.end >= Some(SUMS_GPUS_SINCE)
            && numbers.zip(0..).all(|(number, next)| number == next || number == UNNUMBERED);
        let has_peak =
            has_all && own.iter().all(|step| step.is_total) && own.iter().any(|step| step.has_values);
        Samples {
            has_computed: own.iter().any(|step| step.has_computed),
            has_held_memory: own.iter().any(|step| step.memory_mib > 0),
            peak_memory_mib: has_peak.then(|| peak_memory_mib(&own)),
            is_complete: has_all && !own.is_empty() && own.iter().all(|step| step.has_values),
            ..Samples::default()
        }
    }
}

/// The largest sum over steps that ran at the same time.
fn peak_memory_mib(steps: &[&Step]) -> u64 {
    let mut changes = Vec::from_iter(steps.iter().flat_map(|step| {
        let (mib, end) = (i64::from(step.memory_mib), step.end.max(step.start.saturating_add(1)));
        [(step.start, mib), (end, -mib)]
    }));
    changes.sort_unstable();
    let sums = changes.iter().scan(0, |sum, (_, change)| {
        *sum += change;
        Some(*sum)
    });
    sums.max().unwrap_or(0).unsigned_abs()
}
