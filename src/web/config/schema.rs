//! The keys of `--web.config.file`, as Prometheus's exporter-toolkit defines them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::{Spanned, UserMessageFormatter};

pub type Text = Spanned<String>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub tls_server_config: Option<Spanned<TlsSection>>,
    pub http_server_config: Option<HttpSection>,
    pub basic_auth_users: Option<BTreeMap<String, Text>>,
    pub rate_limit: Option<Spanned<IgnoredAny>>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct TlsSection {
    pub cert: Option<Text>,
    pub cert_file: Option<Text>,
    pub key: Option<Text>,
    pub key_file: Option<Text>,
    pub client_ca: Option<Text>,
    pub client_ca_file: Option<Text>,
    pub client_auth_type: Option<Text>,
    pub client_allowed_sans: Option<Spanned<Vec<Text>>>,
    pub min_version: Option<Text>,
    pub max_version: Option<Text>,
    pub cipher_suites: Option<Vec<Text>>,
    pub prefer_server_cipher_suites: Option<bool>,
    pub curve_preferences: Option<Vec<Text>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HttpSection {
    pub http2: Option<Spanned<bool>>,
    pub headers: Option<BTreeMap<String, Text>>,
}

/// What is wrong, where, and what to do about it. It never quotes a password or a key.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

impl ConfigError {
    pub fn at<T>(setting: &Spanned<T>, message: impl std::fmt::Display) -> Self {
        Self(format!("line {}: {message}", setting.referenced.line()))
    }
}

/// Reads lines such as `basic_auth_users: {prometheus: $2y$10$...}`. An empty file sets nothing.
pub fn parse(yaml: &str) -> Result<File, ConfigError> {
    // Refuse invalid UTF-8: a user whose name lost a letter in decoding could never log in.
    if yaml.contains(char::REPLACEMENT_CHARACTER) {
        return Err(ConfigError("it is not UTF-8 text; save it as that".into()));
    }
    // A snippet would copy the neighbouring lines, secrets included, to the log.
    let options = serde_saphyr::options! { with_snippet: false };
    serde_saphyr::from_str_with_options::<Option<File>>(yaml, options).map(Option::unwrap_or_default).map_err(
        |error| {
            let cause = error.render_with_formatter(&UserMessageFormatter);
            // Lines of htpasswd have no space, and lines from a web page may have a no-break one.
            let remedy =
                "write each entry as `name: value`, with a plain space or a line break after the colon";
            let is_misshapen = matches!(error, serde_saphyr::Error::Unexpected { .. });
            ConfigError(if is_misshapen && cause.contains("mapping") {
                format!("{cause}; {remedy}")
            } else {
                cause
            })
        },
    )
}

/// As in the toolkit, an empty string is the same as no setting.
pub fn given(setting: &Option<Text>) -> Option<&Text> {
    setting.as_ref().filter(|text| !text.value.is_empty())
}
