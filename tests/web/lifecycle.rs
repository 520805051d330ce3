use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;

use crate::exporter::{Exporter, refusal, wait_until};
use crate::{http, support};

#[test]
fn every_listen_address_serves() {
    let exporter = Exporter::demo(&["--web.listen-address=127.0.0.2:0"]);
    for host in ["127.0.0.2:", "127.0.0.1:"] {
        let line: serde_json::Value = serde_json::from_str(&exporter.wait_for_log(host)).unwrap();
        let mut stream = TcpStream::connect(line["address"].as_str().unwrap()).unwrap();
        http::get(&mut stream, "/metrics", &[]).unwrap().assert_metrics();
    }
}

#[test]
fn bad_settings_stop_the_start_with_a_remedy() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = format!("--web.listen-address={}", taken.local_addr().unwrap());
    for (flag, remedy) in [
        (taken.as_str(), "stop what uses that port"),
        ("--web.listen-address=10077", "as in :10077"),
        ("--web.listen-address=:99999", "as in :10077"),
        ("--web.telemetry-path=metrics", "such as /metrics"),
        ("--web.telemetry-path=/metrics?x", "such as /metrics"),
        ("--web.telemetry-path=/-/ready", "such as /metrics"),
        ("--web.config.file=/nonexistent/web.yml", "check the path"),
    ] {
        refusal(&[flag]).saying(remedy);
    }
}

#[test]
fn before_the_first_poll_it_is_healthy_but_serves_no_empty_metrics() {
    let bin = tempfile::tempdir().unwrap();
    let scontrol = bin.path().join("scontrol");
    std::fs::write(&scontrol, "#!/bin/sh\nexec /bin/sleep 100\n").unwrap();
    std::fs::set_permissions(&scontrol, PermissionsExt::from_mode(0o755)).unwrap();
    let bin = bin.path().to_str().unwrap();
    let args =
        ["--scheduler=slurm", "--timeout=90s", "--interval=100s", "--bin-dir", bin, "--state-dir", bin];
    let mut exporter = Exporter::start(support::exporter().args(args));

    assert_eq!(exporter.get("/-/healthy", &[]).status, 200);
    assert_eq!(exporter.get("/-/ready", &[]).status, 503);
    let scrape = exporter.get("/metrics", &[]);
    // The other sources fail at once, and the poller may publish that without the nodes.
    assert!(scrape.status == 503 || scrape.text().contains("hpc_gpu_source_up{"), "{}", scrape.text());
    exporter.terminate();
    assert!(exporter.wait().success());
}

#[test]
fn stop_finishes_the_request_under_way_and_waits_for_no_idle_client() {
    let mut exporter = Exporter::demo(&[]);
    let mut idle = exporter.connect();
    http::get(&mut idle, "/metrics", &[]).unwrap();
    let (mut late, mut stuck) = (exporter.connect(), exporter.connect());
    for stream in [&mut late, &mut stuck] {
        stream.write_all(b"GET /metrics HTTP/1.1\r\n").unwrap();
    }
    // Connections are accepted in order, so the others are in once this one is answered.
    exporter.get("/metrics", &[]).assert_metrics();

    exporter.terminate();
    assert!(http::is_hung_up(&mut idle));
    wait_until("the port to close", || TcpStream::connect(&exporter.server.address).is_err());
    late.write_all(b"\r\n").unwrap();
    http::read(&mut std::io::BufReader::new(late)).unwrap().assert_metrics();
    assert!(exporter.wait().success());
}
