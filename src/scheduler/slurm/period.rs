//! The runs of a period, for `jobs`, `report` and `backfill`, and what is missing from them.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use compact_str::ToCompactString;
use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};

use super::client::Slurm;
use super::history::NO_JOBS;
use super::known_jobs::KnownJobs;
use super::privacy::hidden;
use super::run::seconds_between;
use super::sampling::Sampler;
use super::transport::{Transport, Window};
use crate::model::{Gap, Name, Run};
use crate::scheduler::{Horizon, RecordCounts, RunSink, Selection};
use crate::source::{SourceError, lock};

const DAY: SignedDuration = SignedDuration::from_hours(24);

impl<T: Transport> Slurm<T> {
    /// Reads the runs, and checks them against the controller's jobs.
    pub(super) fn runs_of_period(
        &self,
        selection: &Selection,
        sink: &mut dyn RunSink,
    ) -> Result<(), SourceError> {
        let database = self.check_accounting(false)?;
        let may_hide = database.may_hide_runs && !database.hides_runs;
        let mut known = match may_hide || selection.overlapping {
            true => self.known_jobs(may_hide.then(|| self.transport.own_user()).transpose()?)?,
            false => KnownJobs::default(),
        };
        if self.read_runs(selection, &mut known, sink)?.is_break() || self.config()?.records_no_jobs {
            return Ok(());
        }
        // Other users' jobs count as hidden until one has been seen.
        let is_hidden = match (known.job_to_look_for(), known.has_shown_other_users()) {
            (Some(job), true) => self.hides_job(job.to_compact_string())?,
            (Some(job), false) => !self.shows_job(job.to_compact_string())?,
            (None, has_shown) => may_hide && !has_shown,
        };
        if is_hidden {
            self.context.limit_to_own_jobs(hidden("other users' jobs", "slurmdbd.conf"))
        } else if selection.overlapping && !database.hides_runs {
            self.add_present_runs(&known, selection.until.unwrap_or(Timestamp::MAX), sink)
        } else {
            Ok(())
        }
    }

    /// A queue that cannot be read only leaves the records unchecked.
    fn known_jobs(&self, own_user: Option<Name>) -> Result<KnownJobs, SourceError> {
        let (mut known, mut counts) =
            (KnownJobs::new(self.context.backend.now(), own_user), RecordCounts::default());
        let answer = self.transport.all_jobs(&mut counts, &mut |row| {
            known.add(row);
            Ok(())
        });
        known.is_whole = answer.is_ok() && counts.unreadable() == 0 && !self.config()?.hides_jobs;
        Ok(known)
    }

    /// Asks for a day at a time, which keeps both `sacct` and slurmdbd small.
    pub(super) fn read_runs(
        &self,
        selection: &Selection,
        known: &mut KnownJobs,
        sink: &mut dyn RunSink,
    ) -> Result<ControlFlow<()>, SourceError> {
        // slurmrestd does not tell whether slurmdbd purges, so any time before the first run found may be purged.
        let mut may_be_purged = self.check_accounting(false)?.purge_jobs_after.is_none();
        let (config, now) = (self.config()?, self.context.backend.now());
        let until = selection.until.map_or(now, |until| until.min(now));
        let since =
            selection.since.unwrap_or(until.checked_sub(DAY).unwrap_or(until)).max(Timestamp::UNIX_EPOCH);

        let (mut from, mut longest) = (since, SignedDuration::ZERO);
        // A finished run can repeat only in consecutive answers, so only the previous answer is remembered.
        let (mut earlier, mut earlier_problems) = (HashSet::default(), HashSet::default());
        let (mut unfinished, mut sampler) = (HashSet::default(), Sampler::new(self)?);
        while from <= until {
            let to = from.checked_add(DAY).map_or(until, |to| to.min(until));
            let (mut runs, mut indices, mut counts) =
                (Vec::new(), HashSet::default(), RecordCounts::keeping_all());
            let window = Window { from, to, overlapping: selection.overlapping };
            self.runs_in(window, &mut counts, &mut |row| {
                if indices.insert(row.index)
                    && !earlier.contains(&row.index)
                    && !unfinished.contains(&row.index)
                {
                    let mut run = self.checked_run(row, now, &config)?;
                    known.check(row, &mut run);
                    unfinished.extend(run.end.is_none().then_some(row.index));
                    if let Some((submit, end)) =
                        run.submit.zip(run.end).filter(|_| run.seconds > 0 && run.uses_gpus())
                    {
                        longest = longest.max(end.duration_since(submit));
                    }
                    runs.push(run);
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
            let progress = [from, to, until].map(|time| seconds_between(since, time));
            if sampler.pass_on(runs, progress, sink)?.is_break() {
                return Ok(ControlFlow::Break(()));
            } else if to == until {
                break;
            }
            (from, earlier, earlier_problems) = (to, indices, counts.examples.into_iter().collect());
        }
        self.tell_horizon(since, longest, sink).map(|()| sampler.finish(sink))
    }

    /// Gives the runs that go on in a record with a false end, which the query for a later period does not select.
    fn add_present_runs(
        &self,
        known: &KnownJobs,
        until: Timestamp,
        sink: &mut dyn RunSink,
    ) -> Result<(), SourceError> {
        let (config, now, jobs) = (self.config()?, self.context.backend.now(), known.without_record(until));
        let (mut latest, mut counts) = (BTreeMap::<u64, Run>::new(), RecordCounts::default());
        self.records_of(
            &Vec::from_iter(jobs.iter().map(ToCompactString::to_compact_string)),
            &mut counts,
            &mut |row| {
                let id = row.job_id();
                if jobs.contains(&id) && latest.get(&id).is_none_or(|run| run.submit < row.submit) {
                    latest.insert(id, self.checked_run(row, now, &config)?);
                }
                Ok(())
            },
        )?;
        counts.examples.into_iter().for_each(|problem| sink.reject(problem));
        _ = latest
            .into_iter()
            .filter_map(|(id, run)| known.present_run(id, run, now))
            .try_for_each(|run| sink.run(run));
        Ok(())
    }

    /// `longest_seen` is the longest time from a submission to an end among the runs that were read.
    fn tell_horizon(
        &self,
        since: Timestamp,
        longest_seen: SignedDuration,
        sink: &mut dyn RunSink,
    ) -> Result<(), SourceError> {
        let (database, longest) = (self.database_config()?, longest_seen.max(*lock(&self.longest_job)));
        let purges = self.purges(&database);
        if self.config()?.records_no_jobs {
            sink.horizon(Horizon {
                time: self.context.backend.now(),
                cause: NO_JOBS.to_owned(),
                is_certain: true,
            });
        } else if let Some((horizon, at_worst)) = purges.jobs(longest).zip(purges.jobs(SignedDuration::MAX)) {
            if (horizon.time..at_worst.time).contains(&since) {
                let (days, cause) = (longest.as_hours() / 24, &horizon.cause);
                let effect = format!(
                    "As {cause}, it is assumed that no job ended over {days} days after its submission."
                );
                sink.assume(Gap { effect, ..horizon.gap() });
            }
            sink.horizon(horizon);
        }
        Ok(())
    }
}
