//! Turns the answers about a cluster's present state into the model.

mod hosts;
mod inventory;
mod jobs;
mod packing;
pub mod pbsnodes;
mod pending;
mod reasons;
mod request;
mod reservations;
mod vnodes;

pub use hosts::Hosts;
pub use inventory::snapshot;
pub use jobs::{JOBS, Jobs, unasked_gpus};
pub use reasons::known_words;
pub use reservations::{ListedReservation, RESERVATIONS};
