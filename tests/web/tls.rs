use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, IsCa, KeyPair, SanType};
use rustls::version::{TLS12, TLS13};
use rustls::{
    CipherSuite, ClientConfig, ClientConnection, NamedGroup, StreamOwned, SupportedProtocolVersion,
};
use tempfile::TempDir;

use crate::exporter::{Exporter, write};
use crate::http::{self, Response};

const MUTUAL: &str = "client_ca_file: ca.crt, client_auth_type: RequireAndVerifyClientCert";

type Identity = (Certificate, KeyPair);

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, name: &str) -> Identity {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        if name.contains("://") {
            params.subject_alt_names = vec![SanType::URI(name.try_into().unwrap())];
        }
        let key = KeyPair::generate().unwrap();
        (params.signed_by(&key, &self.0).unwrap(), key)
    }
}

struct Site {
    exporter: Exporter,
    authority: Authority,
    directory: TempDir,
}

impl Site {
    fn start(settings: &str) -> Self {
        let (directory, authority) = (tempfile::tempdir().unwrap(), Authority::new());
        let (certificate, key) = authority.issue("localhost");
        let yaml = format!("tls_server_config: {{cert_file: server.crt, key_file: server.key, {settings}}}");
        write(directory.path(), "ca.crt", &authority.0.pem());
        write(directory.path(), "server.crt", &certificate.pem());
        write(directory.path(), "server.key", &key.serialize_pem());
        write(directory.path(), "web.yml", &yaml);
        Self { exporter: Exporter::configured(directory.path(), &[]), authority, directory }
    }

    fn connect(
        &self,
        version: &'static SupportedProtocolVersion,
        identity: Option<&Identity>,
    ) -> StreamOwned<ClientConnection, TcpStream> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.authority.0.der().clone()).unwrap();
        #[expect(deprecated, reason = "ring is the exporter's own provider")]
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_protocol_versions(&[version]).unwrap().with_root_certificates(roots);
        let config = match identity {
            Some((certificate, key)) => {
                let key = key.serialize_der().try_into().unwrap();
                builder.with_client_auth_cert(vec![certificate.der().clone()], key).unwrap()
            }
            None => builder.with_no_client_auth(),
        };
        let tls = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
        StreamOwned::new(tls, self.exporter.connect())
    }

    fn scrape(&self, identity: Option<&Identity>) -> io::Result<Response> {
        http::get(&mut self.connect(&TLS13, identity), "/metrics", &[])
    }

    fn served_certificate(&self) -> Vec<u8> {
        let mut stream = self.connect(&TLS13, None);
        http::get(&mut stream, "/metrics", &[]).unwrap().assert_metrics();
        stream.conn.peer_certificates().unwrap()[0].to_vec()
    }
}

#[test]
fn plain_http_is_told_to_use_https() {
    let site = Site::start("");
    let response = site.exporter.get("/metrics", &[]);
    assert_eq!((response.status, response.text()), (400, "This port speaks TLS; use https://.\n"));
}

#[test]
fn only_certificates_of_the_client_ca_are_admitted() {
    let site = Site::start(MUTUAL);
    assert!(site.scrape(Some(&site.authority.issue("prometheus"))).unwrap().has_private_data());
    assert!(site.scrape(None).is_err());
    assert!(site.exporter.wait_for_log("refused a client").contains("no certificates"));
    assert!(site.scrape(Some(&Authority::new().issue("prometheus"))).is_err());
}

#[test]
fn client_certificate_that_is_marked_as_an_authority_is_refused_with_the_remedy() {
    let site = Site::start(MUTUAL);
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    assert!(site.scrape(Some(&(params.signed_by(&key, &site.authority.0).unwrap(), key))).is_err());
    assert!(site.exporter.wait_for_log("refused a client").contains("not marked CA:TRUE"));
}

#[test]
fn optional_certificate_is_still_checked_and_alone_gets_private_data() {
    let site = Site::start("client_ca_file: ca.crt, client_auth_type: VerifyClientCertIfGiven");
    assert!(site.scrape(Some(&site.authority.issue("prometheus"))).unwrap().has_private_data());
    assert!(!site.scrape(None).unwrap().has_private_data());
    assert!(site.scrape(Some(&Authority::new().issue("prometheus"))).is_err());
}

#[test]
fn allowed_names_match_exactly() {
    let site = Site::start(&format!(
        "{MUTUAL}, client_allowed_sans: [prom.example.org, 192.0.2.1, 'spiffe://site/prom']"
    ));
    for (name, status) in [
        ("prom.example.org", 200),
        ("192.0.2.1", 200),
        ("spiffe://site/prom", 200),
        ("*.example.org", 403),
        ("node.example.org", 403),
        ("192.0.2.2", 403),
    ] {
        assert_eq!(site.scrape(Some(&site.authority.issue(name))).unwrap().status, status, "{name}");
    }
}

#[test]
fn versions_suites_and_curves_are_enforced() {
    let modern = Site::start("min_version: TLS13");
    assert!(http::get(&mut modern.connect(&TLS12, None), "/", &[]).is_err_and(is_alert));

    let site = Site::start(
        "max_version: TLS12, curve_preferences: [CurveP384], cipher_suites: [TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256]",
    );
    assert!(site.scrape(None).is_err_and(is_alert));
    let mut stream = site.connect(&TLS12, None);
    http::get(&mut stream, "/metrics", &[]).unwrap().assert_metrics();
    let (suite, curve) = (stream.conn.negotiated_cipher_suite(), stream.conn.negotiated_key_exchange_group());
    assert_eq!(suite.unwrap().suite(), CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256);
    assert_eq!(curve.unwrap().name(), NamedGroup::secp384r1);
}

fn is_alert(error: io::Error) -> bool {
    matches!(error.downcast(), Ok(rustls::Error::AlertReceived(_)))
}

#[test]
fn renewed_certificate_applies_once_its_key_is_there_too() {
    let site = Site::start("");
    let old = site.served_certificate();
    let (certificate, key) = site.authority.issue("localhost");

    write(site.directory.path(), "server.crt", &certificate.pem());
    site.exporter.wait_for_log("is not the key of the certificate");
    assert_eq!(site.served_certificate(), old);

    write(site.directory.path(), "server.key", &key.serialize_pem());
    site.exporter.wait_for_log("reloaded");
    assert_eq!(site.served_certificate(), certificate.der().to_vec());
}

#[test]
fn new_client_ca_ends_the_connections_made_under_the_old() {
    let site = Site::start(MUTUAL);
    let identity = site.authority.issue("prometheus");
    let mut open = site.connect(&TLS13, Some(&identity));
    http::get(&mut open, "/metrics", &[]).unwrap().assert_metrics();

    write(site.directory.path(), "ca.crt", &Authority::new().0.pem());
    site.exporter.wait_for_log("reloaded");
    assert_eq!(http::get(&mut open, "/metrics", &[]).unwrap().headers["connection"], "close");
    assert!(site.scrape(Some(&identity)).is_err());
}

#[test]
fn unfinished_handshakes_do_not_lock_out_a_scrape() {
    let site = Site::start("");
    let begin = |_| {
        let mut stream = site.exporter.connect();
        stream.write_all(b"\x16\x03\x01\x02").unwrap();
        stream
    };
    let mut crowd: Vec<_> = (0..300).map(begin).collect();
    site.scrape(None).unwrap().assert_metrics();
    assert!(http::is_hung_up(&mut crowd[0]));
}
