//! A stand-in for slurmrestd, which begins with the replies that the lab's gave.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Exposition, Printed, copy_capture, exporter, run};

pub const RELEASES: [&str; 3] = ["22.05", "24.11", "26.05"];
pub const SIGNATURE: &str = "s3cret-signature_s3cret";
pub const EVERYTHING: [&str; 3] = ["--collector.users", "--collector.jobs", "--accounting.hold=0s"];

pub fn token_with(claims: Value) -> String {
    format!("eyJhbGciOiJIUzI1NiJ9.{}.{SIGNATURE}", URL_SAFE_NO_PAD.encode(claims.to_string()))
}

pub fn token(user: &str) -> String {
    token_with(json!({"sun": user, "exp": 4_000_000_000_u64}))
}

pub fn gunzip(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(fs::File::open(path).unwrap()).read_to_end(&mut bytes).unwrap();
    bytes
}

/// The capture of one `transport`, `commands` or `rest`. The two are of the same quiet moment.
pub fn unpack(release: &str, transport: &str) -> TempDir {
    copy_capture(format!("tests/fixtures/slurm-rest/{release}/{transport}"))
}

pub fn replay(folder: &Path, arguments: &[&str]) -> Printed {
    run(exporter().args(arguments).args(EVERYTHING).arg("--replay").arg(folder)).ok()
}

/// The lines that do not depend on when they were made.
pub fn figures(metrics: &Exposition) -> Vec<&str> {
    let varies =
        |line: &&str| ["_duration_", "_last_success_", "_recording_"].iter().any(|part| line.contains(part));
    metrics.text.lines().filter(|line| line.starts_with("hpc_gpu_") && !varies(line)).collect()
}

pub fn sources_up(metrics: &Exposition) -> String {
    Vec::from_iter(metrics.by("source", "source_up", &[]).into_keys()).join(" ")
}

pub const ALL_UP: &str = "accounting jobs nodes reservations";

#[derive(Default)]
pub struct State {
    pub versions: Vec<u8>,
    /// The status, with any headers after it, and the body. The names are those of a capture, without `rest-`.
    pub replies: BTreeMap<String, (String, Vec<u8>)>,
    pub delays: BTreeMap<String, Duration>,
    /// Their heads.
    pub requests: Vec<String>,
}

pub struct Restd {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Restd {
    pub fn start(release: &str) -> Self {
        Self::serve(release, None)
    }

    pub fn serve(release: &str, tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let versions = match release {
            "22.05" => vec![36, 37, 38],
            "24.11" => vec![40, 41, 42],
            _ => vec![42, 43, 44, 45],
        };
        let mut state = State { versions, ..State::default() };
        for file in unpack(release, "rest").path().read_dir().unwrap().map(|file| file.unwrap().path()) {
            if let Some(name) = file.file_stem().unwrap().to_str().unwrap().strip_prefix("rest-") {
                state.replies.insert(name.to_owned(), ("200 OK".to_owned(), fs::read(&file).unwrap()));
            }
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url =
            format!("http{}://{}", if tls.is_some() { "s" } else { "" }, listener.local_addr().unwrap());
        let restd = Self { url, state: Arc::new(Mutex::new(state)) };
        let state = Arc::clone(&restd.state);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (tls, state) = (tls.clone(), Arc::clone(&state));
                std::thread::spawn(move || {
                    match tls.map(|tls| rustls::ServerConnection::new(tls).unwrap()) {
                        Some(tls) => answer(rustls::StreamOwned::new(tls, stream), &state),
                        None => answer(stream, &state),
                    }
                });
            }
        });
        restd
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn set(&self, name: &str, status: &str, body: impl Into<Vec<u8>>) -> &Self {
        self.state().replies.insert(name.to_owned(), (status.to_owned(), body.into()));
        self
    }

    pub fn body(&self, name: &str) -> Vec<u8> {
        self.state().replies[name].1.clone()
    }

    pub fn edit(&self, name: &str, change: impl FnOnce(&mut Value)) -> &Self {
        let mut reply = serde_json::from_slice(&self.body(name)).unwrap();
        change(&mut reply);
        self.set(name, "200 OK", reply.to_string())
    }

    /// Changes the one record whose `name` this is.
    pub fn edit_record(&self, reply: &str, name: &str, change: impl FnOnce(&mut Value)) -> &Self {
        self.edit(reply, |json| {
            let records = json[if reply == "runs" { "jobs" } else { reply }].as_array_mut().unwrap();
            change(records.iter_mut().find(|record| record["name"] == name).unwrap());
        })
    }

    /// The paths that were asked for, with their queries.
    pub fn paths(&self) -> Vec<String> {
        self.state().requests.iter().map(|head| head.split(' ').nth(1).unwrap().to_owned()).collect()
    }

    /// The lab's `monitor` is an operator.
    pub fn exporter(&self) -> Command {
        let mut command = exporter();
        command.env("SLURM_JWT", token("monitor")).env("HPC_GPU_SLURM_REST_URL", &self.url);
        command
    }

    /// Counts the runs from an hour before the recording.
    pub fn metrics_command(&self) -> Command {
        let diag: Value = serde_json::from_slice(&self.body("diag")).unwrap_or_default();
        let time = &diag["statistics"]["req_time"];
        let clock = time.as_i64().or(time["number"].as_i64()).unwrap_or(3600);
        let since = jiff::Timestamp::from_second(clock - 3600).unwrap();
        let mut command = self.exporter();
        command.arg("metrics").args(EVERYTHING).arg(format!("--accounting.since={since}"));
        command
    }

    pub fn metrics(&self) -> Printed {
        run(&mut self.metrics_command())
    }
}

fn answer(mut stream: impl Read + Write, state: &Mutex<State>) {
    let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    let Some(target) = head.split(' ').nth(1) else { return };
    let parts: Vec<_> = target.split('?').next().unwrap().split('/').collect();
    let (version, name) = match parts[1..] {
        ["slurm", version, "jobs", "state"] => (version, "tasks"),
        ["slurm", version, "conf"] => (version, "config"),
        ["slurmdb", version, "jobs"] => (version, "runs"),
        [_, version, name, ..] => (version, name),
        _ => ("", ""),
    };
    let mut state = state.lock().unwrap();
    let has_version = state.versions.iter().any(|known| version == format!("v0.0.{known}"));
    let missing = ("404 NOT FOUND".to_owned(), b"Unable find requested URL.".to_vec());
    let (status, body) = state.replies.get(name).filter(|_| has_version).cloned().unwrap_or(missing);
    let delay = state.delays.get(name).copied().filter(|_| has_version).unwrap_or_default();
    state.requests.push(head);
    drop(state);
    std::thread::sleep(delay);
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    _ = stream.write_all(&[head.into_bytes(), body].concat()).and_then(|()| stream.flush());
}
