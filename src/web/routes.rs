//! What each path answers.

use std::sync::Arc;
use std::time::Duration;

use hyper::http::request::Parts;
use hyper::http::uri::PathAndQuery;
use hyper::{Method, StatusCode, header};

use super::reply::{self, Reply};
use super::{WebError, negotiate};
use crate::poller::{Document, LatestPoll, Published, Reader, Served};
use crate::view::PageOptions;

/// Half of Prometheus's default scrape timeout.
const FIRST_POLL_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Metrics,
    StatusPage,
    Api,
    Healthy,
    Ready,
}

impl Route {
    fn fixed(path: &str) -> Option<Self> {
        match path {
            "/" => Some(Self::StatusPage),
            "/api/v1/gpus" => Some(Self::Api),
            "/-/healthy" => Some(Self::Healthy),
            "/-/ready" => Some(Self::Ready),
            _ => None,
        }
    }
}

pub struct Routes {
    page: Arc<PageOptions>,
    pub has_public_page: bool,
}

impl Routes {
    /// As with other exporters, the metrics may take the place of the page at `/`.
    pub fn new(page: PageOptions, has_public_page: bool) -> Result<Self, WebError> {
        let metrics_path = &page.metrics_path;
        let is_path = metrics_path.starts_with('/')
            && metrics_path.is_ascii()
            && metrics_path.parse::<PathAndQuery>().is_ok_and(|parsed| parsed.path() == metrics_path);
        if is_path && Route::fixed(metrics_path).is_none_or(|route| route == Route::StatusPage) {
            Ok(Self { page: page.into(), has_public_page })
        } else {
            Err(WebError::TelemetryPath(page.metrics_path))
        }
    }

    fn route(&self, request: &Parts) -> Option<Route> {
        let path = request.uri.path();
        if path == self.page.metrics_path { Some(Route::Metrics) } else { Route::fixed(path) }
    }

    /// Whether the request needs no password.
    pub fn is_public(&self, request: &Parts) -> bool {
        self.has_public_page && matches!(self.route(request), Some(Route::StatusPage | Route::Api))
    }

    pub async fn answer(&self, request: &Parts, reader: Reader, latest_poll: &LatestPoll) -> Reply {
        let Some(route) = self.route(request) else {
            let line = format!("Not found. The metrics are at {}", self.page.metrics_path);
            return reply::text(StatusCode::NOT_FOUND, &line);
        };
        if request.method != Method::GET && request.method != Method::HEAD {
            let refusal = reply::text(StatusCode::METHOD_NOT_ALLOWED, "Only GET and HEAD are allowed.");
            return reply::with(refusal, header::ALLOW, "GET, HEAD");
        }
        let gzip = negotiate::wants_gzip(&request.headers);
        let served = latest_poll.of(reader);
        let reply = match route {
            Route::Healthy => Some(reply::text(StatusCode::OK, "Healthy.")),
            Route::Ready => served.get().map(|published| readiness(&published)),
            Route::Metrics => metrics(request, latest_poll, served, gzip).await,
            Route::Api => rendered(served, gzip, |published| published.api()).await,
            Route::StatusPage => {
                let page = self.page.clone();
                rendered(served, gzip, move |published| published.status_page(&page)).await
            }
        };
        reply.unwrap_or_else(|| unavailable("The first poll of the scheduler is not over yet."))
    }
}

fn readiness(published: &Published) -> Reply {
    if published.is_ready() {
        reply::text(StatusCode::OK, "Ready.")
    } else {
        unavailable("The nodes cannot be read; the exporter's log says why.")
    }
}

fn unavailable(line: &str) -> Reply {
    reply::with(reply::text(StatusCode::SERVICE_UNAVAILABLE, line), header::RETRY_AFTER, "5")
}

async fn metrics(request: &Parts, latest_poll: &LatestPoll, served: &Served, gzip: bool) -> Option<Reply> {
    first_poll(served).await?;
    if request.method == Method::GET {
        latest_poll.count_scrape();
    }
    let published = served.get()?;
    let open_metrics = negotiate::wants_open_metrics(&request.headers);
    Some(reply::document(
        if open_metrics { &published.open_metrics } else { &published.classic_metrics },
        gzip,
    ))
}

/// Renders away from the threads that answer scrapes.
async fn rendered(
    served: &Served,
    gzip: bool,
    render: impl FnOnce(&Published) -> &Document + Send + 'static,
) -> Option<Reply> {
    let published = first_poll(served).await?;
    let reply = tokio::task::spawn_blocking(move || reply::document(render(&published), gzip)).await;
    Some(reply.unwrap_or_else(|_| {
        reply::text(StatusCode::INTERNAL_SERVER_ERROR, "Rendering failed; please report the exporter's log.")
    }))
}

async fn first_poll(served: &Served) -> Option<Arc<Published>> {
    tokio::time::timeout(FIRST_POLL_WAIT, served.wait()).await.ok()?
}
