//! A Slurm cluster's past, from its database.

use std::sync::{Arc, PoisonError};

use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};

use super::client::{Slurm, hidden, label_account};
use super::run::outcome;
use super::syntax::gres::{self, Resource};
use super::transport::{SlurmConfig, Transport, Window};
use super::watermark::{LONGEST_SPAN, SHORTEST_SPAN, Watermark};
use crate::model::{CapacityHistory, GpuCount, Name, Run};
use crate::scheduler::{Batch, History, Position, Rejects, RunSink, Selection};
use crate::source::SourceError;

const DAY: SignedDuration = SignedDuration::from_hours(24);

impl<T: Transport> Slurm<T> {
    /// An empty answer proves nothing, so what would cause one is ruled out first.
    fn accounting_config(&self) -> Result<Arc<SlurmConfig>, SourceError> {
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
                "add gres/gpu to AccountingStorageTRES in slurm.conf and restart slurmctld, or give --no-accounting",
            ));
        }
        if *self.hides_runs.get(|| self.transport.hides_runs())? {
            return Err(hidden("jobs", "slurmdbd.conf"));
        }
        Ok(config)
    }

    fn read_on(
        &self,
        position: Position<'_>,
        span: SignedDuration,
        rejects: &mut Rejects,
    ) -> Result<Batch, SourceError> {
        let mark = match position {
            Position::Now => None,
            Position::Since(since) => Some(Watermark::starting(since)),
            Position::After(cursor) => Some(serde_json::from_value(cursor.clone()).map_err(|cause| {
                SourceError::unusable(
                    format!("the state file's cursor is damaged ({cause})"),
                    "restore the file from a backup, or move it away and count again with --accounting.since",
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

        let (mut runs, mut rows) = (Vec::new(), 0);
        self.transport.runs(reading.window, rejects, &mut |row| {
            rows += 1;
            let Some(end) = row.end.filter(|&end| reading.is_new(row.index, end)) else { return Ok(()) };
            // 22.05 records a short job's end first, and its partition and the rest some seconds later.
            if row.partition.is_empty() && reading.will_read_again(end) {
                return Ok(());
            }
            // A bad record is remembered too, so that it is rejected once.
            let run = row.to_run(&self.context.type_names, end);
            if run.as_ref().map_or(true, Run::uses_gpus) && reading.remember(row.index, end) {
                runs.push(run?);
            }
            Ok(())
        })?;

        // `PrivateData` may have been set since it was last read. An empty stretch is cheap to read again,
        // so the watermark passes one only now and then, after another look.
        let more = reading.has_more();
        let stays = rows == 0 && reading.progress() < SHORTEST_SPAN;
        if rows == 0 && !stays {
            self.hides_runs.forget();
            self.accounting_config()?;
        }
        let mark = if stays { reading.stay() } else { reading.finish() };
        let cursor = serde_json::to_value(mark).map_err(std::io::Error::from)?;
        Ok(Batch { runs, cursor, more })
    }

    /// A recording has one answer, in which nothing more will end.
    fn replay(&self, position: Position<'_>, rejects: &mut Rejects) -> Result<Batch, SourceError> {
        let mut runs = Vec::new();
        if let Position::Since(from) = position {
            let window = Window { from, to: self.context.host.now(), overlapping: false };
            self.transport.runs(window, rejects, &mut |row| {
                if row.end.is_some_and(|end| end >= from) && outcome(row.state).is_some() {
                    runs.push(row.to_run(&self.context.type_names, window.to)?);
                }
                Ok(())
            })?;
        }
        Ok(Batch { runs, cursor: true.into(), more: false })
    }

    fn label_accounts(&self, config: &SlurmConfig, runs: &mut [Run]) -> Result<(), SourceError> {
        let Some(known) = self.known_accounts(config)? else { return Ok(()) };
        // An account that was added a moment ago must not be billed as unknown.
        if runs.iter().any(|run| !run.account.is_empty() && !known.contains(&run.account)) {
            self.accounts.forget();
        }
        let known = self.known_accounts(config)?;
        runs.iter_mut().for_each(|run| label_account(&mut run.account, known.as_deref()));
        Ok(())
    }
}

impl<T: Transport> History for Slurm<T> {
    fn cluster_name(&self) -> Result<Name, SourceError> {
        self.transport.cluster_name(&*self.config()?)
    }

    fn finished_since(&self, position: Position<'_>, rejects: &mut Rejects) -> Result<Batch, SourceError> {
        let config = self.accounting_config()?;
        let mut span = self.span.lock().unwrap_or_else(PoisonError::into_inner);
        let read = match self.context.host.replayed() {
            Some(_) => self.replay(position, rejects),
            None => self.read_on(position, *span, rejects),
        };
        *span = match &read {
            Err(SourceError::Hung { .. } | SourceError::TooLarge { .. }) => SHORTEST_SPAN.max(*span / 4),
            Ok(Batch { more: true, .. }) => *span,
            Ok(_) | Err(_) => LONGEST_SPAN.min(*span * 2),
        };
        let mut batch = read?;
        self.label_accounts(&config, &mut batch.runs)?;
        Ok(batch)
    }

    /// Asks for a day at a time, which keeps both `sacct` and slurmdbd small.
    fn runs(&self, selection: &Selection, sink: &mut dyn RunSink) -> Result<(), SourceError> {
        self.accounting_config()?;
        let now = self.context.host.now();
        let until = selection.until.map_or(now, |until| until.min(now));
        let since =
            selection.since.unwrap_or(until.checked_sub(DAY).unwrap_or(until)).max(Timestamp::UNIX_EPOCH);
        let step = if self.context.host.is_live() { DAY } else { SignedDuration::MAX };

        let mut from = since;
        // A run that is in several answers is in neighbouring ones.
        let mut earlier = HashSet::default();
        while from <= until {
            let to = from.checked_add(step).map_or(until, |to| to.min(until));
            let (mut runs, mut indices, mut rejects) = (Vec::new(), HashSet::default(), Rejects::default());
            let window = Window { from, to, overlapping: selection.overlapping };
            self.transport.runs(window, &mut rejects, &mut |row| {
                if indices.insert(row.index) && !earlier.contains(&row.index) {
                    runs.push(row.to_run(&self.context.type_names, now)?);
                }
                Ok(())
            })?;
            rejects.examples.into_iter().for_each(|problem| sink.reject(problem));
            // Only now, as a slow reader of the output would otherwise run into the command's deadline.
            if runs.into_iter().try_for_each(|run| sink.run(run)).is_break() || to == until {
                break;
            }
            sink.progress(super::run::seconds_between(since, to), super::run::seconds_between(since, until));
            (from, earlier) = (to, indices);
        }
        Ok(())
    }

    fn has_unfinished_runs(&self) -> bool {
        true
    }

    fn record_history(&self) -> Result<(), SourceError> {
        let config = self.accounting_config()?;
        self.known_accounts(&config)?;
        let to = self.context.host.now();
        let from = to.checked_sub(DAY).unwrap_or(to);
        self.transport
            .runs(Window { from, to, overlapping: true }, &mut Rejects::default(), &mut |_| Ok(()))?;
        self.transport.capacity(from, to).map(drop)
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

    fn capacity(&self, since: Timestamp, until: Timestamp) -> Result<Option<CapacityHistory>, SourceError> {
        self.transport.capacity(since, until)
    }
}
