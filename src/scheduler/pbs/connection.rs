//! The connection to one server: when each query runs, and which sources share its answer.

use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::SignedDuration;

use super::accounting::{self, Parser};
use super::live::{self, Hosts, Jobs, ListedReservation, RESERVATIONS};
use super::options::PbsOptions;
use super::queries::{self, Query};
use super::record::{Layout, Record};
use super::site::{self, Site};
use crate::model::{Name, Privacy, Snapshot};
use crate::scheduler::log_files::{AccountingLog, LogReader};
use crate::scheduler::{Context, LogParser, RecordCounts, Scheduler};
use crate::source::follow::newest_daily_log;
use crate::source::{Cache, SourceError, read_small_file, within};

pub struct Connection {
    options: PbsOptions,
    context: Context,
    site: Cache<Site>,
    hosts: Cache<Hosts>,
    log: LogReader,
}

impl Connection {
    pub fn new(options: &PbsOptions, context: &Context) -> Self {
        Self {
            options: options.clone(),
            context: context.clone(),
            site: Cache::new(&context.poll),
            hosts: Cache::new(&context.poll),
            log: LogReader::new(&context.backend, accounting::record_time),
        }
    }

    fn records(&self, query: &Query, layout: &Layout) -> Result<Vec<Record>, SourceError> {
        query.read(&self.context.backend, &[], |output: &mut dyn BufRead| {
            let mut records = Vec::new();
            layout.read(output, |record| records.push(record.clone())).map(|()| records)
        })
    }

    /// The settings are read in each poll: they are short, and queues are stopped and started at any time.
    fn read_site(&self) -> Result<Site, SourceError> {
        let queues = self.records(&queries::QUEUES, &site::QUEUES)?;
        let server = match (self.records(&queries::SERVER, &site::SERVER), self.site.last_good()) {
            (Ok(mut records), _) => records.pop().unwrap_or_default(),
            (Err(error), None) => return Err(error),
            (Err(error), Some(last)) => {
                tracing::warn!("keeping the last good configuration: {error}");
                last.server.clone()
            }
        };
        Site::new(server, &queues, &self.options).map_err(|cause| {
            SourceError::unusable(
                format!("cannot read the queue {cause}"),
                "report it with the output of `capture`",
            )
        })
    }

    fn read_hosts(&self) -> Result<Hosts, SourceError> {
        let site = self.site.get_for_poll(|| self.read_site())?;
        Hosts::read(site, &self.options, &self.context)
    }

    /// The hosts as they were last read, for the types of finished runs.
    pub fn known_hosts(&self) -> Option<Arc<Hosts>> {
        self.hosts.last_good().or_else(|| self.hosts.get_for_poll(|| self.read_hosts()).ok())
    }
}

impl Scheduler for Connection {
    type Nodes = Arc<Hosts>;
    type Jobs = Jobs;
    type Reservations = Vec<ListedReservation>;

    fn nodes(&self, counts: &mut RecordCounts) -> Result<Arc<Hosts>, SourceError> {
        self.hosts.get_for_poll(|| self.read_hosts()).inspect(|hosts| counts.clone_from(&hosts.counts))
    }

    fn jobs(&self, counts: &mut RecordCounts) -> Result<Jobs, SourceError> {
        // What a job asks for depends on its queue's defaults, and on what the nodes have.
        let hosts = self.hosts.get_for_poll(|| self.read_hosts())?;
        let read =
            |output: &mut dyn BufRead| Jobs::read(output, &hosts, &self.options, &self.context, counts);
        let jobs = queries::JOBS.read(&self.context.backend, &[], read)?;
        // `qstat` leaves out other users' jobs without a word.
        if jobs.may_be_own_only && !hosts.site.shows_all_jobs() {
            let refusal = SourceError::hidden(
                "query_other_jobs is not True, so PBS hides other users' jobs",
                "add this user to the server's operators with qmgr",
            );
            // The accounting log has every user's runs, so a report cannot be of the caller's own.
            if !self.context.pending_detail {
                return Err(refusal);
            }
            self.context.limit_to_own_jobs(refusal)?;
        }
        Ok(jobs)
    }

    fn reservations(&self, counts: &mut RecordCounts) -> Result<Self::Reservations, SourceError> {
        let (mut listed, now) = (Vec::new(), self.context.backend.now());
        for record in self.records(&queries::RESERVATIONS, &RESERVATIONS)? {
            let taken =
                ListedReservation::new(&record, self.options.gpus(), now).map(|found| listed.extend(found));
            counts.count("a reservation", || format!("reservation {}", record.name.escape_debug()), taken);
        }
        Ok(listed)
    }

    fn assemble(
        &self,
        hosts: Option<&Arc<Hosts>>,
        jobs: Option<&Jobs>,
        listed: Option<&Self::Reservations>,
    ) -> Snapshot {
        live::snapshot(
            hosts.map(Arc::as_ref),
            jobs,
            listed.map(Vec::as_slice),
            !self.context.saw_own_jobs_only(),
        )
    }

    fn privacy(&self) -> Privacy {
        let mut privacy = Privacy::default();
        match self.site.last_good() {
            Some(site) if site.shows_all_jobs() => {}
            Some(_) => privacy.hide(Privacy::OF_JOBS, "the server's query_other_jobs is not True"),
            None => privacy.hide(Privacy::OF_JOBS, "the server's settings have not been read"),
        }
        privacy
    }
}

impl AccountingLog for Connection {
    /// Most sites let no job run for longer. A longer run that has been suspended or resized gets a doubt.
    const LOOK_BACK: SignedDuration = SignedDuration::from_hours(7 * 24);

    fn reader(&self) -> &LogReader {
        &self.log
    }

    fn parser(&self) -> Result<Box<dyn LogParser>, SourceError> {
        Ok(Box::new(Parser::new(&self.options, &self.context, self.known_hosts(), false)))
    }

    fn paths(&self) -> Result<Vec<PathBuf>, SourceError> {
        let named = self.context.accounting_file.clone();
        let find = move || newest_daily_log(&named.unwrap_or_else(|| home().join("server_priv/accounting")));
        match within(self.context.backend.timeout(), "the folder of accounting logs", find)? {
            Err(SourceError::File { path, cause }) => Err(SourceError::unusable(
                format!("cannot read {}: {cause}", path.display()),
                "run on the server's host or set --accounting.file, and let this user into server_priv, as with \
                `setfacl -m u:USER:x`; or give --no-accounting",
            )),
            found => Ok(vec![found?]),
        }
    }

    fn cluster_name(&self) -> Result<Name, SourceError> {
        let site = self.site.last_good().map_or_else(|| self.site.get_for_poll(|| self.read_site()), Ok)?;
        Ok(site.server.name.clone())
    }

    fn redact(&self, tail: Vec<u8>) -> Vec<u8> {
        accounting::without_alterations(&tail)
    }
}

/// `PBS_HOME`, from the environment or else from `pbs.conf`, as the commands find it.
fn home() -> PathBuf {
    let file = std::env::var_os("PBS_CONF_FILE").unwrap_or("/etc/pbs.conf".into());
    let settings = read_small_file(Path::new(&file)).unwrap_or_default();
    let configured = settings.lines().rev().find_map(|line| line.trim().strip_prefix("PBS_HOME="));
    std::env::var_os("PBS_HOME").map_or_else(|| configured.unwrap_or("/var/spool/pbs").into(), PathBuf::from)
}
