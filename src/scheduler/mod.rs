//! What to ask each scheduler, and pure parsers from its answers to the model.

mod aliases;
mod cluster;
mod contract;
pub mod gridengine;
pub mod log_files;
pub mod lsf;
mod rejects;
pub mod slurm;

pub use aliases::{Aliases, Private};
pub use cluster::Cluster;
pub use contract::*;
pub use rejects::{BadRecord, Rejects};

/// Every scheduler, as its own flags configure it.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct Drivers {
    #[command(flatten)]
    slurm: slurm::SlurmOptions,
    #[command(flatten)]
    lsf: lsf::LsfOptions,
    #[command(flatten)]
    gridengine: gridengine::GridEngineOptions,
}

impl Drivers {
    pub fn all(&self) -> Vec<&dyn Driver> {
        vec![&self.slurm, &self.lsf, &self.gridengine]
    }
}
