//! Accounting logs: read whole, or followed as they grow.

mod followed;
mod patient;
#[cfg(test)]
mod tests;
mod whole;

pub use followed::AccountingLog;
pub use whole::{Recognise, read_bytes, read_files};
