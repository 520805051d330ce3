//! The state that all connections share, and the password check that comes before routing.

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hyper::http::request::Parts;
use hyper::{StatusCode, header};
use tokio::sync::watch;

use super::clients::Clients;
use super::config::Config;
use super::passwords::{BasicAuth, has_credentials};
use super::reply::{self, Reply};
use super::routes::Routes;
use crate::poller::{LatestPoll, Reader};
use crate::source::lock;

/// Often enough to find a misconfigured scraper, and too seldom for a stranger to fill the log.
const REFUSAL_WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub struct Handler {
    pub clients: Clients,
    latest_poll: Arc<LatestPoll>,
    routes: Routes,
    config: watch::Receiver<Arc<Config>>,
    basic_auth: BasicAuth,
    last_warning: Mutex<Option<Instant>>,
}

impl Handler {
    pub fn new(latest_poll: Arc<LatestPoll>, routes: Routes, config: watch::Receiver<Arc<Config>>) -> Self {
        let (clients, basic_auth, last_warning) = Default::default();
        Self { clients, latest_poll, routes, config, basic_auth, last_warning }
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    /// Checks any password and answers the request. `reader` reflects only the connection's client certificate.
    pub async fn answer(&self, request: &Parts, host: IpAddr, reader: Reader, config: &Config) -> Reply {
        // A wrong password is refused on a public page too, or its sender would never learn why it gets less.
        let is_public = self.routes.is_public(request) && !has_credentials(&request.headers);
        let mut reply = if config.users.is_empty() || is_public {
            self.routes.answer(request, reader, &self.latest_poll).await
        } else if self.basic_auth.admits(&config.users, &request.headers, host).await {
            self.routes.answer(request, Reader::Authenticated, &self.latest_poll).await
        } else {
            // A browser always asks without a password first.
            if request.headers.contains_key(header::AUTHORIZATION) {
                self.log_refusal(host, "its user or password is not in basic_auth_users");
            }
            let refusal = reply::text(StatusCode::UNAUTHORIZED, "A valid user and password are required.");
            reply::with(
                refusal,
                header::WWW_AUTHENTICATE,
                r#"Basic realm="hpc-gpu-exporter", charset="UTF-8""#,
            )
        };
        reply.headers_mut().extend(config.headers.clone());
        reply
    }

    pub fn log_refusal(&self, host: IpAddr, cause: impl Display) {
        if self.warning_is_due() {
            tracing::warn!(client = %host, "refused a client: {cause}");
        } else {
            tracing::debug!(client = %host, "refused a client: {cause}");
        }
    }

    fn warning_is_due(&self) -> bool {
        let mut last_warning = lock(&self.last_warning);
        let is_due = last_warning.is_none_or(|last| last.elapsed() >= REFUSAL_WARNING_INTERVAL);
        if is_due {
            *last_warning = Some(Instant::now());
        }
        is_due
    }
}
