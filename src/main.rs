//! A Prometheus exporter for the GPUs of Slurm, IBM LSF and Grid Engine clusters.

mod cli;
mod model;
mod poller;
mod scheduler;
mod source;
mod web;

fn main() {}
