//! Pure parsers for the answers of LSF's commands, and their joining into a snapshot.

pub mod assemble;
mod clock;
pub mod hosts;
pub mod jobs;
pub mod json;
pub mod limits;
pub mod mig;
pub mod policy;
pub mod queues;
pub mod reasons;
pub mod reservations;
pub mod table;
