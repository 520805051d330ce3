//! Protocol versions, cipher suites and curves, by their names in Go.

use std::sync::Arc;

use rustls::crypto::ring::{self, kx_group};
use rustls::version::{TLS12, TLS13};
use rustls::{ConfigBuilder, ServerConfig, SupportedCipherSuite, WantsVerifier};
use serde_saphyr::Spanned;

use super::schema::{ConfigError, Text, TlsSection, given};
use crate::source::http::crypto_provider;

pub fn builder(
    section: &Spanned<TlsSection>,
) -> Result<ConfigBuilder<ServerConfig, WantsVerifier>, ConfigError> {
    let settings = &section.value;
    let mut provider = crypto_provider();
    provider.cipher_suites = cipher_suites(settings.cipher_suites.as_deref().unwrap_or_default())?;

    let curves = [
        ("X25519", kx_group::X25519),
        ("CurveP256", kx_group::SECP256R1),
        ("CurveP384", kx_group::SECP384R1),
    ];
    if let Some(names) = settings.curve_preferences.as_ref().filter(|names| !names.is_empty()) {
        provider.kx_groups = names.iter().map(|name| choose(name, &curves)).collect::<Result<_, _>>()?;
    }

    let position = |setting, default| {
        given(setting).map_or(Ok(default), |name| choose(name, &[("TLS12", 0), ("TLS13", 1)]))
    };
    let (least, most) = (position(&settings.min_version, 0)?, position(&settings.max_version, 1)?);
    if let Some(min_version) = given(&settings.min_version).filter(|_| least > most) {
        return Err(ConfigError::at(min_version, "min_version is above max_version; lower it"));
    }
    ServerConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(&[&TLS12, &TLS13][least..=most])
        .map_err(|error| {
            ConfigError::at(section, format!("{error}; allow more cipher_suites or curve_preferences"))
        })
}

/// The cipher suites with these names. A TLS version for which no suite is named keeps all of its own.
fn cipher_suites(names: &[Text]) -> Result<Vec<SupportedCipherSuite>, ConfigError> {
    let go_name = |suite: &SupportedCipherSuite| format!("{:?}", suite.suite()).replace("TLS13_", "TLS_");
    let known: Vec<_> = ring::DEFAULT_CIPHER_SUITES.iter().map(|suite| (go_name(suite), *suite)).collect();
    let named = names.iter().map(|name| choose(name, &known)).collect::<Result<Vec<_>, _>>()?;
    let others = ring::DEFAULT_CIPHER_SUITES
        .iter()
        .filter(|suite| named.iter().all(|named| named.version() != suite.version()));
    Ok(named.iter().chain(others).copied().collect())
}

pub fn choose<T: Copy>(name: &Text, known: &[(impl AsRef<str>, T)]) -> Result<T, ConfigError> {
    known.iter().find(|(known, _)| known.as_ref() == name.value).map(|(_, choice)| *choice).ok_or_else(|| {
        let names: Vec<&str> = known.iter().map(|(name, _)| name.as_ref()).collect();
        ConfigError::at(name, format!("{:?} is not supported; use one of {}", name.value, names.join(", ")))
    })
}
