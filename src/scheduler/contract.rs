//! What a scheduler's folder provides to the rest of the program.

use std::ops::{ControlFlow, Range};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;

use super::{Cluster, RecordCounts, RecordResult, Terms};
use crate::model::{
    AccountTree, CapacityHistory, Field, Gap, GapKind, GpuCount, Name, Privacy, Run, Snapshot, TypeNames,
};
use crate::source::capture::Capture;
use crate::source::{Backend, CurrentPoll, SourceError};

/// The settings that all schedulers share.
#[derive(Clone)]
pub struct Context {
    pub backend: Arc<Backend>,
    pub type_names: TypeNames,
    /// From `--accounting.file`.
    pub accounting_file: Option<PathBuf>,
    /// From `--scheduler`.
    pub named_scheduler: Option<String>,
    pub poll: CurrentPoll,
    /// Keep jobs' accounts as users typed them. Off for the metrics, where the accounts would become labels.
    pub keeps_typed_accounts: bool,
    /// Find out which GPUs each job holds on each node, even if that takes an extra query.
    pub wants_holdings: bool,
    /// Keep every pending job's id and details. Off in polls, to save memory.
    pub pending_detail: bool,
    /// Give past runs their `samples`. That is slow, so no poll does it.
    pub reads_samples: bool,
    /// Give the queue's jobs their department, where that makes the answer longer.
    pub reads_departments: bool,
    /// `Some` if the command can work with only the caller's own jobs. Set once other jobs turn out to be hidden.
    pub own_jobs_only: Option<Arc<OnceLock<()>>>,
}

impl Context {
    pub fn new(backend: Backend) -> Self {
        Self {
            backend: Arc::new(backend),
            type_names: TypeNames::default(),
            accounting_file: None,
            named_scheduler: None,
            poll: Arc::default(),
            keeps_typed_accounts: false,
            wants_holdings: false,
            own_jobs_only: None,
            pending_detail: false,
            reads_samples: false,
            reads_departments: false,
        }
    }

    pub fn accepting_own_jobs(self) -> Self {
        Self { own_jobs_only: Some(Arc::default()), ..self }
    }

    /// Notes that other users' jobs are hidden. Fails with `refusal` unless the command accepts only its own jobs.
    pub fn limit_to_own_jobs(&self, refusal: SourceError) -> Result<(), SourceError> {
        self.own_jobs_only.as_ref().map(|is_so| _ = is_so.set(())).ok_or(refusal)
    }

    pub fn saw_own_jobs_only(&self) -> bool {
        self.own_jobs_only.as_ref().is_some_and(|is_so| is_so.get().is_some())
    }
}

/// Gives the parser for an accounting file that has this line near its beginning.
pub type AccountingFormat<'a> = Box<dyn Fn(&[u8]) -> Option<Box<dyn LogParser>> + 'a>;

/// Detects, connects to and anonymizes one kind of scheduler.
pub trait Driver {
    /// The scheduler's name, as `--scheduler` and captures spell it.
    fn name(&self) -> &'static str;

    fn terms(&self) -> Terms;

    /// The job's number and task, if `typed` is more than a number, in the way that this scheduler prints ids.
    fn parse_job_id(&self, typed: &str) -> Option<(u64, Option<u64>)>;

    /// Converts a capture from an earlier release to the current format. What the capture lacks stays unknown.
    fn upgrade(&self, _capture: &mut Capture) {}

    /// Whether this machine seems to be a client of such a scheduler. Sends no query.
    fn is_installed(&self, backend: &Backend) -> bool;

    /// Sends no query, so that the exporter can start while the scheduler is down.
    fn connect(&self, context: &Context) -> Result<Cluster, SourceError>;

    /// Recognises this scheduler's accounting files. Must work with no scheduler installed.
    fn accounting_format<'a>(&'a self, context: &'a Context) -> AccountingFormat<'a>;

    /// Whether the nodes may tell GPU types that those files lack.
    fn files_need_nodes(&self) -> bool {
        false
    }

    /// Replaces private names. The result must replay to the same figures. `context` replays the original.
    fn anonymize(&self, capture: &Capture, context: &Context) -> Capture;

    /// The names of this scheduler's queries.
    #[cfg(any(test, fuzzing))]
    fn queries(&self) -> Vec<&'static str>;

    /// The captures in `tests/fixtures` that are damaged to test this scheduler's parsers.
    #[cfg(test)]
    fn fixtures(&self) -> &'static [&'static str];

    /// Those of this scheduler's flags that a command's help shows, separated by spaces.
    fn shown_flags(&self, command: &str) -> &'static str;

    /// The shared flags that have no effect on this scheduler.
    fn unused_flags(&self) -> &'static [&'static str] {
        &[]
    }
}

/// The state of a cluster now. Each source is read on a thread of its own, and may fail alone.
/// A source counts its records, and the caller judges the counts.
pub trait Scheduler: History + 'static {
    type Nodes: Send + Sync;
    type Jobs: Send + Sync;
    type Reservations: Send + Sync;

    fn nodes(&self, counts: &mut RecordCounts) -> Result<Self::Nodes, SourceError>;
    fn jobs(&self, counts: &mut RecordCounts) -> Result<Self::Jobs, SourceError>;
    fn reservations(&self, counts: &mut RecordCounts) -> Result<Self::Reservations, SourceError>;

    /// Joins the last good answers, without asking anything. What cannot be known without a
    /// missing answer is left out.
    fn assemble(
        &self,
        nodes: Option<&Self::Nodes>,
        jobs: Option<&Self::Jobs>,
        reservations: Option<&Self::Reservations>,
    ) -> Snapshot;

    /// What the scheduler hides from an ordinary user, by the settings last read, without asking anything.
    /// A setting that is not known hides all that it could.
    fn privacy(&self) -> Privacy;

    /// Reads the settings for `privacy` that no live source reads.
    fn read_privacy(&self) {}
}

/// The past of a cluster.
pub trait History: Send + Sync {
    /// The name that keeps this cluster's saved totals apart from other clusters'. It must never vary.
    fn cluster_name(&self) -> Result<Name, SourceError>;

    /// A bounded batch of the runs that have ended after `position`.
    ///
    /// The caller saves the batch's cursor together with its totals, or neither. For each run to count exactly once, a
    /// call from that cursor must not give the batch's runs again, and a call from an earlier cursor must.
    fn finished_since(&self, position: Position<'_>, counts: &mut RecordCounts)
    -> Result<Batch, SourceError>;

    /// Streams at least the runs that `selection` asks for; the caller drops the others.
    fn runs(&self, selection: &Selection, sink: &mut dyn RunSink) -> Result<(), SourceError>;

    /// Whether `runs` gives the jobs that are still running or waiting, which an accounting file lacks.
    fn has_unfinished_runs(&self) -> bool {
        false
    }

    /// Streams the runs of the last hours from a single answer, which is what a capture keeps.
    fn recent_runs(&self, sink: &mut dyn RunSink) -> Result<(), SourceError>;

    /// Prepares runs for counting, as by checking their accounts. An error says why they cannot be counted yet.
    fn prepare(&self, _runs: &mut [Run]) -> Result<(), SourceError> {
        Ok(())
    }

    /// `None` where accounts form no tree.
    fn account_tree(&self) -> Result<Option<Arc<AccountTree>>, SourceError> {
        Ok(None)
    }

    /// The last `account_tree`, without asking anything.
    fn last_account_tree(&self) -> Option<Arc<AccountTree>> {
        None
    }

    /// Every QOS, reservation or cluster that the scheduler knows of. `None` if it cannot tell. Never called in a poll.
    fn names(&self, field: Field) -> Option<Vec<Name>> {
        match field {
            Field::Qos => Some(Vec::new()),
            Field::Cluster => Some(vec![self.cluster_name().ok()?]),
            _ => None,
        }
    }

    /// The settings that keep the scheduler from sampling how jobs use their GPUs.
    fn sampling_gaps(&self) -> Vec<Gap> {
        let effect = "Only Slurm's accounting tells how a job used its GPUs.".to_owned();
        vec![Gap { gap: GapKind::Records, detail: "activity".into(), effect, remedy: None }]
    }

    /// What the latest of these runs show of that sampling. A capture keeps the answer. Never called in a poll.
    fn try_sampling(&self, _finished: Vec<Run>) -> Result<Sampling, SourceError> {
        Ok(Sampling::default())
    }

    /// The devices that one running job holds, where that takes an extra query. Never called in a poll.
    fn devices_held(&self, _run: &Run) -> Option<Vec<GpuCount>> {
        None
    }

    /// Every run of one job or array, where the accounting can be asked for that. Never called in a poll.
    fn runs_of(&self, _job_id: &Name) -> Result<Vec<Run>, SourceError> {
        Ok(Vec::new())
    }

    /// What the accounting has lost, by the settings last read, without asking anything.
    fn gaps(&self) -> Vec<Gap> {
        Vec::new()
    }

    /// The nodes' availability in a period, if the scheduler records it.
    fn capacity(&self, _since: Timestamp, _until: Timestamp) -> Result<Option<CapacityHistory>, SourceError> {
        Ok(None)
    }
}

#[derive(Debug, Default)]
pub struct Sampling {
    /// Some run has samples of its GPUs.
    pub is_seen: bool,
    /// Names the nodes that do not sample their GPUs.
    pub gap: Option<Gap>,
}

/// A position in the accounting, opaque to all but its scheduler. It is saved, so every later version must read it.
pub type Cursor = serde_json::Value;

#[derive(Debug, Clone, Copy)]
pub enum Position<'a> {
    /// A first start, which leaves out the past.
    Now,
    /// A first start that counts the runs that ended at or after this time.
    Since(Timestamp),
    After(&'a Cursor),
}

#[derive(Debug)]
pub struct Batch {
    /// Runs that use no GPU may be left out.
    pub runs: Vec<Run>,
    pub cursor: Cursor,
    /// More finished runs are waiting to be read.
    pub more: bool,
    /// The period whose finished runs are all counted once this batch is.
    pub period: Option<Range<Timestamp>>,
}

#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// False for the runs that ended in the period. True for all that waited or ran in it.
    pub overlapping: bool,
}

#[derive(Debug, Clone)]
pub struct Horizon {
    pub time: Timestamp,
    /// Why earlier runs may be lost, such as `slurmdbd has PurgeJobAfter=12 months`.
    pub cause: String,
    /// False if the cluster may simply have no runs older than `time`.
    pub is_certain: bool,
}

impl Horizon {
    pub fn gap(&self) -> Gap {
        Gap {
            gap: GapKind::Purge,
            detail: "jobs".into(),
            effect: format!("The runs that ended before {:.0} are not known, as {}.", self.time, self.cause),
            remedy: Some(
                "To bill that time, give `report` accounting files that were saved early enough.".to_owned(),
            ),
        }
    }
}

/// Takes runs as they are read.
pub trait RunSink {
    fn run(&mut self, run: Run) -> ControlFlow<()>;
    /// A record was skipped, or only partly understood. The text says where it is and why.
    fn reject(&mut self, problem: String);
    /// Takes advice that the user should be given once.
    fn advise(&mut self, _advice: String) {}
    /// The scheduler may have lost the runs that ended before some time.
    fn horizon(&mut self, _horizon: Horizon) {}
    /// Something is assumed about the records as a whole. A report notes it, and does not fail.
    fn assume(&mut self, _assumption: Gap) {}
    /// Reports how much has been read. `done` and `total` may be in any unit.
    fn progress(&mut self, _done: u64, _total: u64) {}
}

/// Reads an accounting file, one line at a time.
pub trait LogParser {
    /// Adds the run that `line` records, if it records one. A record that is only partly
    /// understood adds its run and gives an error as well.
    fn parse(&mut self, line: &[u8], runs: &mut Vec<Run>) -> RecordResult;

    /// What the parser remembers of the lines so far, if later lines depend on them. It is saved with the cursor, so
    /// every later version must read it.
    fn memory(&self) -> Option<String> {
        None
    }

    /// Takes the `memory` of the parser that has read the lines before.
    fn resume(&mut self, _memory: &str) -> RecordResult {
        Ok(())
    }

    /// Reads the lines that were held back, as no more follow for now.
    fn flush(&mut self, _runs: &mut Vec<Run>) -> RecordResult {
        Ok(())
    }

    /// Fails if the last line left a record unfinished.
    fn finish(&mut self) -> RecordResult {
        Ok(())
    }

    /// Whether a record may show only a part of its run. Then the first reading gives no runs, and once all files have
    /// had theirs, each is read again after `restart`.
    fn reads_twice(&self) -> bool {
        false
    }

    fn restart(&mut self) {}

    /// How many records the second reading has merged into others.
    fn repeats(&self) -> u64 {
        0
    }

    /// What to tell the user after the last line.
    fn advice(&self) -> Vec<String> {
        Vec::new()
    }
}
