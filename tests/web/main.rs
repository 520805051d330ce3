//! The HTTP server of the real binary, serving the demo.

mod clients;
mod exporter;
mod http;
mod lifecycle;
mod passwords;
mod routes;
#[path = "../support/mod.rs"]
mod support;
mod tls;
