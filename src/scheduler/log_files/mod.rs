//! Accounting logs: read whole, or followed as they grow.

mod distinct;
mod followed;
#[cfg(test)]
mod tests;
mod whole;

pub use followed::{AccountingLog, LogReader, QUERY};
pub use whole::{read_bytes, read_files};
