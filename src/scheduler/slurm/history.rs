//! A Slurm cluster's past, from its database.

use std::sync::Arc;

use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};

use super::client::{Slurm, label_account};
use super::privacy::hidden;
use super::purge;
use super::syntax::gres::{self, Resource};
use super::transport::{DatabaseConfig, TakeRun, Transport, Window};
use super::watermark::{LONGEST_SPAN, SHORTEST_SPAN, Watermark};
use crate::model::{CapacityHistory, Gap, GapKind, GpuCount, Name, Run};
use crate::scheduler::{Batch, History, Horizon, Position, RecordCounts, RunSink, Selection};
use crate::source::{SourceError, lock};

const NO_JOBS: &str = "slurm.conf has AccountingStorageEnforce=nojobs, so Slurm records no jobs";
const TOO_WIDE: &str = "Too wide of a date range";
const DAY: SignedDuration = SignedDuration::from_hours(24);

impl<T: Transport> Slurm<T> {
    /// Fails if a setting would make the accounting look empty, as an empty answer alone shows no problem.
    fn check_accounting(&self, afresh: bool) -> Result<Arc<DatabaseConfig>, SourceError> {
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

    /// Fails if slurmdbd hides a job that it must have. This is the test where its `PrivateData` is not shown.
    fn require_recorded_job(&self) -> Result<(), SourceError> {
        let Some(job) = lock(&self.recorded_job).clone() else { return Ok(()) };
        let mut counts = RecordCounts::default();
        self.transport.runs_of(&[job], &mut counts, &mut |_| Ok(()))?;
        let is_hidden = counts.accepted() == 0 && self.transport.backlog()?.records == 0;
        if is_hidden { Err(hidden("other users' jobs", "slurmdbd.conf")) } else { Ok(()) }
    }

    fn purged_before(&self, purge_after: Option<&str>) -> Option<Timestamp> {
        let backend = &self.context.backend;
        purge::horizon(purge_after?, &backend.now().to_zoned_datetime(backend.time_zone()))
    }

    fn purge_horizon(&self, database: &DatabaseConfig) -> Option<Horizon> {
        let after = database.purge_jobs_after.as_deref()?;
        let cause = format!("slurmdbd.conf has PurgeJobAfter={after}");
        Some(Horizon { time: self.purged_before(Some(after))?, cause, is_certain: true })
    }

    fn tell_horizon(&self, sink: &mut dyn RunSink) -> Result<(), SourceError> {
        let database = self.check_accounting(false)?;
        if self.config()?.records_no_jobs {
            sink.horizon(Horizon {
                time: self.context.backend.now(),
                cause: NO_JOBS.to_owned(),
                is_certain: true,
            });
        } else if let Some(horizon) = self.purge_horizon(&database) {
            sink.horizon(horizon);
        }
        Ok(())
    }

    /// Reads a window's runs, in pieces if `MaxQueryTimeRange` refuses the whole. A run may be in several pieces.
    fn runs_in(&self, window: Window, counts: &mut RecordCounts, take: TakeRun) -> Result<(), SourceError> {
        let mut from = window.from;
        loop {
            let to = from.checked_add(*lock(&self.max_query)).map_or(window.to, |to| to.min(window.to));
            match self.transport.runs(Window { from, to, ..window }, counts, take) {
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
        let may_be_linear = !self.config()?.is_cons_tres;
        let listed = lock(&self.suspended).take();
        let no_longer_suspended =
            listed.map_or_else(Vec::new, |listed| reading.suspended().update(&listed, now));
        self.runs_in(reading.window, counts, &mut |row| {
            let Some(end) = row.end.filter(|&end| reading.is_new(row.index, end)) else { return Ok(()) };
            // 22.05 records a short job's end first, and its partition and the rest some seconds later.
            if row.partition.is_empty() && reading.will_read_again(end) {
                return Ok(());
            }
            let run = row.to_run(&self.context.type_names, end, may_be_linear)?;
            if run.uses_gpus() && reading.remember(row.index, end) {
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
            self.require_recorded_job()?;
        }
        if !no_longer_suspended.is_empty() {
            let mut records = Vec::new();
            self.transport.runs_of(&no_longer_suspended, counts, &mut |row| {
                row.to_run(&self.context.type_names, now, may_be_linear)
                    .map(|run| records.push((run, row.state == "SUSPENDED")))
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

    /// Asks for a day at a time, which keeps both `sacct` and slurmdbd small.
    fn runs(&self, selection: &Selection, sink: &mut dyn RunSink) -> Result<(), SourceError> {
        self.tell_horizon(sink)?;
        let now = self.context.backend.now();
        let until = selection.until.map_or(now, |until| until.min(now));
        let since =
            selection.since.unwrap_or(until.checked_sub(DAY).unwrap_or(until)).max(Timestamp::UNIX_EPOCH);

        // slurmrestd does not tell whether slurmdbd purges, so any time before the first run found may be purged.
        let mut may_be_purged = self.check_accounting(false)?.purge_jobs_after.is_none();
        let (mut from, may_be_linear) = (since, !self.config()?.is_cons_tres);
        // A run can repeat only in consecutive answers, so only the previous answer is remembered.
        let (mut earlier, mut earlier_problems) = (HashSet::default(), HashSet::default());
        while from <= until {
            let to = from.checked_add(DAY).map_or(until, |to| to.min(until));
            let (mut runs, mut indices, mut counts) =
                (Vec::new(), HashSet::default(), RecordCounts::keeping_all());
            let window = Window { from, to, overlapping: selection.overlapping };
            self.runs_in(window, &mut counts, &mut |row| {
                if indices.insert(row.index) && !earlier.contains(&row.index) {
                    runs.push(row.to_run(&self.context.type_names, now, may_be_linear)?);
                }
                Ok(())
            })?;
            let problems = counts.examples.iter().filter(|problem| !earlier_problems.contains(*problem));
            problems.for_each(|problem| sink.reject(problem.clone()));
            if may_be_purged && (!indices.is_empty() || to == until) {
                may_be_purged = false;
                let cause =
                    "slurmrestd has no earlier job, and does not tell whether slurmdbd purges".to_owned();
                sink.horizon(Horizon {
                    time: if indices.is_empty() { until } else { from },
                    cause,
                    is_certain: false,
                });
            }
            // Pass the runs on only after the command has ended, or a slow reader would make it time out.
            if runs.into_iter().try_for_each(|run| sink.run(run)).is_break() || to == until {
                break;
            }
            sink.progress(super::run::seconds_between(since, to), super::run::seconds_between(since, until));
            (from, earlier, earlier_problems) = (to, indices, counts.examples.into_iter().collect());
        }
        Ok(())
    }

    fn has_unfinished_runs(&self) -> bool {
        true
    }

    fn recent_runs(&self, sink: &mut dyn RunSink) -> Result<(), SourceError> {
        self.runs(&Selection { overlapping: true, ..Selection::default() }, sink)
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
            self.transport.runs_of(
                std::slice::from_ref(job_id),
                &mut RecordCounts::default(),
                &mut |row| {
                    let mut run = row.to_run(&self.context.type_names, now, !config.is_cons_tres)?;
                    // The upper half of `run_index` is the job's own id.
                    run.live.raw_id = (row.index >> 32).to_string().into();
                    runs.push(run);
                    Ok(())
                },
            )?;
        }
        Ok(runs)
    }

    fn gaps(&self) -> Vec<Gap> {
        let database = self.database_config.last_good().unwrap_or_default();
        let of_events = database.purge_events_after.as_deref().and_then(|after| {
            let time = self.purged_before(Some(after))?;
            Some(Gap {
                gap: GapKind::Purge,
                detail: "events".into(),
                effect: format!(
                    "`report` cannot tell idle from down before {time:.0}, as slurmdbd.conf has PurgeEventAfter={after}."
                ),
                remedy: None,
            })
        });
        self.purge_horizon(&database).map(|horizon| horizon.gap()).into_iter().chain(of_events).collect()
    }

    fn capacity(&self, since: Timestamp, until: Timestamp) -> Result<Option<CapacityHistory>, SourceError> {
        let database = self.database_config().unwrap_or_default();
        let purged_before = self.purged_before(database.purge_events_after.as_deref());
        Ok(self.transport.capacity(since, until)?.map(|history| CapacityHistory { purged_before, ..history }))
    }

    fn account_parents(&self) -> Result<Vec<(Name, Name)>, SourceError> {
        if self.config().is_ok_and(|config| !config.has_database) {
            return Ok(Vec::new());
        }
        self.transport.account_parents()
    }
}
