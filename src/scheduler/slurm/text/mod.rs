//! The transport through Slurm's commands. On a long queue, their text output costs a hundredth of their JSON.

mod anonymize;
pub mod config;
mod dump;
mod events;
mod job_details;
pub mod limits;
pub mod queries;
mod records;
mod sacct;
mod scan;
mod scontrol;
pub mod squeue;
mod values;

use std::io::BufRead;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;

pub use anonymize::Anonymizer;
pub use dump::{AllDumps, Dump};

use super::config::SlurmConfig;
use super::limits::LimitsBuilder;
use super::transport::*;
use crate::model::{CapacityHistory, Name, TypeNames};
use crate::scheduler::{Context, RecordCounts};
use crate::source::{Backend, Cache, SourceError, read_text};
use values::time_argument;

pub struct Commands {
    backend: Arc<Backend>,
    type_names: TypeNames,
    /// Such as `--clusters=small`. `None` for this host's cluster.
    cluster_option: Option<String>,
    /// The last result of `sees_everything`, used while slurmdbd is down so that the nodes can still be read.
    saw_everything: AtomicBool,
    filters_json: Cache<bool>,
}

impl Commands {
    pub fn new(context: &Context, cluster: Option<&str>) -> Self {
        Self {
            backend: Arc::clone(&context.backend),
            type_names: context.type_names.clone(),
            cluster_option: cluster.map(|name| format!("--clusters={name}")),
            saw_everything: AtomicBool::new(false),
            filters_json: Cache::new(&context.poll),
        }
    }

    /// Puts a query to the chosen cluster. Not for `sacctmgr`, which is given `Clusters=` where that matters.
    fn read<T: Default>(
        &self,
        query: queries::Query,
        args: &[&str],
        parse: impl FnOnce(&mut dyn BufRead) -> Result<T, SourceError>,
    ) -> Result<T, SourceError> {
        query.read_with(&self.backend, self.cluster_option.as_deref(), args, parse)
    }

    fn text(&self, query: queries::Query, args: &[&str]) -> Result<String, SourceError> {
        let program = query.program();
        self.read(query, args, |output| read_text(output, program))
    }

    fn squeue(
        &self,
        selection: &[&str],
        counts: &mut RecordCounts,
        take: TakeJob,
    ) -> Result<(), SourceError> {
        let separator = self.backend.separator();
        let format = squeue::format(&separator);
        let args = [&[format.as_str()], selection].concat();
        self.read(queries::JOBS, &args, |output| squeue::jobs(output, &separator, counts, take))
    }

    /// `parse` is also given the separator.
    fn sacct(
        &self,
        query: queries::Query,
        fields: &[&str],
        selection: &[String],
        parse: impl FnOnce(&mut dyn BufRead, &str) -> Result<(), SourceError>,
    ) -> Result<(), SourceError> {
        let separator = self.backend.separator();
        let layout = [format!("--delimiter={separator}"), format!("--format={}", fields.join(","))];
        let args: Vec<_> = layout.iter().chain(selection).map(String::as_str).collect();
        self.read(query, &args, |output| parse(output, &separator))
    }

    fn selected_runs(
        &self,
        selection: &[String],
        counts: &mut RecordCounts,
        take: TakeRun,
    ) -> Result<(), SourceError> {
        self.sacct(queries::RUNS, &sacct::FIELDS, selection, |output, separator| {
            sacct::runs(output, separator, counts, take)
        })
    }

    /// An answer of `sacctmgr` that has a name on each line.
    fn names(&self, query: queries::Query, args: &[&str]) -> Result<Vec<Name>, SourceError> {
        Ok(query.text(&self.backend, args)?.lines().map(Name::from).collect())
    }

    /// Whether this user is exempt from `PrivateData`.
    fn sees_everything(&self, slurm_user: &str) -> Result<bool, SourceError> {
        let identity = queries::IDENTITY.text(&self.backend, &[])?;
        let (uid, name) = config::own_user(&identity).unwrap_or_default();
        if uid == "0" || slurm_user.ends_with(&format!("({uid})")) {
            return Ok(true);
        }
        let level =
            queries::ADMIN_LEVEL.text(&self.backend, &[&format!("Name={name}"), "format=AdminLevel"])?;
        Ok(config::is_operator(&level))
    }
}

/// Selects `sacctmgr`'s events or reservations, which would otherwise be those of every cluster in the database.
fn selecting(cluster: &str, since: Timestamp, until: Timestamp) -> [String; 3] {
    let [start, end] = [since, until].map(time_argument);
    [format!("Clusters={cluster}"), format!("Start={start}"), format!("End={end}")]
}

impl Transport for Commands {
    fn config(&self) -> Result<SlurmConfig, SourceError> {
        config::config(&self.text(queries::CONFIG, &[])?, |slurm_user| {
            if let Ok(sees) = self.sees_everything(slurm_user) {
                self.saw_everything.store(sees, Ordering::Relaxed);
            }
            self.saw_everything.load(Ordering::Relaxed)
        })
    }

    fn partitions(&self, counts: &mut RecordCounts, take: TakePartition) -> Result<(), SourceError> {
        self.read(queries::PARTITIONS, &[], |output| scontrol::partitions(output, counts, take))
    }

    fn nodes(&self, counts: &mut RecordCounts, take: TakeNode) -> Result<(), SourceError> {
        self.read(queries::NODES, &[], |output| scontrol::nodes(output, counts, take))
    }

    fn jobs(&self, counts: &mut RecordCounts, take: TakeJob) -> Result<(), SourceError> {
        self.squeue(&[], counts, take)
    }

    fn all_jobs(&self, counts: &mut RecordCounts, take: TakeJob) -> Result<(), SourceError> {
        self.squeue(&["--states=all"], counts, take)
    }

    fn reservations(&self, counts: &mut RecordCounts, take: TakeReservation) -> Result<(), SourceError> {
        self.read(queries::RESERVATIONS, &[], |output| scontrol::reservations(output, counts, take))
    }

    fn runs(&self, window: Window, counts: &mut RecordCounts, take: TakeRun) -> Result<(), SourceError> {
        self.selected_runs(&sacct::selecting(window), counts, take)
    }

    fn runs_of(&self, jobs: &[Name], counts: &mut RecordCounts, take: TakeRun) -> Result<(), SourceError> {
        self.selected_runs(&[format!("--jobs={}", jobs.join(","))], counts, take)
    }

    fn steps_of(&self, jobs: &[Name], counts: &mut RecordCounts, take: TakeStep) -> Result<(), SourceError> {
        let selection = [format!("--jobs={}", jobs.join(","))];
        self.sacct(queries::STEPS, &sacct::STEP_FIELDS, &selection, |output, separator| {
            sacct::steps(output, separator, counts, take)
        })
    }

    fn account_parents(&self, cluster: &str) -> Result<Option<Vec<(Name, Name)>>, SourceError> {
        if !queries::ACCOUNT_PARENTS.can_be_asked(&self.backend) {
            return Ok(None);
        }
        let rows = queries::ACCOUNT_PARENTS.text(&self.backend, &[&format!("Clusters={cluster}")])?;
        let pairs = rows.lines().filter_map(|row| row.split_once('|'));
        Ok(Some(pairs.map(|(account, parent)| (account.into(), parent.into())).collect()))
    }

    fn clusters(&self) -> Result<Vec<Name>, SourceError> {
        self.names(queries::CLUSTERS, &[])
    }

    fn reservation_names(&self, cluster: &str) -> Option<Vec<Name>> {
        let (start, end) = (Timestamp::UNIX_EPOCH, Timestamp::from_second(i32::MAX.into()).ok()?);
        let selection = selecting(cluster, start, end);
        self.names(queries::RESERVATION_NAMES, &selection.each_ref().map(String::as_str)).ok()
    }

    fn database_config(&self) -> Result<DatabaseConfig, SourceError> {
        config::database(&queries::DATABASE_CONFIG.text(&self.backend, &[])?, |user| {
            self.sees_everything(user)
        })
    }

    fn own_user(&self) -> Result<Name, SourceError> {
        let identity = queries::IDENTITY.text(&self.backend, &[])?;
        Ok(config::own_user(&identity).unwrap_or_default().1.into())
    }

    fn accounts(&self) -> Result<Vec<Name>, SourceError> {
        self.names(queries::ACCOUNTS, &[])
    }

    fn limits(&self, config: &SlurmConfig, builder: &mut LimitsBuilder<'_>) -> Result<(), SourceError> {
        let format = |fields: &[&str]| format!("Format={}", fields.join(","));
        queries::QOS
            .read(&self.backend, &[&format(&limits::QOS_FIELDS)], |output| limits::qos(output, builder))?;
        if builder.is_enforced {
            let args = [format!("Clusters={}", config.cluster), format(&limits::ASSOCIATION_FIELDS)];
            queries::ASSOCIATIONS
                .read(&self.backend, &[&args[0], &args[1]], |output| limits::associations(output, builder))?;
        }
        Ok(())
    }

    fn past_use(&self, builder: &mut LimitsBuilder<'_>) -> Result<(), SourceError> {
        self.read(queries::PAST_USE, &[], |output| limits::past_use(output, builder))
    }

    fn backlog(&self) -> Result<Backlog, SourceError> {
        sacct::backlog(&self.text(queries::BACKLOG, &[])?)
    }

    fn job_details(&self, job_ids: &[Name]) -> Result<Vec<JobDetail>, SourceError> {
        if !self.backend.has_answer(queries::SQUEUE_VERSION.name, |_| true) {
            return Ok(Vec::new());
        }
        let version = || queries::SQUEUE_VERSION.text(&self.backend, &[]);
        if !*self.filters_json.get(|| Ok(job_details::filters_json(&version()?)))? {
            return Err(SourceError::unusable(
                "this squeue cannot print JSON for chosen jobs",
                "use Slurm 24.05.1 or later, or --slurm.rest-url",
            ));
        }
        let jobs = format!("--jobs={}", job_ids.join(","));
        // Without -h, squeue prints a named cluster before the JSON.
        let args = Vec::from_iter(self.cluster_option.iter().map(|_| "-h").chain([jobs.as_str()]));
        self.read(queries::JOB_DETAILS, &args, |output| job_details::parse(&read_text(output, "squeue")?))
    }

    fn job_gres(&self, job_id: &str) -> Option<String> {
        scontrol::job_gres(&self.text(queries::JOB, &[job_id]).ok()?).map(str::to_owned)
    }

    fn capacity(&self, since: Timestamp, until: Timestamp) -> Result<Option<CapacityHistory>, SourceError> {
        let [cluster, start, end] = selecting(&self.config()?.cluster, since, until);
        let show = |query: queries::Query, fields: &[&str], what: &str| {
            let remedy =
                format!("if PrivateData in slurmdbd.conf has {what}, only an operator may read them");
            let answer =
                query.text(&self.backend, &[&cluster, &start, &end, &format!("Format={}", fields.join(","))]);
            answer.map_err(|error| SourceError::unusable(error.to_string(), remedy))
        };
        let events = show(queries::EVENTS, &events::EVENT_FIELDS, "events")?;
        let reservations = show(queries::PAST_RESERVATIONS, &events::RESERVATION_FIELDS, "reservations");
        Ok(Some(events::capacity(&events, reservations, &self.type_names)))
    }
}
