//! Pure parsers of what the commands print.

pub mod details;
pub mod job;
pub mod qconf;
pub mod qhost;
pub mod qrstat;
pub mod qstat;
pub mod quotas;
pub mod xml;
