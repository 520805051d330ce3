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
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::model::{Gap, GapKind};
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
    /// Each address as it was typed, and what it stands for.
    addresses: Vec<(String, Vec<SocketAddr>)>,
    listeners: Vec<TcpListener>,
    routes: Routes,
    reloader: Option<Reloader>,
}

impl Server {
    /// Checks the settings, and binds nothing yet.
    pub fn new(settings: WebOptions) -> Result<Self, WebError> {
        let page = PageOptions { metrics_path: settings.telemetry_path, title: settings.page_title };
        let routes = Routes::new(page, settings.public_page)?;
        let load =
            |path: PathBuf| Reloader::load(path.clone()).map_err(|cause| WebError::Config { path, cause });
        let reloader = settings.config_file.map(load).transpose()?;
        let resolve = |address: String| match listen::resolve(&address) {
            Ok(all) => Ok((address, all)),
            Err(cause) => Err(WebError::Listen { address, cause }),
        };
        let addresses = settings.listen_addresses.into_iter().map(resolve).collect::<Result<_, _>>()?;
        Ok(Self { addresses, listeners: Vec::new(), routes, reloader })
    }

    /// Binds every address at once, so that a mistake stops the start.
    pub fn bind(mut self) -> Result<Self, WebError> {
        for (address, all) in &self.addresses {
            let refusal = |cause| WebError::Listen { address: address.clone(), cause };
            self.listeners.extend(listen::bind_available(all).map_err(refusal)?);
        }
        Ok(self)
    }

    /// Whether any client can read without authenticating. If not, that lasts: a reload cannot turn protections off.
    pub fn has_anonymous_readers(&self) -> bool {
        let config = self.reloader.as_ref().map(Reloader::current).unwrap_or_default();
        !config.requires_certificate() && (config.users.is_empty() || self.routes.has_public_page)
    }

    /// The gap of a server that other hosts can read without authenticating.
    pub fn open_gap(&self, ignores_private_data: bool) -> Option<Gap> {
        let is_local = |address: &SocketAddr| address.ip().to_canonical().is_loopback();
        let (address, _) = self.addresses.iter().find(|(_, all)| !all.iter().all(is_local))?;
        let has_passwords = self.reloader.as_ref().is_some_and(|file| !file.current().users.is_empty());
        let (what, remedy) = if has_passwords {
            ("the status page and the API", "leave out --web.public-page")
        } else {
            ("the metrics, the status page and the API", "set a password with --web.config.file")
        };
        let even = if ignores_private_data { ", even what the scheduler hides from its users" } else { "" };
        self.has_anonymous_readers().then(|| Gap {
            gap: GapKind::Withheld,
            detail: "open".into(),
            effect: format!("Anyone on the network who can reach {address} may read {what}{even}."),
            remedy: Some(format!(
                "If that is not meant, {remedy}, or give --web.listen-address 127.0.0.1:10077."
            )),
        })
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
