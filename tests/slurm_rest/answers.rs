//! What only slurmrestd says, and HTTP. tests/contract has the other faults.

use std::net::TcpListener;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::json;

use crate::restd::{ALL_UP, Restd, figures, sources_up};
use crate::support::{Server, run};

#[test]
fn error_inside_a_good_status_is_an_error_even_after_the_records() {
    for (reply, up) in [
        ("jobs", "accounting nodes reservations"),
        ("reservations", "accounting jobs nodes"),
        ("runs", "jobs nodes reservations"),
        ("partitions", "jobs reservations"),
    ] {
        let restd = Restd::start("24.11");
        let body = String::from_utf8(restd.body(reply)).unwrap();
        let (records, _) = body.rsplit_once(r#""errors""#).unwrap();
        restd.set(reply, "200 OK", format!(r#"{records}"errors": [{{"error": "Zero Bytes"}}]}}"#));
        assert_eq!(sources_up(&restd.metrics().saying("status 200 and the error").saying("Zero Bytes")), up);
    }
}

#[test]
fn oldest_apis_nothing_found_is_empty_only_for_the_list_that_was_asked_for() {
    let restd = Restd::start("22.05");
    for (source, is_up) in [("slurmdb_jobs_get", true), ("slurmdb_associations_get", false)] {
        let error = json!({"error_number": 9003, "error": "Nothing found with query", "source": source});
        restd.set("runs", "200 OK", json!({"errors": [error], "jobs": []}).to_string());
        assert_eq!(restd.metrics().is_up("accounting"), is_up);
    }
}

#[test]
fn outage_of_slurmdbd_is_forgiven_only_in_partitions_that_came_with_it() {
    let restd = Restd::start("24.11");
    let fail = |reply: &str| {
        restd.edit(reply, |json| {
            json["errors"] = json!([{"error": "Connection refused", "source": "slurmdb_tres_get"}])
        });
        restd.set(reply, "500 INTERNAL ERROR", restd.body(reply)).metrics()
    };
    assert_eq!(sources_up(&fail("partitions")), ALL_UP);
    assert_eq!(sources_up(&fail("runs")), "jobs nodes reservations");
    restd.edit("partitions", |json| json["partitions"] = json!([]));
    assert!(!fail("partitions").is_up("nodes"));
}

#[test]
fn reply_that_is_no_queue_is_never_an_empty_one() {
    let restd = Restd::start("24.11");
    for (status, body, cause) in [
        ("200 OK", &b""[..], "cut off"),
        ("200 OK", br#"{"errors": []}"#, "it has no `jobs`"),
        ("200 OK", br#"{"jobs": [{"job_id": 7}]}"#, "job 7: missing field"),
        ("511 NETWORK AUTHENTICATION REQUIRED", br#"{"jobs": [], "errors": []}"#, "check the token"),
        ("502 Bad Gateway", b"<html></html>", "status 502"),
        ("404 NOT FOUND", b"", "has no /slurm/v0.0.42/jobs"),
    ] {
        let metrics = restd.set("jobs", status, body).metrics().ok().saying(cause);
        assert_eq!((metrics.is_up("jobs"), metrics.sum("pending_jobs", &[])), (false, None), "{cause}");
    }
}

#[test]
fn name_that_is_not_utf_8_changes_nothing() {
    let restd = Restd::start("24.11");
    let clean = restd.metrics();
    let mut body = restd.body("jobs");
    let at = body.windows(6).position(|bytes| bytes == b"p-held").unwrap();
    body[at] = 0xe9;
    assert_eq!(figures(&restd.set("jobs", "200 OK", body).metrics()), figures(&clean));
}

#[test]
fn redirect_is_refused_and_the_token_stays() {
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    let restd = Restd::start("24.11");
    let status = format!("307 Temporary Redirect\r\nLocation: http://{}/", elsewhere.local_addr().unwrap());
    restd.set("nodes", &status, "").metrics().failed().saying("redirects are not followed");
    elsewhere.set_nonblocking(true).unwrap();
    assert_eq!(elsewhere.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
#[expect(deprecated, reason = "it takes ring, as the exporter does")]
fn https_needs_the_sites_authority() {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "site");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    let tls = rustls::ServerConfig::builder().with_no_client_auth();
    let tls = tls.with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
    let restd = Restd::serve("24.11", Some(Arc::new(tls.unwrap())));

    restd.metrics().failed().saying("set the CA file");
    assert_eq!(restd.paths(), [""; 0]);
    let ca_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&ca_file, authority.pem()).unwrap();
    assert_eq!(
        sources_up(&run(restd.metrics_command().arg("--slurm.rest-ca-file").arg(ca_file.path()))),
        ALL_UP
    );
}

#[test]
fn upgraded_server_is_found_again_without_a_restart() {
    let restd = Restd::start("24.11");
    let state = tempfile::TempDir::new().unwrap();
    let server = Server::start(restd.exporter().args(["--interval=1s", "--state-dir"]).arg(state.path()));
    server.scrape_until("the nodes", |metrics| metrics.is_up("nodes"));
    restd.state().versions = vec![43];
    server.scrape_until("the nodes of the new version", |metrics| {
        restd.paths().contains(&"/slurm/v0.0.43/partitions?flags=ALL".to_owned()) && metrics.is_up("nodes")
    });
}
