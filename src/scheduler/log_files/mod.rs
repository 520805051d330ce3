//! Accounting logs: read whole, or followed as they grow.

mod followed;
mod patient;
mod patient_file;
#[cfg(test)]
mod tests;
mod whole;

pub use followed::AccountingLog;
pub use whole::{read_bytes, read_files};
