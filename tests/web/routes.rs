use std::io::{self, BufReader, Write};
use std::net::Shutdown;

use crate::exporter::Exporter;
use crate::http;

const OPEN_METRICS: &str =
    "Accept: application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5";

#[test]
fn format_follows_accept() {
    let exporter = Exporter::demo(&[]);
    let (classic, open) =
        (exporter.get("/metrics", &["Accept: */*"]), exporter.get("/metrics", &[OPEN_METRICS]));
    classic.assert_metrics();
    open.assert_metrics();
    assert!(classic.headers["content-type"].starts_with("text/plain; version=0.0.4"));
    assert!(open.headers["content-type"].starts_with("application/openmetrics-text; version=1.0.0"));
    assert!(open.text().ends_with("\n# EOF\n") && !classic.text().contains("# EOF"));
    assert_eq!(open.headers["vary"], "Accept, Accept-Encoding");
}

#[test]
fn gzip_holds_the_same_samples() {
    let exporter = Exporter::demo(&[]);
    let gauges = |text: &str| -> Vec<String> {
        text.lines().filter(|line| line.starts_with("hpc_gpu_node_devices{")).map(str::to_owned).collect()
    };
    for accept in ["Accept: */*", OPEN_METRICS] {
        let plain = exporter.get("/metrics", &[accept]);
        let packed = exporter.get("/metrics", &[accept, "Accept-Encoding: gzip"]);
        assert_eq!(packed.headers["content-encoding"], "gzip");
        assert!(!plain.headers.contains_key("content-encoding") && !gauges(plain.text()).is_empty());
        let unpacked = io::read_to_string(flate2::read::GzDecoder::new(packed.body.as_slice())).unwrap();
        assert_eq!(gauges(&unpacked), gauges(plain.text()));
    }
}

#[test]
fn head_gives_the_length_and_no_body() {
    let exporter = Exporter::demo(&[]);
    let mut stream = exporter.connect();
    stream.write_all(&http::request("HEAD", "/metrics", &["Connection: close"])).unwrap();
    let mut stream = BufReader::new(stream);
    let head = http::read_head(&mut stream).unwrap();
    assert_eq!(head.status, 200);
    assert!(head.headers["content-length"].parse::<usize>().unwrap() > 1000);
    assert_eq!(io::read_to_string(stream).unwrap(), "");
}

#[test]
fn one_connection_serves_every_route() {
    let exporter = Exporter::demo(&[]);
    let mut stream = exporter.connect();
    for (path, status, content_type) in [
        ("/", 200, "text/html"),
        ("/api/v1/gpus", 200, "application/json"),
        ("/-/healthy", 200, "text/plain"),
        ("/-/ready", 200, "text/plain"),
        ("/metrics?unused=1", 200, "text/plain"),
        ("/metrics/", 404, "text/plain"),
        ("/favicon.ico", 404, "text/plain"),
    ] {
        let response = http::get(&mut stream, path, &[]).unwrap();
        assert_eq!(response.status, status, "{path}");
        assert!(response.headers["content-type"].starts_with(content_type), "{path}");
    }
}

#[test]
fn other_methods_are_not_allowed() {
    let exporter = Exporter::demo(&[]);
    let mut stream = exporter.connect();
    stream.write_all(&http::request("POST", "/metrics", &["Content-Length: 99999999999"])).unwrap();
    let response = http::read(&mut BufReader::new(stream)).unwrap();
    assert_eq!((response.status, response.headers["allow"].as_str()), (405, "GET, HEAD"));
}

#[test]
fn client_that_closes_its_side_after_the_request_is_answered() {
    let exporter = Exporter::demo(&[]);
    let mut stream = exporter.connect();
    stream.write_all(b"GET /api/v1/gpus HTTP/1.0\r\n\r\n").unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(http::read(&mut BufReader::new(stream)).unwrap().status, 200);
}

#[test]
fn telemetry_path_moves_the_metrics() {
    for path in ["/gpu/metrics", "/"] {
        let exporter = Exporter::demo(&["--web.telemetry-path", path]);
        exporter.get(path, &[]).assert_metrics();
        let old = exporter.get("/metrics", &[]);
        assert_eq!(
            (old.status, old.text()),
            (404, format!("Not found. The metrics are at {path}\n").as_str())
        );
    }
}
