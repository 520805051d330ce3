//! Asks an HTTP server.
//!
//! Requests carry secrets, so they go to the named server alone: never through a proxy, and never after a
//! redirect.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use ureq::http::{HeaderValue, StatusCode, Uri, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{Progress, SourceError, decode_text};

/// The client has no `Debug`, as it may hold a password.
pub struct Client {
    agent: ureq::Agent,
    /// The URL without the user and password, which are in `authorization`.
    base_url: String,
    authorization: Option<String>,
    timeout: Duration,
}

pub struct Response<'a> {
    /// Any status but a redirect. The body of a failure often says more than its status.
    pub status: StatusCode,
    /// A failed read converts to the `SourceError` that says why.
    pub body: Box<dyn BufRead + 'a>,
    /// The URL for messages, without password or query.
    pub url: String,
}

impl Client {
    /// `base_url` is as in `https://ctl:6820`, and may have a path, or `user:password@` for basic authentication.
    /// `ca_file` takes the place of the system's CAs. `timeout` covers a whole request, body included.
    pub fn new(base_url: &str, ca_file: Option<&Path>, timeout: Duration) -> Result<Self, SourceError> {
        let (base_url, authorization) = split_password(base_url).ok_or_else(|| {
            SourceError::unusable(
                "the server's URL is malformed",
                "write it as http://HOST:PORT or https://HOST:PORT, with %2F for a / in a password, %3F for ? and %23 for #",
            )
        })?;
        let roots = match (base_url.starts_with("https:"), ca_file) {
            (true, Some(path)) => site_roots(path)?,
            (true, None) => rustls_native_certs::load_native_certs().certs,
            (false, None) => Vec::new(),
            (false, Some(_)) => {
                let cause = format!("a CA file is given, but {base_url} is not encrypted");
                return Err(SourceError::unusable(cause, "use https://, or leave out the CA file"));
            }
        };
        let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(crypto_provider()))
            .root_certs(RootCerts::new_with_certs(&roots))
            .build();
        let config = ureq::Agent::config_builder()
            .tls_config(tls)
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(timeout))
            // Between two polls a server may drop an idle connection, which would fail the next request.
            .max_idle_connections(0)
            .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
            .build();
        Ok(Self { agent: config.into(), base_url, authorization, timeout })
    }

    /// `path` starts with `/` and may have a query. `max_bytes` counts the body once it is decompressed.
    /// No error shows the value of a header.
    pub fn get(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        max_bytes: u64,
    ) -> Result<Response<'static>, SourceError> {
        let url = format!("{}{}", self.base_url, path.split('?').next().unwrap_or(path));
        let mut request = self.agent.get(format!("{}{path}", self.base_url));
        let authorization =
            self.authorization.as_deref().map(|value| (header::AUTHORIZATION.as_str(), value));
        for (name, value) in headers.iter().copied().chain(authorization) {
            let mut value = HeaderValue::from_str(value).map_err(|_| {
                let cause = format!("the value for the header {name} has a line break or control character");
                SourceError::unusable(cause, "check where it comes from")
            })?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        let response = request.call();
        Progress::note();
        let response = response.map_err(|error| explain(error, &url, self.timeout))?;
        let status = response.status();
        if status.is_redirection() && response.headers().contains_key(header::LOCATION) {
            let cause = format!("{url} answers {status}, and redirects are not followed");
            return Err(SourceError::unusable(cause, "give the URL of the server itself"));
        }
        let reader = response.into_body().into_with_config().limit(max_bytes).reader();
        let body = Body { reader, url: url.clone(), timeout: self.timeout };
        Ok(Response { status, body: Box::new(BufReader::with_capacity(64 << 10, body)), url })
    }
}

impl<'a> Response<'a> {
    /// The body, if the status is 2xx.
    pub fn success(self) -> Result<Box<dyn BufRead + 'a>, SourceError> {
        let remedy = match self.status {
            status if status.is_success() => return Ok(self.body),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "check the credentials",
            StatusCode::NOT_FOUND => "check the URL",
            _ => "see that server's log",
        };
        Err(SourceError::unusable(format!("{} answers {}", self.url, self.status), remedy))
    }
}

struct Body {
    reader: ureq::BodyReader<'static>,
    url: String,
    timeout: Duration,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Progress::note();
        self.reader.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::Interrupted => error,
            _ => io::Error::other(explain(error.into(), &self.url, self.timeout)),
        })
    }
}

/// Splits a URL into the URL without `user:password@`, and those credentials as an `Authorization` value.
/// `None` unless this is an HTTP or HTTPS URL to which a path can be added.
fn split_password(url: &str) -> Option<(String, Option<String>)> {
    let uri: Uri = url.parse().ok()?;
    let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))?;
    let host = uri.host().filter(|host| !host.is_empty())?;
    let authority = uri.authority()?.as_str();
    let (credentials, server) =
        authority.rsplit_once('@').map_or((None, authority), |(front, server)| (Some(front), server));
    let authorization = credentials.map(|credentials| {
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let pair: Vec<u8> = percent_decode_str(&format!("{user}:{password}")).collect();
        format!("Basic {}", BASE64_STANDARD.encode(pair))
    });
    // A password with a `/` in it would pass for a port and a path.
    let is_sound = (server == host || uri.port().is_some()) && !uri.path().contains('@');
    (is_sound && !url.contains(['?', '#']))
        .then(|| (format!("{scheme}://{server}{}", uri.path().trim_end_matches('/')), authorization))
}

fn site_roots(path: &Path) -> Result<Vec<CertificateDer<'static>>, SourceError> {
    let pem = std::fs::read(path).map_err(|cause| SourceError::file(path, cause))?;
    certificates(&decode_text(&pem)).ok_or_else(|| {
        SourceError::unusable(format!("{} holds no readable certificate", path.display()), PEM_REMEDY)
    })
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc is a far larger C build")]
pub fn crypto_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub const PEM_REMEDY: &str = "give a whole PEM file, with its BEGIN CERTIFICATE and END CERTIFICATE lines";

/// Every certificate of a PEM file; `None` if it has none, or a damaged one.
pub fn certificates(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    all.ok().filter(|all| !all.is_empty())
}

fn explain(error: ureq::Error, url: &str, timeout: Duration) -> SourceError {
    let failure = |cause: &dyn std::fmt::Display, remedy: &str| {
        SourceError::unusable(format!("cannot read {url}: {cause}"), remedy)
    };
    match error {
        ureq::Error::Timeout(_) => SourceError::Hung { what: url.into(), timeout },
        ureq::Error::BodyExceedsLimit(limit) => {
            SourceError::TooLarge { what: format!("the answer of {url}"), limit }
        }
        ureq::Error::Rustls(cause) => failure(&cause, tls_remedy(&cause)),
        ureq::Error::Io(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => failure(
            &"the answer is cut off",
            "check that the server is healthy, and whether it wants https://",
        ),
        ureq::Error::Io(cause) => {
            let tls = cause.get_ref().and_then(|inner| inner.downcast_ref());
            failure(&cause, tls.map_or("check the URL, and that the server is up", tls_remedy))
        }
        ureq::Error::Protocol(_) => {
            failure(&"the answer is not HTTP", "check the port, and whether it wants https://")
        }
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
            failure(&"the request is malformed", "check the URL")
        }
        other => failure(&other, "check the URL, and that the server is up"),
    }
}

fn tls_remedy(cause: &rustls::Error) -> &'static str {
    use rustls::CertificateError::UnknownIssuer;
    match cause {
        rustls::Error::InvalidCertificate(UnknownIssuer) => {
            "set the CA file to the CA certificate that signed the server's certificate"
        }
        rustls::Error::InvalidCertificate(_) => {
            "the server needs a current certificate that has this host as a subjectAltName and is not marked CA:TRUE"
        }
        _ => "check that the server speaks TLS 1.2 or later on this port, and asks for no client certificate",
    }
}

#[cfg(test)]
mod tests;
