use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

use crate::exporter::{Exporter, refusal, wait_until, write};
use crate::http;
use crate::support::{self, run};

fn users(password: &str) -> String {
    format!("basic_auth_users:\n  prom: {}\n", bcrypt::hash(password, 4).unwrap())
}

fn basic(pair: &str) -> String {
    format!("Authorization: Basic {}", BASE64_STANDARD.encode(pair))
}

fn start(yaml: &str) -> (Exporter, TempDir) {
    start_with(yaml, &[])
}

fn start_with(yaml: &str, args: &[&str]) -> (Exporter, TempDir) {
    let directory = tempfile::tempdir().unwrap();
    write(directory.path(), "web.yml", yaml);
    let exporter = Exporter::configured(directory.path(), args);
    wait_until("the demo to be ready", || exporter.get("/-/ready", &[&basic("prom:right")]).status == 200);
    (exporter, directory)
}

#[test]
fn every_route_needs_the_password_and_has_the_extra_headers() {
    let (exporter, _directory) =
        start(&(users("right") + "http_server_config: {headers: {X-Frame-Options: deny}}"));
    for path in ["/metrics", "/", "/api/v1/gpus", "/-/healthy", "/-/ready", "/unknown"] {
        for headers in [&[][..], &[basic("prom:wrong").as_str()], &[basic("nobody:right").as_str()]] {
            let response = exporter.get(path, headers);
            assert_eq!(
                (response.status, response.text()),
                (401, "A valid user and password are required.\n")
            );
            assert!(response.headers["www-authenticate"].starts_with("Basic "));
        }
        let response = exporter.get(path, &[&basic("prom:right")]);
        assert_eq!(response.status, if path == "/unknown" { 404 } else { 200 });
        assert_eq!(response.headers["x-frame-options"], "deny");
    }
    assert!(!exporter.wait_for_log("refused a client").contains("wrong"));
}

#[test]
fn public_page_needs_no_password_and_gets_no_private_data() {
    let (exporter, _directory) = start_with(&users("right"), &["--web.public-page"]);
    for path in ["/", "/api/v1/gpus"] {
        assert!(!exporter.get(path, &[]).has_private_data());
        assert!(exporter.get(path, &[&basic("prom:right")]).has_private_data());
        assert_eq!(exporter.get(path, &[&basic("prom:wrong")]).status, 401);
    }
    for path in ["/metrics", "/-/ready", "//metrics", "/api/v1/gpus/../../../metrics"] {
        assert_eq!(exporter.get(path, &[]).status, 401, "{path}");
    }
    assert!(exporter.get("/metrics", &[&basic("prom:right")]).has_private_data());
}

#[test]
fn neither_flag_takes_the_password_off_the_metrics() {
    let flags = ["--web.public-page", "--web.ignore-private-data", "--web.telemetry-path=/"];
    let (exporter, _directory) = start_with(&users("right"), &flags);
    assert_eq!(exporter.get("/", &[]).status, 401);
    assert!(exporter.get("/api/v1/gpus", &[]).has_private_data());
}

#[test]
fn password_that_is_turned_on_later_gets_the_whole_counters() {
    let (exporter, directory) = start_with("", &["--accounting.hold=0s", "--interval=200ms"]);
    let counted = exporter
        .server
        .scrape_until("the runs", |metrics| metrics.sum("finished_device_seconds_total", &[]) > Some(0));
    // Where no password is set, any will do, so none proves anything.
    assert!(!exporter.get("/metrics", &[&basic("prom:right")]).text().contains("account="));
    write(directory.path(), "web.yml", &users("right"));
    exporter.wait_for_log("reloaded");
    let whole =
        support::Exposition { text: exporter.get("/metrics", &[&basic("prom:right")]).text().to_owned() };
    assert_eq!(
        whole.sum("account_finished_device_seconds_total", &[]),
        counted.sum("finished_device_seconds_total", &[])
    );
    assert_eq!(whole.sum("exporter_gap_info", &[("gap", "withheld")]), None);
}

#[test]
fn free_sends_a_password_with_any_characters() {
    let hash = bcrypt::hash("a/b@c:d%é", 4).unwrap();
    let (exporter, _directory) = start(&format!("{}  ann: {hash}\n", users("right")));
    let free = |password: &str| {
        let url = format!("http://ann:{password}@{}", exporter.server.address);
        run(support::exporter().args(["free", "--nodes", "--from", &url]))
    };
    assert!(free("a%2Fb%40c:d%25%C3%A9").ok().stdout.contains("gpu-a01"));
    free("a/b").failed().saying("%2F for a /");
}

#[test]
fn wrong_passwords_do_not_starve_a_scrape() {
    // With this user, each refusal takes seconds, and all of them far longer than the test waits.
    let costly = bcrypt::hash("other", 4).unwrap().replace("$04$", "$15$");
    let (exporter, _directory) = start(&format!("{}  other: {costly}\n", users("right")));
    let guess = |number| {
        let mut stream = exporter.connect();
        stream.write_all(&http::request("GET", "/metrics", &[&basic(&format!("prom:{number}"))])).unwrap();
        stream
    };
    let _waiting: Vec<_> = (0..100).map(guess).collect();
    exporter.get("/metrics", &[&basic("prom:right")]).assert_metrics();
}

#[test]
fn new_password_applies_at_once_even_to_an_open_connection() {
    let (exporter, directory) = start(&users("right"));
    let mut open = exporter.connect();
    http::get(&mut open, "/metrics", &[&basic("prom:right")]).unwrap().assert_metrics();
    write(directory.path(), "web.yml", &users("new"));
    exporter.wait_for_log("reloaded");
    assert_eq!(http::get(&mut open, "/metrics", &[&basic("prom:right")]).unwrap().status, 401);
    exporter.get("/metrics", &[&basic("prom:new")]).assert_metrics();
}

#[test]
fn broken_emptied_or_removed_file_keeps_the_last_good_passwords() {
    let (exporter, directory) = start(&users("right"));
    for (yaml, cause) in
        [(Some("\nbasic_auth: {}"), "line 2"), (Some(""), "turns off passwords"), (None, "No such file")]
    {
        match yaml {
            Some(yaml) => write(directory.path(), "web.yml", yaml),
            None => std::fs::remove_file(directory.path().join("web.yml")).unwrap(),
        }
        let warning = exporter.wait_for_log("keeping the last good");
        assert!(warning.contains(cause), "{warning}");
        assert_eq!(exporter.get("/metrics", &[]).status, 401);
        exporter.get("/metrics", &[&basic("prom:right")]).assert_metrics();
    }
}

#[test]
fn bad_file_stops_the_start_with_its_name_line_and_cause() {
    let directory = tempfile::tempdir().unwrap();
    write(directory.path(), "web.yml", "basic_auth_users:\n  prom: s3cret\n");
    let message = refusal(&["--web.config.file", directory.path().join("web.yml").to_str().unwrap()]).stderr;
    assert!(message.contains("web.yml: line 2: the password of \"prom\" is not a bcrypt hash"), "{message}");
    assert!(!message.contains("s3cret"), "{message}");
}
