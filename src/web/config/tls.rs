//! `tls_server_config`: the server's certificate, and what is asked of clients.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConnection};
use serde_saphyr::Spanned;
use tokio_rustls::TlsAcceptor;

use super::algorithms::{self, choose};
use super::client_names::ClientNames;
use super::files::Files;
use super::schema::{ConfigError, Text, TlsSection, given};
use crate::poller::Reader;
use crate::source::http::{self, PEM_REMEDY};

pub struct Tls {
    pub acceptor: TlsAcceptor,
    pub(super) requires_certificate: bool,
    pub(super) client_names: Option<ClientNames>,
}

/// The supported `client_auth_type`s. Go's others take a certificate unchecked, which is no authentication.
#[derive(Clone, Copy, PartialEq)]
enum ClientAuth {
    None,
    IfGiven,
    Required,
}

const CLIENT_AUTH_TYPES: [(&str, ClientAuth); 3] = [
    ("RequireAndVerifyClientCert", ClientAuth::Required),
    ("VerifyClientCertIfGiven", ClientAuth::IfGiven),
    ("NoClientCert", ClientAuth::None),
];

impl Tls {
    /// Relative paths start from `directory`.
    pub(super) fn new(
        section: &Spanned<TlsSection>,
        directory: &Path,
        files: &mut Files,
    ) -> Result<Self, ConfigError> {
        let settings = &section.value;
        let builder = algorithms::builder(section)?;
        let mut read = |key, inline, file| Pem::read(key, given(inline), given(file), directory, files);
        let missing =
            |key| ConfigError::at(section, format!("tls_server_config has no {key}; add {key}_file"));
        let cert = read("cert", &settings.cert, &settings.cert_file)?.ok_or_else(|| missing("cert"))?;
        let key = read("key", &settings.key, &settings.key_file)?.ok_or_else(|| missing("key"))?;
        let client_ca = read("client_ca", &settings.client_ca, &settings.client_ca_file)?;

        let client_auth = given(&settings.client_auth_type)
            .map_or(Ok(ClientAuth::None), |name| choose(name, &CLIENT_AUTH_TYPES))?;
        let builder = match (client_auth, client_ca) {
            (ClientAuth::None, None) => builder.with_no_client_auth(),
            (ClientAuth::None, Some(ca)) => return Err(unchecked(ca.setting, "the client CA")),
            (_, None) => return Err(missing("client_ca")),
            (_, Some(ca)) => builder.with_client_cert_verifier(verifier(&ca, client_auth)?),
        };
        let requires_certificate = client_auth == ClientAuth::Required;
        let client_names = match &settings.client_allowed_sans {
            Some(names) if !requires_certificate => return Err(unchecked(names, "client_allowed_sans")),
            names => names.as_ref().map(ClientNames::new).transpose()?,
        };

        let mut config =
            builder.with_single_cert(cert.certificates()?, key.private_key()?).map_err(|error| match error {
                rustls::Error::InconsistentKeys(_) => key.cause("is not the key of the certificate; give a matching pair, with the server's certificate first in its file"),
                rustls::Error::InvalidCertificate(cause) => cert.cause(format!("cannot be used ({cause}); it must be X.509 version 3, with a subjectAltName")),
                _ => key.cause("is of an unsupported kind; use RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519"),
            })?;
        config.ignore_client_order = settings.prefer_server_cipher_suites.unwrap_or(true);
        Ok(Self { acceptor: Arc::new(config).into(), requires_certificate, client_names })
    }

    /// The kind of reader that a client is, by the certificate that the handshake verified. `None` if the client has
    /// none of the allowed names.
    pub fn reader(&self, connection: &ServerConnection) -> Option<Reader> {
        let certificate = connection.peer_certificates().and_then(<[_]>::first);
        let is_allowed =
            self.client_names.as_ref().is_none_or(|names| certificate.is_some_and(|it| names.admit(it)));
        is_allowed.then_some(if certificate.is_some() { Reader::Authenticated } else { Reader::Anonymous })
    }
}

fn unchecked<T>(setting: &Spanned<T>, what: &str) -> ConfigError {
    ConfigError::at(
        setting,
        format!("{what} would not be enforced; set client_auth_type: RequireAndVerifyClientCert"),
    )
}

fn verifier(ca: &Pem, client_auth: ClientAuth) -> Result<Arc<dyn ClientCertVerifier>, ConfigError> {
    let unusable =
        |cause: &dyn std::fmt::Display| ca.cause(format!("cannot be used ({cause}); {PEM_REMEDY}"));
    let mut roots = RootCertStore::empty();
    for certificate in ca.certificates()? {
        roots.add(certificate).map_err(|cause| unusable(&cause))?;
    }
    let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), http::crypto_provider().into());
    let builder = if client_auth == ClientAuth::IfGiven { builder.allow_unauthenticated() } else { builder };
    builder.build().map_err(|cause| unusable(&cause))
}

/// The text of a setting that is given either as `KEY` or as `KEY_file`.
struct Pem<'a> {
    setting: &'a Text,
    name: String,
    text: String,
}

impl<'a> Pem<'a> {
    fn read(
        key: &str,
        inline: Option<&'a Text>,
        file: Option<&'a Text>,
        directory: &Path,
        files: &mut Files,
    ) -> Result<Option<Self>, ConfigError> {
        match (inline, file) {
            (None, None) => Ok(None),
            (Some(_), Some(file)) => {
                Err(ConfigError::at(file, format!("both {key} and {key}_file are set; remove one")))
            }
            (Some(setting), None) => {
                Ok(Some(Self { setting, name: key.into(), text: setting.value.clone() }))
            }
            (None, Some(setting)) if setting.value.contains("-----BEGIN") => {
                Err(ConfigError::at(setting, format!("{key}_file takes a path; put PEM text under {key}")))
            }
            (None, Some(setting)) => {
                let path = directory.join(&setting.value);
                let name = format!("{key}_file {}", path.display());
                let text = files.read(&path).map_err(|cause| {
                    let remedy = "check the path, and that this user may read it";
                    ConfigError::at(setting, format!("cannot read {name}: {cause}; {remedy}"))
                })?;
                Ok(Some(Self { setting, name, text }))
            }
        }
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, ConfigError> {
        http::certificates(&self.text)
            .ok_or_else(|| self.cause(format!("holds no readable certificate; {PEM_REMEDY}")))
    }

    fn private_key(&self) -> Result<PrivateKeyDer<'static>, ConfigError> {
        PrivateKeyDer::from_pem_slice(self.text.as_bytes())
            .map_err(|_| self.cause("holds no readable private key; give a PEM key without a passphrase"))
    }

    fn cause(&self, predicate: impl std::fmt::Display) -> ConfigError {
        ConfigError::at(self.setting, format!("{} {predicate}", self.name))
    }
}
