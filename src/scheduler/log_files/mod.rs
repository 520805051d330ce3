//! Accounting logs: read whole, or followed as they grow.

mod followed;
#[cfg(test)]
mod tests;
mod timeout;
mod timeout_file;
mod whole;

pub use followed::AccountingLog;
pub use whole::{read_bytes, read_files};
