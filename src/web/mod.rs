//! Serves what the poller has published.

mod clients;
mod config;
mod connection;
mod handler;
mod listen;
mod negotiate;
mod passwords;
mod reply;
mod routes;

use std::future::Future;
use std::io;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::poller::LatestPoll;
use crate::view::PageOptions;
use config::{ConfigError, Reloader};
use handler::Handler;
use routes::Routes;

/// How long the responses under way may hold up a stop.
const STOP_GRACE: Duration = Duration::from_secs(5);

pub struct WebOptions {
    /// As typed: `:10077`, `127.0.0.1:0`, `[::1]:10077` or `name:10077`.
    pub listen_addresses: Vec<String>,
    pub telemetry_path: String,
    pub page_title: Option<String>,
    /// The page and the API need no password.
    pub public_page: bool,
    pub config_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum WebError {
    #[error("cannot listen on {address}: {cause}; {}", listen::remedy(cause))]
    Listen { address: String, cause: io::Error },

    #[error("cannot serve the metrics at `{0}`; set --web.telemetry-path to an unused path such as /metrics")]
    TelemetryPath(String),

    #[error("cannot use --web.config.file {}: {cause}", path.display())]
    Config { path: PathBuf, cause: ConfigError },

    #[error("cannot start the web server: {0}; check this user's limits on threads and open files")]
    Start(io::Error),
}

pub struct Server {
    listeners: Vec<TcpListener>,
    routes: Routes,
    reloader: Option<Reloader>,
}

impl Server {
    /// Checks the settings and binds every address, so that a mistake stops the start.
    pub fn bind(settings: WebOptions) -> Result<Self, WebError> {
        let page = PageOptions { metrics_path: settings.telemetry_path, title: settings.page_title };
        let routes = Routes::new(page, settings.public_page)?;
        let load =
            |path: PathBuf| Reloader::load(path.clone()).map_err(|cause| WebError::Config { path, cause });
        let reloader = settings.config_file.map(load).transpose()?;
        let mut listeners = Vec::new();
        for address in settings.listen_addresses {
            listeners.extend(listen::bind(&address).map_err(|cause| WebError::Listen { address, cause })?);
        }
        Ok(Self { listeners, routes, reloader })
    }

    /// Whether any client can read without authenticating. If not, that lasts: a reload cannot turn protections off.
    pub fn has_anonymous_readers(&self) -> bool {
        let config = self.reloader.as_ref().map(Reloader::current).unwrap_or_default();
        !config.requires_certificate() && (config.users.is_empty() || self.routes.has_public_page)
    }

    /// Blocks until `stop` resolves and the responses under way are sent.
    pub fn run(
        self,
        latest_poll: Arc<LatestPoll>,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), WebError> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .max_blocking_threads(4)
            .thread_name("web")
            .enable_all()
            .build()
            .map_err(WebError::Start)?;
        let result = runtime.block_on(self.serve(latest_poll, stop));
        runtime.shutdown_background();
        result.map_err(WebError::Start)
    }

    async fn serve(self, latest_poll: Arc<LatestPoll>, stop: impl Future<Output = ()>) -> io::Result<()> {
        let config =
            self.reloader.as_ref().map_or_else(|| watch::channel(Arc::default()).1, Reloader::subscribe);
        if let Some(reloader) = self.reloader {
            std::thread::Builder::new().name("web-config".into()).spawn(|| reloader.follow())?;
        }
        let handler = Arc::new(Handler::new(latest_poll, self.routes, config));
        // Every task holds a receiver, so the channel closes when the last of them is done.
        let (stopping, _) = watch::channel(());
        for listener in self.listeners {
            listener.set_nonblocking(true)?;
            let listener = tokio::net::TcpListener::from_std(listener)?;
            let address = listener.local_addr()?;
            tracing::info!(%address, "listening");
            tokio::spawn(connection::accept(listener, handler.clone(), stopping.subscribe()));
        }
        stop.await;
        stopping.send_replace(());
        if tokio::time::timeout(STOP_GRACE, stopping.closed()).await.is_err() {
            tracing::debug!("cutting off the clients that are still connected");
        }
        Ok(())
    }
}
