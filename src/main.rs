//! A Prometheus exporter for the GPUs of Slurm, IBM LSF, Grid Engine and PBS clusters.

mod cli;
mod history;
mod ledger;
mod metrics;
mod model;
mod poller;
mod scheduler;
mod source;
mod state;
#[cfg(test)]
mod testing;
mod view;
mod web;

fn main() -> std::process::ExitCode {
    cli::main()
}
