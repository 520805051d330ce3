//! Turns the shared flags into a connected scheduler and checked settings.

use std::path::PathBuf;

use anyhow::{Context as _, bail, ensure};
use jiff::ToSpan;
use jiff::ZonedDateTime;

use super::dates::When;
use super::demo;
use super::flags::Flags;
use crate::ledger::Overrides;
use crate::metrics::Collectors;
use crate::model::TypeNames;
use crate::poller::Settings;
use crate::scheduler::{Context, Driver};
use crate::source::Backend;
use crate::source::capture::Capture;
use crate::source::command::Runner;

const HOLD_INTERVALS: u32 = 4;

impl Flags {
    pub fn runner(&self) -> Runner {
        Runner { bin_dir: self.bin_dir.clone(), timeout: self.timeout }
    }

    /// The context for this machine's scheduler, or for the capture that stands in for it.
    pub fn context(&self) -> anyhow::Result<Context> {
        let backend = match (&self.replay, self.demo) {
            (Some(_), true) => bail!("--demo and --replay each name a recording; give only one"),
            (Some(folder), false) => Backend::Replay(self.drivers.upgrade(Capture::open(folder)?)),
            (None, true) => Backend::Replay(self.drivers.upgrade(demo::capture()?)),
            (None, false) => Backend::Live(self.runner()),
        };
        if let Some(capture) = backend.replayed() {
            tracing::info!("this is a recording from {:.0}, not a live cluster", capture.clock);
        }
        Ok(self.context_on(backend))
    }

    pub fn context_on(&self, backend: Backend) -> Context {
        Context {
            type_names: TypeNames { mig_types: self.mig_types.clone() },
            accounting_file: self.accounting_file.clone(),
            named_scheduler: self.scheduler.clone(),
            wants_holdings: self.job_series,
            ..Context::new(backend)
        }
    }

    pub fn driver(&self, backend: &Backend) -> anyhow::Result<&dyn Driver> {
        let recorded = backend.replayed().map(|capture| &capture.scheduler);
        if let (Some(recorded), Some(named)) = (recorded, &self.scheduler) {
            ensure!(recorded == named, "the recording is of {recorded}, not {named}; leave out --scheduler");
        }
        let mut drivers = self.drivers.all();
        let choices = drivers.iter().map(|driver| driver.name()).collect::<Vec<_>>().join("|");
        if let Some(name) = recorded.or(self.scheduler.as_ref()) {
            return (self.drivers.named(name))
                .with_context(|| format!("the recording is of {name:?}; use a newer hpc-gpu-exporter"));
        }
        drivers.retain(|driver| driver.is_installed(backend));
        match drivers[..] {
            [only] => Ok(only),
            [] => bail!(
                "found no scheduler on this host; put its commands on PATH or set --bin-dir, name it with --scheduler {choices}, or try --demo"
            ),
            _ => {
                let found = drivers.iter().map(|driver| driver.name()).collect::<Vec<_>>().join(" and ");
                bail!("found several schedulers on this host ({found}); choose one with --scheduler")
            }
        }
    }

    /// The poller's settings. Only `serve` adds a state directory and withholding; other commands read as their user.
    pub fn settings(&self, context: &Context) -> anyhow::Result<Settings> {
        let driver = self.driver(&context.backend)?;
        let is_foreign = |flag: &str| {
            let prefix = flag.split('.').next();
            prefix != Some(driver.name())
                && self.drivers.all().iter().any(|other| prefix == Some(other.name()))
        };
        for flag in self
            .given
            .iter()
            .filter(|flag| is_foreign(flag) || driver.unused_flags().contains(&flag.as_str()))
        {
            tracing::warn!("--{flag} has no effect on {}", driver.name());
        }
        let recorded = context.backend.replayed().map(|capture| capture.clock);
        // In the demo, count only the last 3 hours. Earlier runs are for `backfill`, and would count twice.
        let of_demo = self.demo.then(|| When::Ago(3.hours()));
        let since = self.accounting_since.as_ref().or(of_demo.as_ref());
        let since = since.map(|when| when.resolve(&now(context))).transpose()?;
        Ok(Settings {
            scheduler: driver.name(),
            cluster: driver.connect(context)?,
            recorded,
            poll: context.poll.clone(),
            overrides: Overrides {
                cpus_per_gpu: self.cpus_per_gpu,
                memory_per_gpu_mib: self.memory_per_gpu_mib,
                numbering: self.numbering,
                harmless_settings: self.harmless_settings.clone(),
            },
            collectors: Collectors {
                nodes: !self.no_nodes,
                users: self.user_series,
                jobs: self.job_series,
                max_series: self.max_series,
            },
            withholds: false,
            interval: self.interval,
            timeout: self.timeout,
            max_age: self.max_age,
            state_dir: None,
            accounting: !self.no_accounting,
            accounting_since: since,
            skip_unreadable: self.skip_unreadable,
            max_accounts: self.max_accounts,
            forget_after: self.forget_after,
            hold: self.accounting_hold.unwrap_or(self.interval * HOLD_INTERVALS),
        })
    }

    pub fn state_dir(&self) -> anyhow::Result<PathBuf> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let systemd = || std::env::split_paths(&variable("STATE_DIRECTORY")?).next();
        let xdg = || {
            let set = variable("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
            Some(set.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("hpc-gpu-exporter"))
        };
        (self.state_dir.clone().or_else(systemd).or_else(xdg))
            .context("there is no home folder to keep the counters in; set --state-dir")
    }
}

/// The present that typed dates are relative to, in the user's zone. In a replay, the time of the recording.
pub fn now(context: &Context) -> ZonedDateTime {
    context.backend.now().to_zoned_datetime(Backend::local_zone())
}
