//! The real binary on Grid Engine's recorded answers and accounting files.

mod accounting;
mod answers;
mod capture;
mod doubts;
mod following;
mod live;
mod policy;
mod record;
mod recording;
mod samples;
#[path = "../support/mod.rs"]
mod support;
mod truth;
mod views;
mod waiting;
