//! The server, with raw connections and its log in order.

use std::cell::Cell;
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::http::{self, Response};
use crate::support::{Printed, Server, copy_capture, exporter, replay_flag, run, set_private_data, wait_for};

pub struct Exporter {
    pub server: Server,
    log_lines_read: Cell<usize>,
}

/// What the demo says when `args` stop it from starting.
pub fn refusal(args: &[&str]) -> Printed {
    let printed = run(exporter().args(["--demo", "--web.listen-address=127.0.0.1:0"]).args(args)).failed();
    assert!(!printed.stderr.contains("listening"), "{}", printed.stderr);
    printed
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

impl Exporter {
    pub fn start(command: &mut Command) -> Self {
        Self { server: Server::start(command), log_lines_read: Cell::new(0) }
    }

    pub fn demo(args: &[&str]) -> Self {
        let exporter = Self::start(exporter().arg("--demo").args(args));
        wait_for("the demo to be ready", || exporter.server.get("/-/ready"));
        exporter
    }

    /// The demo with `PrivateData=accounts,nodes`, behind `web.yml` of `directory`. It may not be ready yet.
    pub fn configured(directory: &Path, args: &[&str]) -> Self {
        let capture = copy_capture("demo");
        set_private_data(&capture, "config.txt", "accounts,nodes");
        let mut command = exporter();
        // The capture is read whole before the server listens.
        Self::start(
            command
                .arg(replay_flag(&capture))
                .arg("--web.config.file")
                .arg(directory.join("web.yml"))
                .args(args),
        )
    }

    /// The next whole line that has `text`.
    pub fn wait_for_log(&self, text: &str) -> String {
        wait_for(text, || {
            let log = self.server.log();
            let mut unread = log.split_inclusive('\n').enumerate().skip(self.log_lines_read.get());
            let (index, line) = unread.find(|(_, line)| line.contains(text) && line.ends_with('\n'))?;
            self.log_lines_read.set(index + 1);
            Some(line.to_owned())
        })
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.server.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream
    }

    pub fn get(&self, path: &str, headers: &[&str]) -> Response {
        http::get(&mut self.connect(), path, headers).unwrap()
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.server.child), Signal::TERM).unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the exporter to exit", || self.server.child.try_wait().unwrap())
    }
}

/// Replaces a file in one step, as a deployment tool does.
pub fn write(directory: &Path, name: &str, content: &str) {
    std::fs::write(directory.join("new"), content).unwrap();
    std::fs::rename(directory.join("new"), directory.join(name)).unwrap();
}
