//! The binary serving on a free port of loopback. Dropping it is a SIGKILL.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{Exposition, read, wait_for};

pub struct Server {
    pub child: Child,
    pub address: String,
    log: NamedTempFile,
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        command
            .args(["--web.listen-address", "127.0.0.1:0", "--log.format", "json"])
            .stderr(log.reopen().unwrap());
        let mut server = Self { child: command.spawn().unwrap(), address: String::new(), log };
        server.address = wait_for("the exporter to listen", || {
            let exited = server.child.try_wait().unwrap().is_some();
            let log = server.log();
            let mut lines =
                log.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
            let address = lines.find_map(|line| Some(line["address"].as_str()?.to_owned()));
            assert!(address.is_some() || !exited, "the exporter exited: {log}");
            address
        });
        server
    }

    /// For a process whose log goes elsewhere. The caller sets the address.
    pub fn adopt(child: Child) -> Self {
        Self { child, address: String::new(), log: NamedTempFile::new().unwrap() }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn log(&self) -> String {
        read(self.log.path())
    }

    /// The body, if the status is 200.
    pub fn get(&self, path: &str) -> Option<String> {
        let mut stream =
            TcpStream::connect(&self.address).unwrap_or_else(|error| panic!("{error}: {}", self.log()));
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1) == Some("200")).then(|| body.to_owned())
    }

    pub fn scrape(&self) -> Exposition {
        self.scrape_until("the first poll", |_| true)
    }

    #[track_caller]
    pub fn scrape_until(&self, what: &str, mut holds: impl FnMut(&Exposition) -> bool) -> Exposition {
        wait_for(what, || self.get("/metrics").map(|text| Exposition { text }).filter(&mut holds))
    }

    #[track_caller]
    pub fn all_up(&self) -> Exposition {
        self.scrape_until("every source", |metrics| metrics.sum("source_up", &[]) == Some(4))
    }

    #[track_caller]
    pub fn source_is(&self, source: &str, up: bool) -> Exposition {
        self.scrape_until(&format!("{source} to change"), |metrics| metrics.is_up(source) == up)
    }

    /// Waits until every source has been read twice more, so that what was going to repeat has done so.
    pub fn poll_again(&self) {
        let durations = |metrics: &Exposition| {
            Vec::from_iter(metrics.series("source_duration_seconds", &[]).iter().map(|(_, seconds)| *seconds))
        };
        for _ in 0..2 {
            let before = durations(&self.scrape());
            self.scrape_until("a poll", |metrics| durations(metrics).iter().all(|now| !before.contains(now)));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the exporter's log:\n{}", self.log());
        }
    }
}
