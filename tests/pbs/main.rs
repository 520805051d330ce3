//! The real binary on PBS's recorded answers and accounting logs.

mod accounting;
mod following;
mod live;
mod privacy;
mod record;
mod recording;
mod samples;
#[path = "../support/mod.rs"]
mod support;
mod truth;
