//! A running exporter on a free port of the loopback interface.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Child;
use std::time::{Duration, Instant};

use crate::support::{Site, read, sum};

/// Dropping it kills it, with no chance to save anything.
pub struct Server {
    child: Child,
    log: PathBuf,
}

impl Server {
    pub fn start(site: &Site, args: &[&str]) -> Self {
        let log = site.path("exporter.log");
        let mut command = site.exporter();
        command.args(["--web.listen-address=127.0.0.1:0", "--interval=50ms", "--accounting.hold=0s"]);
        command.arg("--state-dir").arg(site.path("state")).args(args);
        Self { child: command.stderr(File::create(&log).unwrap()).spawn().unwrap(), log }
    }

    pub fn log(&self) -> String {
        read(&self.log)
    }

    fn scrape(&self) -> Option<String> {
        let log = self.log();
        let port = log.split_once("address=127.0.0.1:")?.1.split_once('\n')?.0;
        let mut stream = TcpStream::connect(("127.0.0.1", port.trim().parse().unwrap())).ok()?;
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").ok()?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).ok()?;
        Some(reply)
    }

    /// The first scrape that satisfies `condition`.
    #[track_caller]
    pub fn wait(&self, condition: impl Fn(&str) -> bool) -> String {
        let started = Instant::now();
        loop {
            let scrape = self.scrape().unwrap_or_default();
            if condition(&scrape) {
                return scrape;
            }
            assert!(started.elapsed() < Duration::from_secs(90), "{scrape}\n{}", self.log());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    #[track_caller]
    pub fn wait_for_source(&self, source: &str, up: bool) -> String {
        self.wait(|scrape| sum(scrape, "source_up", &[("source", source)]) == Some(up.into()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
