//! What a scheduler's folder provides to the rest of the program.

use std::ops::{ControlFlow, Range};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;

use super::{Cluster, RecordCounts, RecordResult};
use crate::model::{CapacityHistory, GpuCount, Name, Privacy, Run, Snapshot, TypeNames};
use crate::source::capture::Capture;
use crate::source::{Backend, CurrentPoll, SourceError};

/// The settings that all schedulers share.
#[derive(Clone)]
pub struct Context {
    pub backend: Arc<Backend>,
    pub type_names: TypeNames,
    /// From `--accounting.file`.
    pub accounting_file: Option<PathBuf>,
    pub poll: CurrentPoll,
    /// The queue keeps the accounts that users typed. Off for the metrics, where those would become labels.
    pub keeps_typed_accounts: bool,
    /// What each job has on each node is worth a question of its own.
    pub wants_holdings: bool,
    /// Each waiting job is kept apart with its detail, which a long queue has no memory for at every poll.
    pub pending_detail: bool,
    /// `Some` for a command that can do with the caller's own jobs. It is set once others turn out to be hidden.
    pub own_jobs_only: Option<Arc<OnceLock<()>>>,
}

impl Context {
    pub fn new(backend: Backend) -> Self {
        Self {
            backend: Arc::new(backend),
            type_names: TypeNames::default(),
            accounting_file: None,
            poll: Arc::default(),
            keeps_typed_accounts: false,
            wants_holdings: false,
            own_jobs_only: None,
            pending_detail: false,
        }
    }

    pub fn accepting_own_jobs(self) -> Self {
        Self { own_jobs_only: Some(Arc::default()), ..self }
    }

    /// To be called when other users' jobs are hidden. `refusal` says by what.
    pub fn limit_to_own_jobs(&self, refusal: SourceError) -> Result<(), SourceError> {
        self.own_jobs_only.as_ref().map(|is_so| _ = is_so.set(())).ok_or(refusal)
    }

    pub fn saw_own_jobs_only(&self) -> bool {
        self.own_jobs_only.as_ref().is_some_and(|is_so| is_so.get().is_some())
    }
}

/// Gives the parser for an accounting file that has this line near its beginning.
pub type AccountingFormat<'a> = Box<dyn Fn(&[u8]) -> Option<Box<dyn LogParser>> + 'a>;

/// The way in to one kind of scheduler.
pub trait Driver {
    /// As `--scheduler` and captures spell it.
    fn name(&self) -> &'static str;

    /// Brings a capture of an earlier release to today's form, with what it lacks unknown.
    fn upgrade(&self, _capture: &mut Capture) {}

    /// Whether this machine seems to be a client of such a scheduler. Asks it nothing.
    fn is_installed(&self, backend: &Backend) -> bool;

    /// Asks the scheduler nothing, so that one that is down does not stop the start.
    fn connect(&self, context: &Context) -> Result<Cluster, SourceError>;

    /// It has to work with no scheduler installed.
    fn accounting_format<'a>(&'a self, context: &'a Context) -> AccountingFormat<'a>;

    /// The result has to replay to the same figures. `context` replays the original.
    fn anonymize(&self, capture: &Capture, context: &Context) -> Capture;

    /// The names in its table of queries.
    #[cfg(any(test, fuzzing))]
    fn queries(&self) -> Vec<&'static str>;

    /// Shared flags that have no effect on it.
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
    /// Keeps this cluster's saved totals apart from those of others, so it must never vary.
    fn cluster_name(&self) -> Result<Name, SourceError>;

    /// A bounded batch of the runs that have ended after `position`.
    ///
    /// The caller saves the batch's cursor together with its totals, or neither. So a run counts
    /// exactly once if it is never given again after the cursor that came with it, and is given
    /// again after any earlier one.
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

    /// Makes runs fit to be counted, or says why they have to wait.
    fn prepare(&self, _runs: &mut [Run]) -> Result<(), SourceError> {
        Ok(())
    }

    /// Each account with its parent, where accounts form a tree.
    fn account_parents(&self) -> Result<Vec<(Name, Name)>, SourceError> {
        Ok(Vec::new())
    }

    /// What one running job holds, where that takes a question of its own. Never asked in a poll.
    fn devices_held(&self, _run: &Run) -> Option<Vec<GpuCount>> {
        None
    }

    /// What became of the nodes in a period, where the scheduler keeps that.
    fn capacity(&self, _since: Timestamp, _until: Timestamp) -> Result<Option<CapacityHistory>, SourceError> {
        Ok(None)
    }
}

/// Only the scheduler that made it knows its meaning. It is saved, so every later version must read it.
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
    /// There is more to catch up with.
    pub more: bool,
    /// With this batch, the runs that ended in this time are counted.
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
    /// Such as `slurmdbd has PurgeJobAfter=12 months`.
    pub cause: String,
    /// False where the cluster may just be that young.
    pub is_certain: bool,
}

/// Takes runs as they are read.
pub trait RunSink {
    fn run(&mut self, run: Run) -> ControlFlow<()>;
    /// A record was skipped, or only partly understood. The text says where it is and why.
    fn reject(&mut self, problem: String);
    /// Something that the user should be told once.
    fn advise(&mut self, _advice: String) {}
    /// The scheduler may have lost the runs that ended before some time.
    fn horizon(&mut self, _horizon: Horizon) {}
    /// In any unit.
    fn progress(&mut self, _done: u64, _total: u64) {}
}

/// Reads an accounting file, one line at a time.
pub trait LogParser {
    /// Adds the run that `line` records, if it records one. A record that is only partly
    /// understood adds its run and gives an error as well.
    fn parse(&mut self, line: &[u8], runs: &mut Vec<Run>) -> RecordResult;

    /// Fails if the last line left a record unfinished.
    fn finish(&mut self) -> RecordResult {
        Ok(())
    }

    /// What to tell the user after the last line.
    fn advice(&self) -> Vec<String> {
        Vec::new()
    }
}
