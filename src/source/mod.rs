//! How bytes arrive: from a command, a REST server, a followed log or a capture.

mod backend;
mod cache;
pub mod capture;
pub mod command;
pub mod compression;
mod error;
pub mod follow;
pub mod http;
mod lines;
pub mod query;
mod record_reader;
mod text;
mod timeout;
mod timeout_file;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use backend::{Backend, read_text};
pub use cache::{Cache, CurrentPoll};
pub use command::{Environment, Exit};
pub use error::SourceError;
pub use lines::{Lines, MAX_LINE_BYTES, lossy};
pub use query::{Empty, Query};
pub use record_reader::{LogRecord, RecordReader};
pub use text::{decode_stream, decode_text, read_small_file};
pub use timeout::{Background, Progress, within};
pub use timeout_file::TimeoutFile;

/// The target of log lines that only an administrator can act on. The commands for people leave them out.
pub const ADMIN_LOG: &str = "admin";

/// Locks a mutex and ignores poisoning: a panic fails one reading of one source, and must not fail the next.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
