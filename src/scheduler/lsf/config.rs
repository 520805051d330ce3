//! What is asked seldom, because it changes seldom.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::ask::{self, query};
use super::live::mig::{self, Layout};
use super::live::queues::{self, Groups};
use super::parameters::{self, Identity, Parameters};
use crate::scheduler::Rejects;
use crate::source::{Cache, Exit, Host, SourceError};

pub const MANAGE_MIG: &str = "LSF_MANAGE_MIG";
pub const PER_TASK: &str = "RESOURCE_RESERVE_PER_TASK";
pub const SECRECY: &str = "SECURE_JOB_INFO_LEVEL";

pub struct LsfConfig {
    host: Arc<Host>,
    identity: Cache<Identity>,
    /// Spares the accounting log from waiting for a master that has since gone down.
    log: OnceLock<PathBuf>,
    configuration: Cache<Parameters>,
    parameters: Cache<Parameters>,
    last_parameters: Mutex<Arc<Parameters>>,
    groups: Cache<Groups>,
    layout: Cache<Layout>,
    last_layout: Mutex<Arc<Layout>>,
    warned: Mutex<HashSet<&'static str>>,
}

impl LsfConfig {
    pub fn new(host: Arc<Host>) -> Self {
        Self {
            host,
            identity: Cache::default(),
            log: OnceLock::new(),
            configuration: Cache::default(),
            parameters: Cache::default(),
            last_parameters: Mutex::default(),
            groups: Cache::default(),
            layout: Cache::default(),
            last_layout: Mutex::default(),
            warned: Mutex::default(),
        }
    }

    pub fn identity(&self) -> Result<Arc<Identity>, SourceError> {
        self.identity.get(|| {
            let query = query(ask::IDENTITY, "lsid", &[]);
            let answer = self.host.ask(&query)?;
            let identity = parameters::identity(&String::from_utf8_lossy(&answer.stdout));
            identity.ok_or_else(|| ask::unexpected(&query, &answer.stdout, answer.exit))
        })
    }

    pub fn configuration(&self) -> Result<Arc<Parameters>, SourceError> {
        self.configuration.get(|| {
            if let Some(capture) = self.host.replayed() {
                return Ok(Parameters::parse(&String::from_utf8_lossy(
                    capture.answer(ask::CONFIGURATION)?.0,
                )));
            }
            let path =
                PathBuf::from(std::env::var_os("LSF_ENVDIR").unwrap_or("/etc".into())).join("lsf.conf");
            let text = std::fs::read(&path).map_err(|cause| {
                let remedy = "set LSF_ENVDIR to its folder, or give --accounting.file and --lsf.mig";
                SourceError::unusable(format!("cannot read {}: {cause}", path.display()), remedy)
            })?;
            let settings = Parameters::parse(&String::from_utf8_lossy(&text));
            self.host.keep(ask::CONFIGURATION, settings.excerpt(&[MANAGE_MIG]).into_bytes(), Exit::SUCCESS);
            Ok(settings)
        })
    }

    pub fn log(&self) -> Result<PathBuf, SourceError> {
        if let Some(known) = self.log.get() {
            return Ok(known.clone());
        }
        let configuration = self.configuration()?;
        let shared = configuration.get("LSB_SHAREDIR").ok_or_else(|| {
            SourceError::unusable(
                "lsf.conf has no LSB_SHAREDIR",
                "give the path of lsb.acct in --accounting.file",
            )
        })?;
        let path = PathBuf::from(shared).join(&*self.identity()?.cluster).join("logdir/lsb.acct");
        Ok(self.log.get_or_init(|| path).clone())
    }

    /// If `bparams` fails, the last that were read, or else LSF's defaults.
    pub fn parameters(&self) -> Arc<Parameters> {
        let read =
            || Ok(Parameters::parse(&ask::text(&self.host, &query(ask::PARAMETERS, "bparams", &["-a"]))?));
        let mut last = self.last_parameters.lock().unwrap_or_else(PoisonError::into_inner);
        match self.parameters.get(read) {
            Ok(parameters) => *last = parameters,
            Err(cause) => self.warn("changes to lsb.params are not seen", &cause),
        }
        last.clone()
    }

    pub fn groups(&self) -> Result<Arc<Groups>, SourceError> {
        self.groups.get(|| {
            Ok(queues::groups(&ask::text(&self.host, &query(ask::GROUPS, "bmgroup", &["-r", "-w"]))?))
        })
    }

    /// The last that was read, if `lshosts` fails now. `hosts_are_new` has it read again.
    pub fn layout(&self, hosts_are_new: bool, rejects: &mut Rejects) -> Arc<Layout> {
        if hosts_are_new {
            self.layout.forget();
        }
        let mut last = self.last_layout.lock().unwrap_or_else(PoisonError::into_inner);
        match self.layout.get(|| self.read_layout(rejects)) {
            Ok(layout) => *last = layout,
            Err(cause) => rejects.add("cannot tell which GPUs are in MIG mode", cause),
        }
        last.clone()
    }

    fn read_layout(&self, rejects: &mut Rejects) -> Result<Layout, SourceError> {
        let mut layout = Layout::new();
        let cards = query(ask::CARDS, "lshosts", &["-gpu", "-w"]);
        ask::rows(&self.host, &cards, rejects, |row| mig::add_card(&mut layout, row))?;
        if layout.values().flat_map(|cards| cards.values()).any(|card| card.in_mig_mode) {
            let mut cut = layout.clone();
            let instances = query(ask::INSTANCES, "lshosts", &["-gpu", "-mig", "-w"]);
            match ask::rows(&self.host, &instances, rejects, |row| mig::add_instance(&mut cut, row)) {
                Ok(()) => layout = cut,
                Err(cause) => rejects.add("cannot list the MIG instances", cause),
            }
        }
        Ok(layout)
    }

    /// Logs each consequence once, as its cause seldom passes by itself.
    pub fn warn(&self, consequence: &'static str, cause: &SourceError) {
        if self.warned.lock().unwrap_or_else(PoisonError::into_inner).insert(consequence) {
            tracing::warn!("{consequence}: {cause}");
        }
    }
}
