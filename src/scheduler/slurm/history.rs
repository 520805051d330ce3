//! A Slurm cluster's past, from its database.

use std::sync::Arc;

use compact_str::ToCompactString;
use jiff::{SignedDuration, Timestamp};

use super::client::{Slurm, label_account};
use super::config::SlurmConfig;
use super::known_jobs::KnownJobs;
use super::limits::LimitsBuilder;
use super::privacy::hidden;
use super::purge::Purges;
use super::run::{RunRow, doubt_of_shared_record};
use super::sampling;
use super::suspended::MAX_LOOKED_UP;
use super::syntax::gres::{self, Resource};
use super::transport::{DatabaseConfig, TakeRun, Transport, Window};
use super::watermark::{LONGEST_SPAN, SHORTEST_SPAN, Watermark};
use crate::model::{AccountTree, CapacityHistory, Field, Gap, GpuCount, Name, NodeCount, Run};
use crate::scheduler::{
    BadRecord, Batch, History, Position, RecordCounts, RunSink, Sampling, Selection, check_times,
};
use crate::source::{SourceError, lock};

pub const NO_JOBS: &str = "slurm.conf has AccountingStorageEnforce=nojobs, so Slurm records no jobs";
const TOO_WIDE: &str = "Too wide of a date range";

impl<T: Transport> Slurm<T> {
    /// Fails if a setting would make the accounting look empty, as an empty answer alone shows no problem.
    pub(super) fn check_accounting(&self, afresh: bool) -> Result<Arc<DatabaseConfig>, SourceError> {
        let config = self.config()?;
        if !config.has_database {
            return Err(SourceError::unusable(
                "Slurm keeps no accounting database",
                "set AccountingStorageType=accounting_storage/slurmdbd and AccountingStorageTRES=gres/gpu in slurm.conf, or give --no-accounting",
            ));
        }
        if !config.accounts_gpus {
            return Err(SourceError::unusable(
                "Slurm does not account for GPUs",
                format!(
                    "add gres/{} to AccountingStorageTRES in slurm.conf and restart slurmctld, give --slurm.gres if the GPUs are another GRES, or give --no-accounting",
                    gres::gpu_name()
                ),
            ));
        }
        let read = || self.transport.database_config();
        let database =
            if afresh { self.database_config.refresh(read) } else { self.database_config.get(read) }?;
        if database.hides_runs {
            self.context.limit_to_own_jobs(hidden("other users' jobs", "slurmdbd.conf"))?;
        }
        Ok(database)
    }

    /// Whether slurmdbd shows a job. This is the test where its `PrivateData` is not shown.
    pub(super) fn shows_job(&self, job: Name) -> Result<bool, SourceError> {
        let mut counts = RecordCounts::default();
        self.transport.runs_of(&[job], &mut counts, &mut |_| Ok(()))?;
        Ok(counts.accepted() > 0)
    }

    /// Whether slurmdbd hides a job that the controller has had the time to send to it.
    pub(super) fn hides_job(&self, job: Name) -> Result<bool, SourceError> {
        Ok(!self.shows_job(job)? && self.transport.backlog()?.records == 0)
    }

    pub(super) fn purges<'a>(&self, database: &'a DatabaseConfig) -> Purges<'a> {
        let backend = &self.context.backend;
        Purges { database, now: backend.now().to_zoned_datetime(backend.time_zone()) }
    }

    /// Every record of these jobs.
    pub(super) fn records_of(
        &self,
        jobs: &[Name],
        counts: &mut RecordCounts,
        take: TakeRun,
    ) -> Result<(), SourceError> {
        jobs.chunks(MAX_LOOKED_UP).try_for_each(|jobs| {
            self.transport.runs_of(jobs, counts, &mut |row| take(&row.without_false_end()))
        })
    }

    /// The run of a record, with a doubt if the record contradicts itself.
    pub(super) fn checked_run(
        &self,
        row: &RunRow<'_>,
        now: Timestamp,
        config: &SlurmConfig,
    ) -> Result<Run, BadRecord> {
        let mut run = row.to_run(&self.context.type_names, now, !config.is_cons_tres)?;
        run.live.raw_id = row.job_id().to_compact_string();
        check_times(&mut run, None, now);
        // Before 24.11, Slurm ends the record of a resized job once more after each requeue, with the resources of the last run.
        let lists_too_few =
            matches!(run.node_count, NodeCount::Exact(count) if count > run.hosts.len() as u64);
        if lists_too_few
            && run.start == run.submit
            && config.version.as_ref().is_some_and(|version| version.as_str() < "24.11")
        {
            run.doubts.extend(doubt_of_shared_record(&run));
        }
        Ok(run)
    }

    /// Reads a window's runs, in pieces if `MaxQueryTimeRange` refuses the whole. A run may be in several pieces.
    pub(super) fn runs_in(
        &self,
        window: Window,
        counts: &mut RecordCounts,
        take: TakeRun,
    ) -> Result<(), SourceError> {
        let mut from = window.from;
        loop {
            let to = from.checked_add(*lock(&self.max_query)).map_or(window.to, |to| to.min(window.to));
            match self
                .transport
                .runs(Window { from, to, ..window }, counts, &mut |row| take(&row.without_false_end()))
            {
                Err(error)
                    if error.to_string().contains(TOO_WIDE) && to.duration_since(from).as_mins() > 0 =>
                {
                    *lock(&self.max_query) = SignedDuration::from_secs(to.duration_since(from).as_secs() / 2);
                }
                Ok(()) if to < window.to => from = to,
                result => return result,
            }
        }
    }

    fn read_on(
        &self,
        position: Position<'_>,
        span: SignedDuration,
        counts: &mut RecordCounts,
    ) -> Result<Batch, SourceError> {
        let mark = match position {
            Position::Now => None,
            Position::Since(since) => Some(Watermark::starting(since)),
            Position::After(cursor) => Some(serde_json::from_value(cursor.clone()).map_err(|cause| {
                SourceError::unusable(
                    format!("the state file's cursor is damaged ({cause})"),
                    "move the file away, and the counters start again from 0",
                )
            })?),
        };
        let mut reading = match mark {
            Some(mark) if mark.is_behind(span) => mark.read_on(None, span)?,
            mark => {
                let backlog = self.transport.backlog()?;
                mark.unwrap_or(Watermark::starting(backlog.clock)).read_on(Some(backlog), span)?
            }
        };

        let (mut runs, now, from) = (Vec::new(), self.context.backend.now(), reading.window.from);
        let config = self.config()?;
        let listed = lock(&self.suspended).take();
        let no_longer_suspended =
            listed.map_or_else(Vec::new, |listed| reading.suspended().update(&listed, now));
        self.runs_in(reading.window, counts, &mut |row| {
            let Some(end) = row.end.filter(|&end| reading.covers(end)) else { return Ok(()) };
            let Some(rest) = row.rest(reading.counted_until(row.index)) else { return Ok(()) };
            // 22.05 records a short job's end first, and its partition and the rest some seconds later.
            if row.partition.is_empty() && reading.will_read_again(end) {
                return Ok(());
            }
            let run = self.checked_run(&rest, end, &config)?;
            if run.uses_gpus() && reading.remember(row.index, end) {
                if !run.doubts.is_empty() {
                    tracing::warn!(
                        "the record of job {} contradicts itself, so its GPU time may be wrong",
                        run.full_id()
                    );
                }
                reading.suspended().note_counted(&run, now);
                runs.push(run);
            }
            Ok(())
        })?;

        // An empty answer may mean that `PrivateData` has just been set. A period with no good record is cheap to read
        // again, so the watermark moves past one only now and then, after the setting is checked again.
        let (more, is_empty) = (reading.has_more(), counts.accepted() == 0);
        let stays = is_empty && (reading.progress() < SHORTEST_SPAN || counts.unreadable() > 0 && !more);
        if is_empty && !stays && self.check_accounting(true)?.may_hide_runs {
            let job = lock(&self.recorded_job).clone();
            if job.map_or(Ok(false), |job| self.hides_job(job))? {
                return Err(hidden("other users' jobs", "slurmdbd.conf"));
            }
        }
        if !no_longer_suspended.is_empty() {
            let mut records = Vec::new();
            self.records_of(&no_longer_suspended, counts, &mut |row| {
                self.checked_run(row, now, &config).map(|run| records.push((run, row.state == "SUSPENDED")))
            })?;
            runs.extend(reading.suspended().settle(&no_longer_suspended, &records, from, now));
        }
        let period = Some(from..reading.reach());
        let mark = if stays { reading.stay() } else { reading.finish() };
        let cursor = serde_json::to_value(mark).map_err(std::io::Error::from)?;
        Ok(Batch { runs, cursor, more, period })
    }
}

impl<T: Transport> History for Slurm<T> {
    fn cluster_name(&self) -> Result<Name, SourceError> {
        self.transport.cluster_name(&*self.config()?)
    }

    fn finished_since(
        &self,
        position: Position<'_>,
        counts: &mut RecordCounts,
    ) -> Result<Batch, SourceError> {
        self.check_accounting(false)?;
        if self.config()?.records_no_jobs {
            return Err(SourceError::unusable(NO_JOBS, "take out nojobs, or give --no-accounting"));
        }
        let mut span = lock(&self.span);
        let longest = SHORTEST_SPAN.max(*lock(&self.max_query));
        let read = self.read_on(position, longest.min(*span), counts);
        *span = match &read {
            Err(SourceError::Hung { .. } | SourceError::TooLarge { .. }) => SHORTEST_SPAN.max(*span / 4),
            Ok(Batch { more: true, .. }) => *span,
            Ok(_) | Err(_) => LONGEST_SPAN.min(*span * 2),
        };
        read
    }

    fn prepare(&self, runs: &mut [Run]) -> Result<(), SourceError> {
        let config = self.config()?;
        let Some(mut known) = self.known_accounts(&config)? else { return Ok(()) };
        // An account that was added a moment ago must not be billed as unknown.
        if runs.iter().any(|run| !run.account.is_empty() && !known.contains(&run.account)) {
            known = self.accounts.refresh(|| self.read_accounts(&config))?;
        }
        runs.iter_mut().for_each(|run| label_account(&mut run.account, Some(&known)));
        Ok(())
    }

    fn runs(&self, selection: &Selection, sink: &mut dyn RunSink) -> Result<(), SourceError> {
        self.runs_of_period(selection, sink)
    }

    fn has_unfinished_runs(&self) -> bool {
        true
    }

    fn recent_runs(&self, sink: &mut dyn RunSink) -> Result<(), SourceError> {
        // The runs stay unchecked, as a capture keeps only one answer of each query.
        self.read_runs(
            &Selection { overlapping: true, ..Selection::default() },
            &mut KnownJobs::default(),
            sink,
        )
        .map(drop)
    }

    fn devices_held(&self, run: &Run) -> Option<Vec<GpuCount>> {
        let text = self.transport.job_gres(&run.full_id())?;
        let gpus = gres::parse(&text).filter(|gres| gres.resource == Resource::Gpu && gres.count > 0);
        let held: Vec<_> = gpus
            .map(|gres| GpuCount { kind: self.context.type_names.kind(gres.type_name), count: gres.count })
            .collect();
        let total = |gpus: &[GpuCount]| gpus.iter().map(|gpus| gpus.count).fold(0, u64::saturating_add);
        (total(&held) == total(&run.gpus)).then_some(held)
    }

    fn runs_of(&self, job_id: &Name) -> Result<Vec<Run>, SourceError> {
        let (config, now, mut runs) = (self.config()?, self.context.backend.now(), Vec::new());
        if config.has_database {
            self.records_of(std::slice::from_ref(job_id), &mut RecordCounts::default(), &mut |row| {
                self.checked_run(row, now, &config).map(|run| runs.push(run))
            })?;
        }
        Ok(runs)
    }

    fn gaps(&self) -> Vec<Gap> {
        self.purges(&self.database_config.last_good().unwrap_or_default()).gaps(*lock(&self.longest_job))
    }

    fn capacity(&self, since: Timestamp, until: Timestamp) -> Result<Option<CapacityHistory>, SourceError> {
        let database = self.database_config().unwrap_or_default();
        let purges = self.purges(&database);
        Ok(self.transport.capacity(since, until)?.map(|history| CapacityHistory {
            purged_before: purges.events(),
            reservations_purged_before: purges.reservations(),
            ..history
        }))
    }

    fn account_tree(&self) -> Result<Option<Arc<AccountTree>>, SourceError> {
        let read = || {
            let config = self.config()?;
            if !config.has_database {
                return Ok(None);
            }
            let parents = self.transport.account_parents(&self.cluster_name()?)?;
            let is_hidden = self.database_config().is_ok_and(|database| database.hides_associations);
            Ok(parents.map(|parents| Arc::new(account_tree(parents, is_hidden))))
        };
        self.account_tree.get_optional(read).map(Arc::unwrap_or_clone)
    }

    fn last_account_tree(&self) -> Option<Arc<AccountTree>> {
        self.account_tree.last_good().and_then(Arc::unwrap_or_clone)
    }

    fn names(&self, field: Field) -> Option<Vec<Name>> {
        match field {
            Field::Qos => {
                let config = self.config().ok()?;
                let mut builder = LimitsBuilder::new(&config);
                builder.is_enforced = false;
                self.transport.limits(&config, &mut builder).ok().map(|()| builder.qos_names())
            }
            Field::Reservation => self.transport.reservation_names(&self.cluster_name().ok()?),
            Field::Cluster if self.context.backend.replayed().is_some() => {
                Some(vec![self.cluster_name().ok()?])
            }
            Field::Cluster => self.transport.clusters().ok(),
            _ => None,
        }
    }

    fn sampling_gaps(&self) -> Vec<Gap> {
        self.config().map(|config| sampling::gaps(&config)).unwrap_or_default()
    }

    fn try_sampling(&self, finished: Vec<Run>) -> Result<Sampling, SourceError> {
        self.sample_latest(finished)
    }
}

/// The associations of users have no parent. With `PrivateData=users`, a user is shown only their own, and in 22.05
/// also the accounts above them, so there a root does not prove that the tree is whole.
fn account_tree(associations: Vec<(Name, Name)>, is_hidden: bool) -> AccountTree {
    let mut tree = AccountTree::default();
    for (account, parent) in associations {
        let known = tree.parents.entry(account.to_lowercase()).or_default();
        if !parent.is_empty() {
            *known = parent.to_lowercase();
        }
    }
    AccountTree {
        root: Some("root".into()).filter(|root| !is_hidden && tree.parents.contains_key(root)),
        ..tree
    }
}
