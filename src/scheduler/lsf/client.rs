//! One LSF cluster: asks its commands, and follows its `lsb.acct`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use jiff::ZonedDateTime;

use super::acct::{self, AcctParser};
use super::config::LsfConfig;
use super::live::assemble::{self, GpuHost, Hosts, Queues};
use super::live::hosts::{Card, Cards, Status};
use super::live::jobs::JobReader;
use super::live::limits::SharedLimit;
use super::live::mig::Layout;
use super::live::queues::{self, QueueHosts};
use super::live::reservations::{self, ListedReservation};
use super::live::table::CardsBuilder;
use super::live::{json, policy, table};
use super::parameters::{MANAGE_MIG, SECRECY};
use super::queries::{GPUS, IDENTITY, JOBS, QUEUES, RESERVATIONS, STATUS};
use super::units::Units;
use super::{LsfOptions, Mig};
use crate::model::{Condition, Gap, Name, Privacy, Queue, Snapshot};
use crate::scheduler::log_files::{AccountingLog, LogReader};
use crate::scheduler::{Context, LogParser, RecordCounts, Scheduler};
use crate::source::{SourceError, lock};

const SECRECY_REMEDY: &str =
    "run the exporter as an LSF administrator: the primary one, as the others are not exempt";

pub struct Lsf {
    options: LsfOptions,
    context: Context,
    config: Arc<LsfConfig>,
    log: LogReader,
    /// Each host's last known cards. A host that is down may have no rows in `bhosts -gpu`, but its GPUs still count.
    seen: Mutex<Cards>,
}

impl Lsf {
    pub fn new(options: LsfOptions, context: &Context) -> Self {
        Self {
            options,
            context: context.clone(),
            config: Arc::new(LsfConfig::new(context)),
            log: LogReader::new(&context.backend, acct::end_time),
            seen: Mutex::default(),
        }
    }

    fn now(&self) -> ZonedDateTime {
        self.context.backend.now().to_zoned_datetime(self.context.backend.time_zone())
    }

    fn cards(&self, counts: &mut RecordCounts) -> Result<Cards, SourceError> {
        let mut cards = CardsBuilder::default();
        GPUS.read(&self.context.backend, &[], |output| {
            table::read_rows("bhosts -gpu", output, counts, |row| cards.add(row, Card::parse(row)?))
        })?;
        counts.check()?;
        Ok(cards.finish())
    }

    fn statuses(&self, counts: &mut RecordCounts) -> Result<Vec<Status>, SourceError> {
        let mut statuses = Vec::new();
        STATUS.read(&self.context.backend, &[&self.options.bhosts_fields, "-json"], |output| {
            json::read_records("bhosts", output, counts, |record| {
                Status::parse(record).map(|status| statuses.push(status))
            })
        })?;
        Ok(statuses)
    }

    /// Sets each host's queues, and gives the queues with their limits. After an error, no host has any set.
    fn add_queues(
        &self,
        hosts: &mut BTreeMap<Name, GpuHost>,
        every_host: &BTreeSet<Name>,
    ) -> Result<Queues, SourceError> {
        let (mut queues, mut counts) = (Vec::new(), RecordCounts::default());
        QUEUES.read(
            &self.context.backend,
            &["queue_name status hosts max jl_u jl_p jl_h", "-json"],
            |output| {
                json::read_records("bqueues", output, &mut counts, |record| {
                    QueueHosts::parse(record).map(|queue| queues.push(queue))
                })
            },
        )?;
        let unclear = |cause: String| SourceError::unusable(cause, "please report this with a `capture`");
        if let Some(problem) = counts.examples.pop() {
            return Err(unclear(problem));
        }
        let (policy, every_host) = (self.config.policy(), every_host.iter().map(Name::as_str).collect());
        let mut lists = (queues.iter().map(|queue| &queue.hosts))
            .chain(policy.limits.iter().map(|limit| &limit.hosts))
            .chain(&policy.guarantees);
        let has_groups = lists.any(|list| queues::names_more_than(list, &every_host));
        let groups = if has_groups { self.config.groups()? } else { Arc::default() };
        let names: Vec<Name> = hosts.keys().cloned().collect();
        let all: BTreeSet<&str> = names.iter().map(Name::as_str).collect();
        let members: Option<Vec<_>> =
            queues.iter().map(|queue| queues::members(&queue.hosts, &all, &groups)).collect();
        let members =
            members.ok_or_else(|| unclear("a queue names a host group that bmgroup lacks".into()))?;
        for (queue, members) in queues.iter().zip(&members) {
            // A host that no queue seems to use keeps `queues: None`, as the list may have been misread.
            for &member in members {
                if let Some(host) = hosts.get_mut(member) {
                    host.queues.get_or_insert_default().push(queue.queue_name.clone());
                }
            }
        }
        // A guarantee from all hosts keeps no particular one.
        for list in policy.guarantees.iter().filter(|list| *list != "all") {
            for member in queues::members(list, &all, &groups).unwrap_or_default() {
                hosts.get_mut(member).into_iter().for_each(|host| host.is_guaranteed = true);
            }
        }
        let with_gpus = queues.iter().zip(&members).filter(|(_, members)| !members.is_empty());
        let gaps = policy.gaps(with_gpus.map(|(queue, _)| queue));
        let all_queues = queues.iter().map(|queue| queue.queue_name.as_str()).collect();
        let shared =
            |setting, limit: &_| SharedLimit::new(setting, limit, (&all_queues, &every_host), &groups);
        let limits = (queues.iter().filter_map(|queue| shared("QJOB_LIMIT", &queue.limit())))
            .chain(policy.limits.iter().filter_map(|limit| shared("lsb.resources", limit)))
            .collect();
        let partitions =
            queues.iter().map(|queue| queue.partition(policy.queues.get(&queue.queue_name))).collect();
        Ok(Queues { partitions, limits, gaps })
    }

    fn cuts_on_demand(&self, layout: &Layout) -> bool {
        if let Some(mig) = self.options.mig {
            return mig == Mig::Dynamic;
        }
        let has_mig = layout.values().flat_map(|cards| cards.values()).any(|card| card.in_mig_mode);
        match self.config.configuration() {
            Ok(configuration) => return configuration.is_on(MANAGE_MIG),
            Err(cause) if has_mig => self.config.warn("MIG is taken to be static", &cause),
            Err(_) => {}
        }
        false
    }

    /// Fails if `bjobs` seems to hide jobs. Only that shows whether `SECURE_JOB_INFO_LEVEL` applies to this user.
    fn require_all_visible(&self, jobs: &Queue) -> Result<(), SourceError> {
        let (cards, claims) = (self.cards(&mut RecordCounts::default())?, assemble::claims(jobs));
        let (mut busy, mut unexplained) = (0, 0);
        for (host, cards) in &cards {
            for (index, _) in cards.iter().filter(|(_, card)| card.holders > Some(0)) {
                busy += 1;
                unexplained += u64::from(!claims.contains_key(&(host, *index)));
            }
        }
        // Allow a quarter unexplained, as a few jobs start between the two commands.
        if unexplained * 4 <= busy {
            return Ok(());
        }
        let cause =
            format!("bjobs shows no job on {unexplained} of {busy} busy GPUs, and {} is set", SECRECY);
        Err(SourceError::hidden(cause, SECRECY_REMEDY))
    }
}

impl Scheduler for Lsf {
    type Nodes = Hosts;
    /// The queue is in a mutex so that `assemble` can write the GPU models into it without copying it.
    type Jobs = (Mutex<Arc<Queue>>, Vec<Gap>);
    type Reservations = Vec<ListedReservation>;

    fn nodes(&self, counts: &mut RecordCounts) -> Result<Hosts, SourceError> {
        let mut cards = self.cards(counts)?;
        let statuses = self.statuses(counts)?;
        let mut seen = lock(&self.seen);
        let is_new =
            |host| seen.get(host).is_none_or(|cards| cards.values().any(|card| card.holders.is_none()));
        let layout = self.config.layout(cards.keys().any(is_new), counts);

        let every_host = statuses.iter().map(|status| status.host_name.clone()).collect();
        let (mut hosts, mut some_are_missing) = (BTreeMap::new(), false);
        let none_report = cards.is_empty();
        for status in statuses {
            let name = status.host_name.clone();
            let cards = match (cards.remove(&name), silent_cards(&name, &seen, &layout)) {
                (None, Some(_)) if status.node().condition == Condition::Up => {
                    some_are_missing = true;
                    counts
                        .report(format_args!("host {name:?}"), "it is up, but bhosts lists none of its GPUs");
                    continue;
                }
                (reported, known) => reported.or(known),
            };
            hosts.extend(
                cards.map(|cards| (name, GpuHost { status, cards, queues: None, is_guaranteed: false })),
            );
        }
        for host in cards.keys() {
            counts.report(format_args!("host {host:?}"), "bhosts gives no status for it");
        }
        if hosts.is_empty() || none_report && some_are_missing {
            let cause = format!("bhosts lists no GPU that can be used ({})", counts.examples.join("; "));
            return Err(SourceError::unusable(
                cause.replace(" ()", ""),
                "check what `bhosts -gpu -w` prints",
            ));
        }
        *seen = hosts.iter().map(|(name, host)| (name.clone(), host.cards.clone())).collect();

        let queues = self.add_queues(&mut hosts, &every_host).unwrap_or_else(|cause| {
            let subject = "The queues cannot be read, and every queue is taken to use every host";
            Queues {
                gaps: vec![policy::unapplied("bqueues", subject, Some(cause.to_string()))],
                ..Queues::default()
            }
        });
        let version = self.config.identity().ok().and_then(|identity| identity.version.clone());
        Ok(Hosts { hosts, cuts_on_demand: self.cuts_on_demand(&layout), layout, queues, version })
    }

    fn jobs(&self, counts: &mut RecordCounts) -> Result<Self::Jobs, SourceError> {
        let parameters = self.config.parameters();
        let mut reader = JobReader::new(self.now(), Units::new(&self.options, &self.config), &self.context);
        let answer = JOBS.read(&self.context.backend, &[&self.options.bjobs_fields, "-json"], |output| {
            json::read_records("bjobs", output, counts, |record| reader.add(record))
        });
        reader.size.check(answer)?;
        if reader.lacks_requirements {
            let cause = "bjobs does not show what waiting jobs ask for";
            return Err(SourceError::unusable(cause, "keep combined_resreq in --lsf.bjobs-fields"));
        }
        let (has_empty_requests, (jobs, gaps)) = (reader.has_empty_requests, reader.finish());
        if parameters.secrecy_level().is_some() {
            if has_empty_requests {
                let cause = format!("bjobs hides what some waiting jobs ask for, and {SECRECY} is set");
                return Err(SourceError::hidden(cause, SECRECY_REMEDY));
            }
            self.require_all_visible(&jobs)?;
        }
        Ok((Mutex::new(Arc::new(jobs)), gaps))
    }

    fn reservations(&self, counts: &mut RecordCounts) -> Result<Vec<ListedReservation>, SourceError> {
        RESERVATIONS
            .read(&self.context.backend, &[], |output| reservations::parse(output, &self.now(), counts))
    }

    fn assemble(
        &self,
        hosts: Option<&Hosts>,
        jobs: Option<&Self::Jobs>,
        listed_reservations: Option<&Vec<ListedReservation>>,
    ) -> Snapshot {
        let gaps = hosts.map(|hosts| &hosts.queues.gaps).into_iter().chain(jobs.map(|(_, gaps)| gaps));
        let gaps = gaps.flatten().cloned().collect();
        let jobs = jobs.map(|(jobs, _)| lock(jobs)).map(|mut jobs| {
            hosts.inspect(|hosts| hosts.add_models(Arc::make_mut(&mut jobs)));
            Arc::clone(&jobs)
        });
        Snapshot { gaps, ..assemble::snapshot(hosts, jobs.as_ref(), listed_reservations.map(Vec::as_slice)) }
    }

    fn privacy(&self) -> Privacy {
        self.config.privacy()
    }
}

/// The cards that a host had when it last reported, or that `lshosts` lists for it.
fn silent_cards(host: &Name, seen: &Cards, layout: &Layout) -> Option<Arc<BTreeMap<u32, Card>>> {
    let silent =
        |index: &u32, model: &Name| (*index, Card { model: model.clone(), holders: None, reservers: 0 });
    Some(Arc::new(match seen.get(host) {
        Some(cards) => cards.iter().map(|(index, card)| silent(index, &card.model)).collect(),
        None => layout.get(host)?.iter().map(|(index, card)| silent(index, &card.model)).collect(),
    }))
}

impl AccountingLog for Lsf {
    fn reader(&self) -> &LogReader {
        &self.log
    }

    fn paths(&self) -> Result<Vec<PathBuf>, SourceError> {
        Ok(vec![self.context.accounting_file.clone().map_or_else(|| self.config.log(), Ok)?])
    }

    fn parser(&self) -> Result<Box<dyn LogParser>, SourceError> {
        Ok(Box::new(AcctParser::new(Units::new(&self.options, &self.config), self.context.backend.now())))
    }

    fn cluster_name(&self) -> Result<Name, SourceError> {
        match self.config.identity() {
            // The log can be followed on a machine that has no LSF commands.
            Err(_)
                if !IDENTITY.can_be_asked(&self.context.backend)
                    && self.context.accounting_file.is_some() =>
            {
                Ok("lsf".into())
            }
            identity => Ok(identity?.cluster.clone()),
        }
    }
}
