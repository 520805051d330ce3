//! Cached answers about LSF's configuration, which seldom changes.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::live::mig::{self, Layout, Listed};
use super::live::policy::{self, Policy};
use super::live::queues::{self, Groups};
use super::live::table::{self, CardsBuilder};
use super::parameters::{self, Identity, MANAGE_MIG, PER_SLOT, PER_TASK, Parameters, SECRECY};
use super::queries::{
    CARDS, CONFIGURATION, GROUPS, GUARANTEES, IDENTITY, INSTANCES, LIMITS, PARAMETERS, QUEUE_SETTINGS, Query,
};
use crate::model::Privacy;
use crate::scheduler::{Context, RecordCounts};
use crate::source::{Backend, Cache, Exit, SourceError, decode_text, lock, read_text};

pub struct LsfConfig {
    backend: Arc<Backend>,
    identity: Cache<Identity>,
    configuration: Cache<Parameters>,
    parameters: Cache<Parameters>,
    groups: Cache<Groups>,
    layout: Cache<Layout>,
    policy: Cache<Policy>,
    warned: Mutex<HashSet<&'static str>>,
}

impl LsfConfig {
    pub fn new(Context { backend, poll, .. }: &Context) -> Self {
        Self {
            backend: Arc::clone(backend),
            identity: Cache::new(poll),
            configuration: Cache::new(poll),
            parameters: Cache::new(poll),
            groups: Cache::new(poll),
            layout: Cache::new(poll),
            policy: Cache::new(poll),
            warned: Mutex::default(),
        }
    }

    pub fn identity(&self) -> Result<Arc<Identity>, SourceError> {
        self.identity.get(|| {
            let identity = IDENTITY.read(&self.backend, &[], |output| {
                parameters::identity(&read_text(output, "lsid")?).map(Some).ok_or(SourceError::NoData)
            });
            identity?.ok_or(SourceError::NoData)
        })
    }

    pub fn configuration(&self) -> Result<Arc<Parameters>, SourceError> {
        self.configuration.get(|| {
            let text = self.backend.read(CONFIGURATION.name, || {
                let folder = PathBuf::from(std::env::var_os("LSF_ENVDIR").unwrap_or("/etc".into()));
                std::fs::read(folder.join("lsf.conf")).map_err(|cause| {
                    let remedy = "set LSF_ENVDIR to its folder, or give --accounting.file and --lsf.mig";
                    SourceError::unusable(
                        format!("cannot read {}/lsf.conf: {cause}", folder.display()),
                        remedy,
                    )
                })
            })?;
            let settings = Parameters::parse(&decode_text(&text));
            // A capture keeps only this one setting of the file.
            self.backend.keep(
                CONFIGURATION.name,
                settings.excerpt(&[MANAGE_MIG]).into_bytes(),
                Exit::SUCCESS,
            );
            Ok(settings)
        })
    }

    pub fn log(&self) -> Result<PathBuf, SourceError> {
        let configuration = self.configuration()?;
        let shared = configuration.get("LSB_SHAREDIR").ok_or_else(|| {
            SourceError::unusable(
                "lsf.conf has no LSB_SHAREDIR",
                "give the path of lsb.acct in --accounting.file",
            )
        })?;
        Ok(PathBuf::from(shared).join(&*self.identity()?.cluster).join("logdir/lsb.acct"))
    }

    /// The settings from `bparams`, or LSF's defaults until it has answered.
    pub fn parameters(&self) -> Arc<Parameters> {
        let parameters = self.parameters.get(|| Ok(Parameters::parse(&PARAMETERS.text(&self.backend, &[])?)));
        parameters
            .inspect_err(|cause| self.warn("lsb.params is taken to have the defaults", cause))
            .unwrap_or_default()
    }

    /// `None` unless this host has a `bparams` that answers.
    pub fn reserves_per_task(&self) -> Option<bool> {
        let parameters = PARAMETERS.can_be_asked(&self.backend).then(|| self.parameters())?;
        (!parameters.is_empty()).then(|| parameters.is_on(PER_TASK) || parameters.is_on(PER_SLOT))
    }

    pub fn privacy(&self) -> Privacy {
        let cause = match self.parameters.last_good().filter(|parameters| !parameters.is_empty()) {
            Some(parameters) => {
                parameters.secrecy_level().map(|level| format!("lsb.params has {SECRECY}={level}"))
            }
            None => Some(format!("{SECRECY} has not been read from `bparams -a`")),
        };
        let mut privacy = Privacy::default();
        cause.inspect(|cause| privacy.hide(Privacy::OF_JOBS, cause));
        privacy
    }

    pub fn groups(&self) -> Result<Arc<Groups>, SourceError> {
        self.groups.get(|| Ok(queues::groups(&GROUPS.text(&self.backend, &[])?)))
    }

    /// A command that fails leaves a gap until the next reading, so that a site without it is not asked at each poll.
    pub fn policy(&self) -> Arc<Policy> {
        let read = || {
            let mut unread = Vec::new();
            let mut text = |query: &Query| {
                query.text(&self.backend, &[]).unwrap_or_else(|cause| {
                    let subject = format!("`{}` gives no answer", query.command);
                    unread.push(policy::unapplied(query.program(), &subject, Some(cause.to_string())));
                    String::new()
                })
            };
            Ok(Policy {
                queues: policy::queues(&text(&QUEUE_SETTINGS)),
                limits: policy::limits(&text(&LIMITS)),
                guarantees: policy::guarantees(&text(&GUARANTEES)),
                unread,
            })
        };
        self.policy.get(read).unwrap_or_default()
    }

    /// The MIG layout. The nodes can do without it, so its problems are reported but do not fail the source.
    pub fn layout(&self, hosts_are_new: bool, counts: &mut RecordCounts) -> Arc<Layout> {
        let fresh = hosts_are_new.then(|| self.layout.refresh(|| self.read_layout(counts)).ok()).flatten();
        fresh.map_or_else(|| self.layout.get(|| self.read_layout(counts)), Ok).unwrap_or_else(|cause| {
            counts.report("cannot tell which GPUs are in MIG mode", cause);
            Arc::default()
        })
    }

    fn read_layout(&self, counts: &mut RecordCounts) -> Result<Layout, SourceError> {
        let (mut layout, mut rows) = (CardsBuilder::default(), RecordCounts::keeping_all());
        CARDS.read(&self.backend, &[], |output| {
            table::read_rows("lshosts", output, &mut rows, |row| layout.add(row, Listed::parse(row)))
        })?;
        rows.check()?;
        let mut layout = layout.finish();
        if layout.values().flat_map(|cards| cards.values()).any(|card| card.in_mig_mode) {
            let mut cut = layout.clone();
            let read = INSTANCES.read(&self.backend, &[], |output| {
                table::read_rows("lshosts", output, &mut rows, |row| mig::add_instance(&mut cut, row))
            });
            match read {
                Ok(()) => layout = cut,
                Err(cause) => counts.report("cannot list the MIG instances", cause),
            }
        }
        rows.examples.iter().for_each(|problem| counts.report("the MIG layout", problem));
        Ok(layout)
    }

    /// Logs each `consequence` only once, as its cause seldom goes away by itself.
    pub fn warn(&self, consequence: &'static str, cause: &SourceError) {
        if lock(&self.warned).insert(consequence) {
            tracing::warn!("{consequence}: {cause}");
        }
    }
}
