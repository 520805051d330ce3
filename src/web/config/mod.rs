//! `--web.config.file`: TLS, passwords and extra headers.

mod algorithms;
mod client_names;
mod files;
mod reload;
mod schema;
mod tls;

use std::collections::BTreeMap;
use std::path::Path;

use hyper::HeaderMap;
use hyper::header::{self, HeaderName, HeaderValue};

use super::passwords::{COSTS, Users};
use files::Files;
pub use reload::Reloader;
pub use schema::ConfigError;
use schema::{Text, TlsSection};
pub use tls::Tls;

/// The headers that may be set, each with its valid values unless any will do.
const HEADERS: [(HeaderName, &[&str]); 5] = [
    (header::CONTENT_SECURITY_POLICY, &[]),
    (header::STRICT_TRANSPORT_SECURITY, &[]),
    (header::X_CONTENT_TYPE_OPTIONS, &["nosniff"]),
    (header::X_FRAME_OPTIONS, &["deny", "sameorigin"]),
    (header::X_XSS_PROTECTION, &[]),
];

/// The default is plain HTTP for everybody.
#[derive(Default)]
pub struct Config {
    pub tls: Option<Tls>,
    pub users: Users,
    pub headers: HeaderMap,
}

impl Config {
    fn load(path: &Path, files: &mut Files) -> Result<Self, ConfigError> {
        let yaml = files.read(path).map_err(|cause| {
            ConfigError(format!("{cause}; check the path, and that this user may read it"))
        })?;
        let file = schema::parse(&yaml)?;
        if let Some(limit) = &file.rate_limit {
            return Err(ConfigError::at(
                limit,
                "rate_limit is not supported; remove it, as a scrape never reaches the scheduler",
            ));
        }
        let http = file.http_server_config.unwrap_or_default();
        if let Some(http2) = http.http2.filter(|http2| http2.value) {
            return Err(ConfigError::at(&http2, "HTTP/2 is not supported; remove http2, or set it to false"));
        }
        let directory = path.parent().unwrap_or(path);
        let tls = file.tls_server_config.filter(|section| section.value != TlsSection::default());
        Ok(Self {
            tls: tls.map(|section| Tls::new(&section, directory, files)).transpose()?,
            users: users(file.basic_auth_users.unwrap_or_default())?,
            headers: headers(http.headers.unwrap_or_default())?,
        })
    }

    pub fn requires_certificate(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.requires_certificate)
    }

    /// The names of the protections that are on, for the log and for the check on reload.
    fn protections(&self) -> Vec<&'static str> {
        let tls = self.tls.as_ref();
        [
            ("TLS", tls.is_some()),
            ("client certificates", self.requires_certificate()),
            ("allowed client names", tls.is_some_and(|tls| tls.client_names.is_some())),
            ("passwords", !self.users.is_empty()),
        ]
        .into_iter()
        .filter_map(|(name, is_on)| is_on.then_some(name))
        .collect()
    }
}

fn users(hashes: BTreeMap<String, Text>) -> Result<Users, ConfigError> {
    let mut users = Users::default();
    for (name, hash) in hashes {
        if name.contains(':') {
            return Err(ConfigError::at(
                &hash,
                "basic authentication cannot send a user name with a colon; choose another",
            ));
        }
        let parsed = hash.value.parse().map_err(|_| {
            let (least, most) = COSTS.into_inner();
            let cause =
                format!("the password of {name:?} is not a bcrypt hash with a cost from {least} to {most}");
            ConfigError::at(&hash, format!("{cause}; make one with `htpasswd -nBC 10 USER`"))
        })?;
        users.insert(name, parsed);
    }
    Ok(users)
}

fn headers(settings: BTreeMap<String, Text>) -> Result<HeaderMap, ConfigError> {
    let mut headers = HeaderMap::new();
    for (name, text) in settings.iter().filter(|(_, text)| !text.value.is_empty()) {
        let Some((header, valid)) = HEADERS.into_iter().find(|(header, _)| header == name.as_str()) else {
            let known = HEADERS.map(|(header, _)| header.to_string()).join(", ");
            return Err(ConfigError::at(
                text,
                format!("the header {name:?} cannot be set; use one of {known}"),
            ));
        };
        if !valid.is_empty() && !valid.iter().any(|valid| valid.eq_ignore_ascii_case(&text.value)) {
            return Err(ConfigError::at(text, format!("{name} must be {}", valid.join(" or "))));
        }
        let value = HeaderValue::from_str(text.value.trim_end())
            .map_err(|_| ConfigError::at(text, format!("{name} must be one line of text")))?;
        headers.insert(header, value);
    }
    Ok(headers)
}

#[cfg(test)]
mod tests;
