//! What to ask each scheduler, and pure parsers from its answers to the model.

mod aliases;
mod cluster;
mod contract;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod gridengine;
pub mod log_files;
pub mod lsf;
pub mod pbs;
mod records;
pub mod slurm;
mod terms;
mod times;

pub use aliases::{Aliases, Private, each_line};
pub use cluster::Cluster;
pub use contract::*;
pub use records::{BadRecord, QueueSize, RecordCounts, RecordResult};
pub use terms::Terms;
pub use times::{CONTRADICTION, check_times, distrust_times};

use crate::source::capture::Capture;

/// Declares `Drivers`, which has every scheduler as its own flags configure it.
macro_rules! drivers {
    ($($field:ident: $options:ty,)+) => {
        #[derive(Debug, Clone, Default, clap::Args)]
        pub struct Drivers {
            $(#[command(flatten)] $field: $options,)+
        }

        impl Drivers {
            pub fn all(&self) -> Vec<&dyn Driver> {
                vec![$(&self.$field),+]
            }
        }
    };
}

drivers! {
    slurm: slurm::SlurmOptions,
    lsf: lsf::LsfOptions,
    gridengine: gridengine::GridEngineOptions,
    pbs: pbs::PbsOptions,
}

impl Drivers {
    pub fn named(&self, name: &str) -> Option<&dyn Driver> {
        self.all().into_iter().find(|driver| driver.name() == name)
    }

    /// Converts an older capture as it is opened, so that no parser has to know earlier formats.
    pub fn upgrade(&self, mut capture: Capture) -> Capture {
        if let Some(driver) = self.named(&capture.scheduler) {
            driver.upgrade(&mut capture);
        }
        capture
    }

    /// Recognises the accounting files of any scheduler.
    pub fn accounting_format<'a>(&'a self, context: &'a Context) -> AccountingFormat<'a> {
        let formats: Vec<_> =
            self.all().into_iter().map(|driver| driver.accounting_format(context)).collect();
        Box::new(move |line| formats.iter().find_map(|format| format(line)))
    }
}
