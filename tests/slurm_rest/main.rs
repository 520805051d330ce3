//! The real binary against recorded replies of slurmrestd, served on loopback.

mod access;
mod answers;
mod capture;
mod figures;
mod public;
mod restd;
#[path = "../support/mod.rs"]
mod support;
mod token;
