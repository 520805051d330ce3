//! The real binary against recordings of Slurm, and against stand-ins that fail.

mod accounting;
mod answers;
mod bills;
mod capture;
mod claims;
mod clusters;
mod database;
mod dumps;
mod holdings;
mod hosts;
mod jobs;
mod limits;
mod public;
mod reasons;
mod records;
mod released;
mod saved_runs;
mod site;
#[path = "../support/mod.rs"]
mod support;
mod truth;
mod typed_accounts;
mod waiting;
