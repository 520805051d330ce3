//! Why a source gave nothing usable. Each message is one line with the cause and the remedy.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("cannot start {program}: {cause}; put the scheduler's commands on PATH, or set --bin-dir")]
    NotStarted { program: String, cause: io::Error },

    #[error(
        "{program} failed ({exit}); check that the scheduler is up, and that this user can run {program}"
    )]
    Failed { program: String, exit: super::Exit },

    #[error("{what} gave no answer within {timeout:?}; check that it is reachable, or raise --timeout")]
    Hung { what: String, timeout: Duration },

    #[error(
        "{what} is longer than the limit of {limit} bytes; check what wrote it, as no real cluster comes near that"
    )]
    TooLarge { what: String, limit: u64 },

    #[error(
        "the output of {what} is cut off; check that the scheduler is healthy, and that no wrapper shortens its output"
    )]
    CutOff { what: String },

    /// A parser found no sign of records. `Query::read` adds what the command said.
    #[error("the answer has no data; check that the scheduler is up")]
    NoData,

    #[error("cannot read {}: {cause}; check the path, and that this user may read it", path.display())]
    File { path: PathBuf, cause: io::Error },

    #[error("the capture has no answer to `{query}`; record it again with `capture`")]
    NotRecorded { query: String },

    /// The source answered, but says something that cannot be used.
    #[error("{cause}; {remedy}")]
    Unusable { cause: String, remedy: String },

    /// The scheduler hides data from this user, which only an administrator can change.
    #[error("{cause}; {remedy}")]
    Hidden { cause: String, remedy: String },

    /// One failure that several sources depend on.
    #[error(transparent)]
    Shared(std::sync::Arc<SourceError>),
}

impl SourceError {
    pub fn unusable(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Unusable { cause: cause.into(), remedy: remedy.into() }
    }

    pub fn hidden(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Hidden { cause: cause.into(), remedy: remedy.into() }
    }

    pub fn file(path: impl Into<PathBuf>, cause: io::Error) -> Self {
        Self::File { path: path.into(), cause }
    }
}

/// Recovers a `SourceError` that had to travel through `Read`.
impl From<io::Error> for SourceError {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| {
            Self::unusable(format!("cannot read the input: {error}"), "check that it is whole and readable")
        })
    }
}

impl From<SourceError> for io::Error {
    fn from(error: SourceError) -> Self {
        Self::other(error)
    }
}
