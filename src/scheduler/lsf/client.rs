//! One LSF cluster: asks its commands, and follows its `lsb.acct`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use jiff::ZonedDateTime;

use super::acct::AcctParser;
use super::ask::{self, query};
use super::config::{self, LsfConfig};
use super::live::assemble::{self, GpuHost, Hosts};
use super::live::hosts::{self, Card, Cards, Status};
use super::live::jobs::JobReader;
use super::live::mig::Layout;
use super::live::queues::QueueHosts;
use super::live::reservations::{self, ListedReservation};
use super::{LsfOptions, Mig};
use crate::model::{Condition, Name, Partition, Queue, Snapshot};
use crate::scheduler::log_files::AccountingLog;
use crate::scheduler::{Batch, Context, History, Position, Rejects, RunSink, Scheduler, Selection};
use crate::source::{Host, SourceError};

pub struct Lsf {
    options: LsfOptions,
    host: Arc<Host>,
    accounting_file: Option<PathBuf>,
    config: LsfConfig,
    log: AccountingLog,
    /// A host that is down may have no rows in `bhosts -gpu`, but its GPUs are still inventory.
    seen: Mutex<Cards>,
}

impl Lsf {
    pub fn new(options: LsfOptions, context: &Context) -> Self {
        let per_task = options.gpus_per_task;
        Self {
            options,
            host: context.host.clone(),
            accounting_file: context.accounting_file.clone(),
            config: LsfConfig::new(context.host.clone()),
            log: AccountingLog::new(context.host.clone(), move || Box::new(AcctParser::new(per_task))),
            seen: Mutex::default(),
        }
    }

    fn now(&self) -> ZonedDateTime {
        self.host.now().to_zoned_datetime(self.host.time_zone())
    }

    fn log_path(&self) -> Result<PathBuf, SourceError> {
        self.accounting_file.clone().map_or_else(|| self.config.log(), Ok)
    }

    fn cards(&self, rejects: &mut Rejects) -> Result<Cards, SourceError> {
        let mut cards = Cards::new();
        let query = query(ask::GPUS, "bhosts", &["-gpu", "-w"]);
        ask::rows(&self.host, &query, rejects, |row| hosts::add_card(&mut cards, row))?;
        Ok(cards)
    }

    fn statuses(&self, rejects: &mut Rejects) -> Result<Vec<Status>, SourceError> {
        let mut statuses = Vec::new();
        let query = query(ask::STATUS, "bhosts", &["-X", "-o", &self.options.bhosts_fields, "-json"]);
        ask::records(&self.host, &query, None, rejects, |record| {
            Status::parse(record).map(|s| statuses.push(s))
        })?;
        Ok(statuses)
    }

    /// Ties the hosts to their queues, or leaves them all untied.
    fn add_queues(
        &self,
        hosts: &mut BTreeMap<Name, GpuHost>,
        every_host: &BTreeSet<Name>,
    ) -> Result<Vec<Partition>, SourceError> {
        let (mut queues, mut rejects) = (Vec::new(), Rejects::default());
        let query = query(ask::QUEUES, "bqueues", &["-o", "queue_name status hosts", "-json"]);
        ask::records(&self.host, &query, None, &mut rejects, |r| {
            QueueHosts::parse(r).map(|q| queues.push(q))
        })?;
        let unclear = |cause: String| SourceError::unusable(cause, "please report this with a `capture`");
        if let Some(problem) = rejects.examples.pop() {
            return Err(unclear(problem));
        }
        let has_groups = queues.iter().any(|queue| queue.names_more_than(every_host));
        let groups = if has_groups { self.config.groups()? } else { Arc::default() };
        let names: Vec<Name> = hosts.keys().cloned().collect();
        let all: BTreeSet<&str> = names.iter().map(Name::as_str).collect();
        let members: Option<Vec<_>> = queues.iter().map(|queue| queue.members(&all, &groups)).collect();
        let members =
            members.ok_or_else(|| unclear("a queue names a host group that bmgroup lacks".into()))?;
        for (queue, members) in queues.iter().zip(members) {
            // A host that no queue seems to use stays untied, as the list may have been misread.
            for member in members {
                if let Some(host) = hosts.get_mut(member) {
                    host.queues.get_or_insert_default().push(queue.queue_name.clone());
                }
            }
        }
        let partition = |queue: QueueHosts| Partition {
            down: queue.is_down(),
            name: queue.queue_name,
            ..Partition::default()
        };
        Ok(queues.into_iter().map(partition).collect())
    }

    fn cuts_on_demand(&self, layout: &Layout) -> bool {
        if let Some(mig) = self.options.mig {
            return mig == Mig::Dynamic;
        }
        let has_mig = layout.values().flat_map(|cards| cards.values()).any(|card| card.in_mig_mode);
        match self.config.configuration() {
            Ok(configuration) => return configuration.is_on(config::MANAGE_MIG),
            Err(cause) if has_mig => self.config.warn("MIG is taken to be static", &cause),
            Err(_) => {}
        }
        false
    }

    /// Whether this user is exempt from the site's secrecy shows only in what `bjobs` leaves out.
    fn require_all_visible(&self, jobs: &Queue) -> Result<(), SourceError> {
        let (cards, claims) = (self.cards(&mut Rejects::default())?, assemble::claims(jobs));
        let (mut busy, mut unexplained) = (0, 0);
        for (host, cards) in &cards {
            for (index, _) in cards.iter().filter(|(_, card)| card.holders > Some(0)) {
                busy += 1;
                unexplained += u64::from(!claims.contains_key(&(host, *index)));
            }
        }
        // A few jobs start between the two commands.
        if unexplained * 4 <= busy {
            return Ok(());
        }
        let cause = format!(
            "bjobs shows no job on {unexplained} of {busy} busy GPUs, and {} is set",
            config::SECRECY
        );
        Err(SourceError::unusable(cause, "run the exporter as an LSF administrator"))
    }
}

impl Scheduler for Lsf {
    type Nodes = Hosts;
    type Jobs = Arc<Queue>;
    type Reservations = Vec<ListedReservation>;

    fn nodes(&self, rejects: &mut Rejects) -> Result<Hosts, SourceError> {
        let mut cards = self.cards(rejects)?;
        let statuses = self.statuses(rejects)?;
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let is_new =
            |host| seen.get(host).is_none_or(|cards| cards.values().any(|card| card.holders.is_none()));
        let layout = self.config.layout(cards.keys().any(is_new), rejects);

        let every_host = statuses.iter().map(|status| status.host_name.clone()).collect();
        let (mut hosts, mut some_are_missing) = (BTreeMap::new(), false);
        let none_report = cards.is_empty();
        for status in statuses {
            let name = status.host_name.clone();
            let cards = match (cards.remove(&name), silent_cards(&name, &seen, &layout)) {
                (None, Some(_)) if status.node().condition == Condition::Up => {
                    some_are_missing = true;
                    rejects.add(format_args!("host {name:?}"), "it is up, but bhosts lists none of its GPUs");
                    continue;
                }
                (reported, known) => reported.or(known),
            };
            hosts.extend(cards.map(|cards| (name, GpuHost { status, cards, queues: None })));
        }
        for host in cards.keys() {
            rejects.add(format_args!("host {host:?}"), "bhosts gives no status for it");
        }
        if hosts.is_empty() || none_report && some_are_missing {
            let cause = format!("bhosts lists no GPU that can be used ({})", rejects.examples.join("; "));
            return Err(SourceError::unusable(
                cause.replace(" ()", ""),
                "check what `bhosts -gpu -w` prints",
            ));
        }
        *seen = hosts.iter().map(|(name, host)| (name.clone(), host.cards.clone())).collect();

        let partitions = self.add_queues(&mut hosts, &every_host).unwrap_or_else(|cause| {
            self.config.warn("every queue is taken to use every host", &cause);
            Vec::new()
        });
        let version = self.config.identity().ok().and_then(|identity| identity.version.clone());
        Ok(Hosts { hosts, cuts_on_demand: self.cuts_on_demand(&layout), layout, partitions, version })
    }

    fn jobs(&self, rejects: &mut Rejects) -> Result<Arc<Queue>, SourceError> {
        let parameters = self.config.parameters();
        let mut reader =
            JobReader::new(self.now(), self.options.gpus_per_task || parameters.is_on(config::PER_TASK));
        let query =
            query(ask::JOBS, "bjobs", &["-u", "all", "-X", "-o", &self.options.bjobs_fields, "-json"]);
        let mut understood = false;
        ask::records(&self.host, &query, Some(ask::NO_JOBS), rejects, |record| {
            reader.add(record).inspect(|()| understood = true)
        })?;
        if reader.lacks_requirements {
            let cause = "bjobs does not show what waiting jobs ask for";
            return Err(SourceError::unusable(cause, "keep combined_resreq in --lsf.bjobs-fields"));
        }
        let jobs = reader.finish();
        if let (false, [], Some(problem)) = (understood, &jobs.running[..], rejects.examples.first()) {
            let cause = format!("no record of bjobs can be read ({problem})");
            return Err(SourceError::unusable(cause, "check --lsf.bjobs-fields, and that LSF is up"));
        }
        if parameters.get(config::SECRECY).is_some_and(|level| level.parse().is_ok_and(|level: u8| level > 0))
        {
            self.require_all_visible(&jobs)?;
        }
        Ok(Arc::new(jobs))
    }

    fn reservations(&self, rejects: &mut Rejects) -> Result<Vec<ListedReservation>, SourceError> {
        let query = query(ask::RESERVATIONS, "brsvs", &["-w"]);
        let answer = self.host.ask(&query)?;
        let text = String::from_utf8_lossy(&answer.stdout);
        match reservations::parse(&text, &self.now(), rejects) {
            Some(listed_reservations) => {
                answer.exit.require_success(query.program).map(|()| listed_reservations)
            }
            None if [&*text, &answer.exit.stderr].iter().any(|said| said.contains(ask::NO_RESERVATIONS)) => {
                Ok(Vec::new())
            }
            None => Err(ask::unexpected(&query, &answer.stdout, answer.exit)),
        }
    }

    fn assemble(
        &self,
        hosts: Option<&Hosts>,
        jobs: Option<&Arc<Queue>>,
        listed_reservations: Option<&Vec<ListedReservation>>,
    ) -> Snapshot {
        assemble::snapshot(hosts, jobs, listed_reservations.map(Vec::as_slice))
    }
}

/// The cards that a host had when it last reported, or that `lshosts` lists for it.
fn silent_cards(host: &Name, seen: &Cards, layout: &Layout) -> Option<BTreeMap<u32, Card>> {
    let silent =
        |index: &u32, model: &Name| (*index, Card { model: model.clone(), holders: None, reservers: 0 });
    match seen.get(host) {
        Some(cards) => Some(cards.iter().map(|(index, card)| silent(index, &card.model)).collect()),
        None => Some(layout.get(host)?.iter().map(|(index, card)| silent(index, &card.model)).collect()),
    }
}

impl History for Lsf {
    fn cluster_name(&self) -> Result<Name, SourceError> {
        match self.config.identity() {
            // The log can be followed on a machine that has no LSF commands.
            Err(_)
                if !self.host.has_program("lsid")
                    && (self.accounting_file.is_some() || !self.host.is_live()) =>
            {
                Ok("lsf".into())
            }
            identity => Ok(identity?.cluster.clone()),
        }
    }

    fn finished_since(&self, position: Position<'_>, rejects: &mut Rejects) -> Result<Batch, SourceError> {
        self.log.finished_since(|| self.log_path(), position, rejects)
    }

    fn runs(&self, selection: &Selection, sink: &mut dyn RunSink) -> Result<(), SourceError> {
        self.log.runs(|| self.log_path(), selection, sink)
    }

    fn record_history(&self) -> Result<(), SourceError> {
        self.log.record_history(|| self.log_path())
    }
}
