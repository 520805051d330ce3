//! Serves what the poller has published.

use std::future::Future;
use std::path::PathBuf;
use std::sync::Arc;

use crate::poller::Board;

pub struct Settings {
    /// As typed: `:10077`, `127.0.0.1:0`, `[::1]:10077` or `name:10077`.
    pub listen_addresses: Vec<String>,
    pub telemetry_path: String,
    pub config_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("the web server is not written yet")]
pub struct WebError;

pub struct Server;

impl Server {
    /// Checks the settings and binds every address, so that a mistake stops the start.
    pub fn bind(_settings: Settings) -> Result<Self, WebError> {
        Err(WebError)
    }

    /// Blocks until `stop` resolves and the responses under way are sent.
    pub fn run(
        self,
        _board: Arc<Board>,
        _stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), WebError> {
        Err(WebError)
    }
}
