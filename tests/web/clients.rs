//! Whatever other clients do, an honest scrape succeeds.

use std::io::{BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::exporter::{Exporter, wait_until};
use crate::http;

const MAX_CONNECTIONS: usize = 256;

#[test]
fn scrape_succeeds_among_more_bad_clients_than_the_limit() {
    let exporter = Exporter::demo(&[]);
    let silent = Vec::new();
    let unfinished = b"GET /metrics HTTP/1.1\r\nHost: loc".to_vec();
    let idle = http::request("GET", "/-/healthy", &[]);
    for opening in [silent, unfinished, idle] {
        let mut crowd: Vec<TcpStream> = Vec::new();
        for count in 0..MAX_CONNECTIONS + 50 {
            let mut stream = exporter.connect();
            stream.write_all(&opening).unwrap();
            stream.set_nonblocking(true).unwrap();
            crowd.push(stream);
            // This also keeps the crowd from overflowing the kernel's queue, which would only slow the test.
            if count % 50 == 0 {
                exporter.get("/metrics", &[]).assert_metrics();
            }
        }
        exporter.get("/metrics", &[]).assert_metrics();
        wait_until("the crowd to be within the limit", || {
            crowd.retain_mut(|stream| !http::is_hung_up(stream));
            crowd.len() <= MAX_CONNECTIONS
        });
    }
}

#[test]
fn clients_that_never_read_hold_up_neither_a_scrape_nor_a_stop() {
    let mut exporter = Exporter::demo(&[]);
    // Enough answers to fill the kernel's buffers several times.
    let count = (32 << 20) / exporter.get("/metrics", &[]).body.len();
    let requests = http::request("GET", "/metrics", &[]).repeat(count);
    let _stalled = [(); 8].map(|()| {
        let mut stream = exporter.connect();
        stream.write_all(&requests).unwrap();
        stream.peek(&mut [0]).unwrap();
        stream
    });
    exporter.get("/metrics", &[]).assert_metrics();
    exporter.terminate();
    assert!(exporter.wait().success());
}

#[test]
fn silent_and_dripping_clients_are_cut_off() {
    let exporter = Exporter::demo(&[]);
    let (mut silent, mut dripping, mut honest) = (exporter.connect(), exporter.connect(), exporter.connect());
    http::get(&mut honest, "/metrics", &[]).unwrap().assert_metrics();
    dripping.write_all(b"GET /metrics HTTP/1.1\r\nX-Slow: ").unwrap();
    dripping.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    wait_until("the dripping client to be cut off", || {
        dripping.write_all(b"x").is_err() || http::is_hung_up(&mut dripping)
    });
    assert!(http::is_hung_up(&mut silent));
    http::get(&mut honest, "/metrics", &[]).unwrap().assert_metrics();
}

#[test]
fn huge_or_malformed_requests_are_refused() {
    let exporter = Exporter::demo(&[]);
    let cookie = |bytes| format!("Cookie: {}", "x".repeat(bytes));
    for (request, status) in [
        (http::request("GET", "/metrics", &[&cookie(30 << 10)]), 200),
        (http::request("GET", "/metrics", &[&cookie(33 << 10)]), 431),
        (http::request("GET", "/metrics", &[&cookie(64 << 20)]), 431),
        (http::request("GET", &"/x".repeat(20 << 10), &[]), 431),
        (http::request("GET", "/metrics", &["X: y"; 101]), 431),
        (b"\x00\xff\r\n\r\n".to_vec(), 400),
    ] {
        let mut stream = exporter.connect();
        // The server answers without reading to the end, which fails the write.
        let _ = stream.write_all(&request);
        assert_eq!(http::read(&mut BufReader::new(stream)).unwrap().status, status);
    }
    exporter.get("/metrics", &[]).assert_metrics();
}
