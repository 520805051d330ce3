//! Stands in for an LSF cluster.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Printed, Server, exporter, in_repository, read, run};

pub const H100: &str = "NVIDIAH10080GBHBM3";
pub const A100: &str = "NVIDIAA100_PCIE_40GB";

pub fn fixture(name: &str) -> PathBuf {
    in_repository("tests/fixtures/lsf").join(name)
}

/// `jobs --all` on a file with these contents.
pub fn jobs(log: impl AsRef<[u8]>) -> Printed {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("lsb.acct"), log).unwrap();
    run(exporter().current_dir(&folder).args(["jobs", "--all", "--format", "json", "lsb.acct"]))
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
        for program in ["bhosts", "bjobs", "bmgroup", "bparams", "brsvs", "lshosts", "lsid"] {
            symlink(fixture("stand-in"), site.path(program)).unwrap();
        }
        for program in ["blimits", "bqueues", "bresources"] {
            symlink(in_repository("tests/lsf/policy-stand-in"), site.path(program)).unwrap();
        }
        site.answer("bqueues-long", "QUEUE: gpu\nUSERS: all\n\nQUEUE: short\nUSERS: all\n");
        ["blimits", "bresources"].into_iter().for_each(|query| site.answer(query, ""));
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

    pub fn serve(&self, args: &[&str]) -> Server {
        let mut command = self.exporter();
        command.args(["--interval=50ms", "--accounting.hold=0s", "--state-dir"]).arg(self.path("state"));
        Server::start(command.args(args))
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
