//! Runs the binary, and stands in for an LSF cluster.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const H100: &str = "NVIDIAH10080GBHBM3";
pub const A100: &str = "NVIDIAA100_PCIE_40GB";

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/lsf").join(name)
}

pub fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::best());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

pub fn exporter() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hpc-gpu-exporter"));
    command.env_clear().env("PATH", "/usr/bin:/bin").env("TZ", "UTC");
    command
}

pub struct Printed {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Printed {
    run_on(std::mem::replace(command, Command::new("")), b"")
}

/// A run that hangs or crashes fails the test.
pub fn run_on(command: Command, input: &[u8]) -> Printed {
    let mut command = assert_cmd::Command::from_std(command);
    let output = command.write_stdin(input).timeout(std::time::Duration::from_secs(120)).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{}: {stderr}", output.status);
    Printed { succeeded: output.status.success(), stdout: String::from_utf8(output.stdout).unwrap(), stderr }
}

/// `jobs --all` on a file with these contents.
pub fn jobs(log: impl AsRef<[u8]>) -> Printed {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("lsb.acct"), log).unwrap();
    run(exporter().current_dir(&folder).args(["jobs", "--all", "--format", "json", "lsb.acct"]))
}

impl Printed {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.succeeded, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn failed(self) -> Self {
        assert!(!self.succeeded, "it succeeded: {}", self.stderr);
        self
    }

    #[track_caller]
    pub fn saying(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "{words:?} is not in {:?}", self.stderr);
        self
    }

    pub fn rows(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn column(&self, field: &str) -> Value {
        self.rows().iter().map(|row| row[field].clone()).collect()
    }

    pub fn sum(&self, family: &str, labels: &[(&str, &str)]) -> Option<u64> {
        sum(&self.stdout, family, labels)
    }

    pub fn is_up(&self, source: &str) -> bool {
        self.sum("source_up", &[("source", source)]).unwrap() == 1
    }

    pub fn rejected(&self, source: &str) -> u64 {
        self.sum("source_rejected_records_total", &[("source", source)]).unwrap()
    }

    /// The states that have anything in them, as in `allocated=3 free=1`.
    pub fn states(&self, family: &str, labels: &[(&str, &str)]) -> String {
        let states = ["allocated", "unavailable", "reserved", "powered_down", "stranded", "planned", "free"];
        let state = |state| {
            let count = self.sum(family, &[labels, &[("state", state)]].concat())?;
            (count > 0).then(|| format!("{state}={count}"))
        };
        states.into_iter().filter_map(state).collect::<Vec<_>>().join(" ")
    }

    pub fn node(&self, name: &str) -> String {
        self.states("node_devices", &[("node", name)])
    }
}

/// Of the series of `hpc_gpu_FAMILY` that have these labels; `None` if there are none.
pub fn sum(exposition: &str, family: &str, labels: &[(&str, &str)]) -> Option<u64> {
    let name = format!("hpc_gpu_{family}{{");
    let has = |line: &str, (key, value): &(&str, &str)| {
        ['{', ','].iter().any(|before| line.contains(&format!("{before}{key}=\"{value}\"")))
    };
    let series =
        exposition.lines().filter(|line| line.starts_with(&name) && labels.iter().all(|l| has(line, l)));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64).reduce(|a, b| a + b)
}

/// The cluster of the recorded capture, with commands that answer from files, and an empty `lsb.acct`.
pub struct Site {
    pub folder: TempDir,
}

impl Site {
    pub fn new() -> Self {
        let site = Self { folder: tempfile::tempdir().unwrap() };
        for file in fixture("cluster").read_dir().unwrap().map(Result::unwrap) {
            fs::copy(file.path(), site.folder.path().join(file.file_name())).unwrap();
        }
        for program in ["bhosts", "bjobs", "bmgroup", "bparams", "bqueues", "brsvs", "lshosts", "lsid"] {
            symlink(fixture("stand-in"), site.path(program)).unwrap();
        }
        fs::create_dir_all(site.log().parent().unwrap()).unwrap();
        fs::write(site.log(), "").unwrap();
        site.configure("");
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> PathBuf {
        self.path("work/alpha/logdir/lsb.acct")
    }

    pub fn configure(&self, settings: &str) {
        let top = self.folder.path().display();
        fs::write(
            self.path("lsf.conf"),
            format!("LSF_TOP={top}\nLSB_SHAREDIR=\"$LSF_TOP/work\"\n{settings}\n"),
        )
        .unwrap();
    }

    pub fn answer(&self, query: &str, text: &str) {
        fs::write(self.path(&format!("{query}.txt")), text).unwrap();
    }

    pub fn edit(&self, query: &str, old: &str, new: &str) {
        let text = read(self.path(&format!("{query}.txt")));
        assert!(text.contains(old), "{query} has no {old:?}");
        self.answer(query, &text.replacen(old, new, 1));
    }

    /// Has a shell script answer in place of the file.
    pub fn script(&self, query: &str, script: &str) {
        fs::write(self.path("script"), script).unwrap();
        fs::rename(self.path("script"), self.path(&format!("{query}.sh"))).unwrap();
    }

    pub fn records(&self, query: &str, records: &[Value]) {
        self.answer(query, &format!("{:#}\n", json!({ "COMMAND": query, "RECORDS": records })));
    }

    /// Makes `gpu01` the only host, with `cards` as its rows of `NJOBS RUN SUSP RSV`.
    pub fn one_host(&self, status: Value, cards: &[&str]) {
        let rows = cards.iter().enumerate().map(|(index, jobs)| format!(" {index} {H100} 564M 0M {jobs}\n"));
        let header = "HOST_NAME GPU_ID MODEL MUSED MRSV NJOBS RUN SUSP RSV";
        self.answer("bhosts-gpu", &format!("{header}\ngpu01{}", rows.collect::<String>()));
        self.records("bhosts-status", &[with(json!({ "HOST_NAME": "gpu01" }), status)]);
    }

    pub fn exporter(&self) -> Command {
        let mut command = exporter();
        command.env("LSF_ENVDIR", self.folder.path()).arg("--bin-dir").arg(self.folder.path());
        command
    }

    pub fn run(&self, args: &[&str]) -> Printed {
        run(self.exporter().args(args))
    }

    pub fn metrics(&self) -> Printed {
        self.run(&["metrics"]).ok()
    }
}

pub fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

/// A record of `bjobs` for a job that lacks only GPUs.
pub fn waiting(requirement: &str, fields: Value) -> Value {
    let record = json!({
        "JOBID": "7", "STAT": "PEND", "USER": "ann", "QUEUE": "gpu", "PROJ_NAME": "optics", "NREQ_SLOT": "1",
        "COMBINED_RESREQ": requirement, "PEND_REASON": "Not enough job slot(s): 3 hosts;",
    });
    with(record, fields)
}

pub fn running(allocation: &str) -> Value {
    let host = allocation.split(':').next();
    waiting("", json!({ "STAT": "RUN", "EXEC_HOST": host, "GPU_ALLOC": allocation, "PEND_REASON": "" }))
}
