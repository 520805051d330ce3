use super::*;

const TLS: &str = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n";

/// Loads `yaml` from a directory that also has `server.crt`, `server.key` and `other.key`.
fn load(yaml: impl AsRef<[u8]>) -> Result<Config, ConfigError> {
    let directory = tempfile::tempdir().unwrap();
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    for (name, content) in [
        ("server.crt", identity.cert.pem().as_bytes()),
        ("server.key", identity.signing_key.serialize_pem().as_bytes()),
        ("other.key", rcgen::KeyPair::generate().unwrap().serialize_pem().as_bytes()),
        ("web.yml", yaml.as_ref()),
    ] {
        std::fs::write(directory.path().join(name), content).unwrap();
    }
    Config::load(&directory.path().join("web.yml"), &mut Files::default())
}

fn assert_refused(yaml: &str, line: u32, cause: &str) {
    let message = load(yaml).err().expect(yaml).to_string();
    assert!(message.contains(&format!("line {line}")) && message.contains(cause), "{yaml}\n{message}");
    assert!(!message.contains("s3cret") && !message.contains('\n'), "{message}");
}

#[test]
fn empty_sections_require_nothing() {
    for yaml in [
        "",
        "# later\n",
        "---\n",
        "tls_server_config:\nbasic_auth_users:\nhttp_server_config:\n",
        "tls_server_config: {}\nbasic_auth_users: {}\nhttp_server_config: {http2: false}\n",
    ] {
        assert!(load(yaml).unwrap().protections().is_empty(), "{yaml}");
    }
}

#[test]
fn every_supported_setting_loads_also_as_saved_on_windows() {
    let hash = bcrypt::hash("right", 4).unwrap();
    let yaml = format!(
        "{TLS}  client_ca_file: server.crt
  client_auth_type: RequireAndVerifyClientCert
  client_allowed_sans: [prometheus.example.org, 192.0.2.1]
  min_version: TLS12
  max_version: TLS13
  cipher_suites: [TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, TLS_AES_256_GCM_SHA384]
  prefer_server_cipher_suites: false
  curve_preferences: [X25519, CurveP384]
http_server_config:
  headers: {{X-Frame-Options: deny, X-XSS-Protection: 0, Content-Security-Policy: ''}}
basic_auth_users:
  1000: {hash}
"
    );
    let from_windows = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    let utf_16 = from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for yaml in [yaml.into_bytes(), from_windows.into_bytes(), utf_16] {
        let config = load(yaml).unwrap();
        assert_eq!(config.protections(), ["TLS", "client certificates", "allowed client names", "passwords"]);
        assert_eq!(
            format!("{:?}", config.headers),
            r#"{"x-frame-options": "deny", "x-xss-protection": "0"}"#
        );
        assert!(config.users.contains_key("1000"));
    }
}

#[test]
fn certificate_and_key_may_be_inline() {
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let (cert, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
    let config = load(format!("tls_server_config: {{cert: {cert:?}, key: {key:?}}}")).unwrap();
    assert_eq!(config.protections(), ["TLS"]);
}

#[test]
fn bad_tls_setting_is_refused_with_its_line() {
    for (setting, cause) in [
        ("cert_flie: x", "cert_flie"),
        ("cert_file: again", "cert_file"),
        ("min_version: TLS11", "use one of TLS12, TLS13"),
        ("min_version: TLS13\n  max_version: TLS12", "above max_version"),
        ("cipher_suites: [TLS_RSA_WITH_AES_128_CBC_SHA]", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"),
        ("curve_preferences: [CurveP521]", "not supported"),
        ("client_auth_type: RequireAnyClientCert", "use one of RequireAndVerifyClientCert"),
        ("client_ca_file: server.crt", "would not be enforced"),
        ("client_allowed_sans: [a]", "would not be enforced"),
        ("client_ca_file: absent.crt", "absent.crt: No such file"),
        ("client_ca_file: /dev/zero", "longer than the limit"),
        ("client_ca_file: other.key\n  client_auth_type: VerifyClientCertIfGiven", "no readable certificate"),
    ] {
        assert_refused(&format!("{TLS}  {setting}\n"), 4, cause);
    }
    let mutual =
        format!("{TLS}  client_ca_file: server.crt\n  client_auth_type: RequireAndVerifyClientCert\n");
    assert_refused(&format!("{mutual}  client_allowed_sans: []"), 6, "admits nobody");
    assert_refused(&format!("{mutual}  client_allowed_sans: [a@example.org]"), 6, "e-mail");
}

#[test]
fn incomplete_or_mismatched_identity_is_refused() {
    assert_refused("tls_server_config:\n  min_version: TLS13\n", 2, "add cert_file");
    assert_refused(&format!("{TLS}  client_auth_type: RequireAndVerifyClientCert"), 2, "add client_ca_file");
    assert_refused(&format!("{TLS}  key: s3cret"), 3, "both key and key_file");
    assert_refused(&TLS.replace("server.key", "other.key"), 3, "not the key of the certificate");
    assert_refused(&TLS.replace("server.key", "server.crt"), 3, "no readable private key");
    assert_refused(&TLS.replace("server.key", "'-----BEGIN s3cret'"), 3, "takes a path");
}

#[test]
fn other_mistakes_are_refused_with_their_line_and_without_secrets() {
    let costly = bcrypt::hash("right", 4).unwrap().replace("$04$", "$31$");
    for (yaml, line, cause) in [
        ("basic_auth_users:\n  prom: s3cret\n", 2, "not a bcrypt hash"),
        (&format!("basic_auth_users:\n  prom: {costly}\n"), 2, "cost from 4 to 18"),
        ("basic_auth_users:\n  prom:s3cret\n", 2, "`name: value`"),
        ("basic_auth_users:\u{a0}\n  prom: s3cret\n", 1, "plain space"),
        ("basic_auth_users:\n  prom: s3cret\n  prom: s3cret\n", 3, "duplicate"),
        ("{}\n---\nbasic_auth_users:\n  prom: s3cret\n", 3, "single YAML document"),
        (&format!("rate_limit: {}", "[".repeat(100_000)), 1, "recursion limit"),
        ("basic_auth_users:\n  'a:b': s3cret\n", 2, "colon"),
        ("basic_auth_user:\n  prom: s3cret\n", 1, "basic_auth_users"),
        ("basic_auth_users:\n\tprom: s3cret\n", 2, "tab"),
        ("rate_limit: {interval: 1s, burst: 5}\n", 1, "not supported"),
        ("http_server_config:\n  http2: true\n", 2, "not supported"),
        ("http_server_config:\n  headers:\n    Server: x\n", 3, "cannot be set"),
        ("http_server_config:\n  headers:\n    X-Frame-Options: allow\n", 3, "deny or sameorigin"),
        ("http_server_config:\n  headers:\n    X-XSS-Protection: \"a\\nb\"\n", 3, "one line"),
    ] {
        assert_refused(yaml, line, cause);
    }
    assert!(load(b"basic_auth_users: {j\xf6rg: x}").err().unwrap().to_string().contains("not UTF-8"));
}
