//! `client_allowed_sans`: which of a CA's certificates may connect.

use std::net::IpAddr;

use rustls::pki_types::{CertificateDer, ServerName};
use serde_saphyr::Spanned;
use webpki::EndEntityCert;

use super::schema::{ConfigError, Text};

pub struct ClientNames(Vec<String>);

impl ClientNames {
    pub fn new(names: &Spanned<Vec<Text>>) -> Result<Self, ConfigError> {
        if names.value.is_empty() {
            return Err(ConfigError::at(
                names,
                "an empty client_allowed_sans admits nobody; add a name, or remove it",
            ));
        }
        if let Some(email) =
            names.value.iter().find(|name| name.value.contains('@') && !name.value.contains(':'))
        {
            let message = "e-mail addresses are not supported in client_allowed_sans; use a DNS name, IP address or URI";
            return Err(ConfigError::at(email, message));
        }
        Ok(Self(names.value.iter().map(|name| name.value.clone()).collect()))
    }

    /// Names match exactly: a certificate for `*.example.org` is not one for `prometheus.example.org`.
    pub fn admit(&self, certificate: &CertificateDer) -> bool {
        let Ok(certificate) = EndEntityCert::try_from(certificate) else { return false };
        self.0.iter().any(|allowed| match allowed.parse::<IpAddr>() {
            Ok(address) => certificate.verify_is_valid_for_subject_name(&ServerName::from(address)).is_ok(),
            Err(_) => {
                certificate.valid_dns_names().chain(certificate.valid_uri_names()).any(|name| name == allowed)
            }
        })
    }
}
