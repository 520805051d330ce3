//! Responses made of bytes that already exist.

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Response, StatusCode};

use crate::poller::Document;

/// The status page has its style and script inline, and loads nothing from elsewhere.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; \
    script-src 'unsafe-inline'; img-src data:; connect-src 'self'; base-uri 'none'";

pub type Reply = Response<Full<Bytes>>;

pub fn document(document: &Document, gzip: bool) -> Reply {
    let reply = if gzip {
        let reply = new(StatusCode::OK, document.content_type, document.gzip.clone());
        with(reply, header::CONTENT_ENCODING, "gzip")
    } else {
        new(StatusCode::OK, document.content_type, document.plain())
    };
    with(reply, header::VARY, "Accept, Accept-Encoding")
}

pub fn text(status: StatusCode, line: &str) -> Reply {
    new(status, "text/plain; charset=utf-8", format!("{line}\n").into())
}

pub fn with(mut reply: Reply, name: HeaderName, value: &'static str) -> Reply {
    reply.headers_mut().insert(name, HeaderValue::from_static(value));
    reply
}

/// In answer to `HEAD`, hyper keeps the length and leaves out the body.
fn new(status: StatusCode, content_type: &'static str, body: Bytes) -> Reply {
    let length = body.len();
    let mut reply = Response::new(Full::new(body));
    *reply.status_mut() = status;
    reply.headers_mut().insert(header::CONTENT_LENGTH, length.into());
    [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
    ]
    .into_iter()
    .fold(reply, |reply, (name, value)| with(reply, name, value))
}
