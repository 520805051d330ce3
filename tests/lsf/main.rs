//! The real binary against LSF's files and stand-ins for its commands.

mod accounting;
mod answers;
mod capture;
mod compressed;
mod decode;
mod doubts;
mod following;
mod horizon;
mod limits;
mod live;
mod policy;
mod record;
mod samples;
mod site;
#[path = "../support/mod.rs"]
mod support;
mod views;
mod waiting;
