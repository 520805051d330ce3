//! How bytes arrive: from a command, a REST server, a followed log or a capture.

mod cache;
pub mod capture;
pub mod command;
mod error;
pub mod follow;
pub mod gzip;
mod host;
pub mod http;
mod lines;

pub use cache::Cache;
pub use command::{Exit, Query};
pub use error::SourceError;
pub use host::{Answer, Host};
pub use lines::{Lines, MAX_LINE_BYTES, lossy};
