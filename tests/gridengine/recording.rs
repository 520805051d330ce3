//! A capture in a temporary folder, which a test may change.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Printed, exporter, in_repository, read, run};

pub struct Recording {
    folder: TempDir,
    manifest: Value,
    pub truth: Value,
}

pub fn json_file(path: impl AsRef<Path>) -> Value {
    serde_json::from_str(&read(path)).unwrap()
}

impl Recording {
    /// One of the lab's, from tests/fixtures/gridengine.
    pub fn of(scenario: &str) -> Self {
        let source = in_repository("tests/fixtures/gridengine").join(scenario);
        let folder = TempDir::new().unwrap();
        for file in source.read_dir().unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        Self {
            folder,
            manifest: json_file(source.join("capture.json")),
            truth: json_file(source.join("truth.json")),
        }
    }

    /// From a folder of ../shared, which names its files after the commands.
    pub fn shared(scenario: &str) -> Self {
        let source = in_repository("../shared/captures/gridengine").join(scenario);
        let manifest = json!({"format": 1, "scheduler": "gridengine", "clock": "2026-12-25T16:55:00Z",
            "time_zone": "UTC", "separator": "|", "answers": {}});
        let mut recording =
            Self { folder: TempDir::new().unwrap(), manifest, truth: json_file(source.join("truth.json")) };
        for (query, file) in [
            // The history has no hosts of its own, and they are those of the idle cluster.
            ("qhost", "../idle/qhost-F-q.xml"),
            ("qhost", "qhost-F-q.xml"),
            ("qstat", "../idle/qstat-f-r.xml"),
            ("qstat", "qstat-f-F-r-ext.xml"),
            ("qstat-masters", "qstat-r-ext.xml"),
            ("qstat-details", "qstat-j-all.xml"),
            ("qrstat", "qrstat.xml"),
            ("qrstat-details", "qrstat-ar.xml"),
            ("qconf-complexes", "qconf-sc.txt"),
            ("qconf-hosts", "qconf-se-all.txt"),
            ("qconf-pe-names", "../idle/qconf-spl.txt"),
            ("qconf-pes", "qconf-sp-all.txt"),
            ("accounting-log", "accounting"),
            ("accounting-log", "accounting-afterwards"),
        ] {
            if source.join(file).exists() {
                recording = recording.with(query, &read(source.join(file)));
            }
        }
        recording
    }

    pub fn answer(&self, query: &str) -> String {
        read(self.folder.path().join(format!("{query}.txt")))
    }

    pub fn with(mut self, query: &str, answer: &str) -> Self {
        fs::write(self.folder.path().join(format!("{query}.txt")), answer).unwrap();
        self.manifest["answers"][query] = json!({"status": 0, "stderr": ""});
        self
    }

    #[track_caller]
    pub fn replacing(self, query: &str, old: &str, new: &str) -> Self {
        let answer = self.answer(query);
        assert!(answer.contains(old), "{old:?} is not in {query}");
        self.with(query, &answer.replace(old, new))
    }

    pub fn failing(self, query: &str, stderr: &str) -> Self {
        let mut recording = self.with(query, "");
        recording.manifest["answers"][query] = json!({"status": 1, "stderr": stderr});
        recording
    }

    pub fn without_qconf(self) -> Self {
        self.failing("qconf-complexes", "denied: host \"login\" is not an admin host")
    }

    /// Its only waiting job has these elements, beside a number and an owner.
    pub fn with_pending(self, elements: &str) -> Self {
        let answer = self.answer("qstat");
        let has_details = self.manifest["answers"].get("qstat-details").is_some();
        let recording = if has_details { self } else { self.with("qstat-details", "<unknown_jobs/>") };
        let (running, _) = answer.split_once("</queue_info>").unwrap();
        let job =
            format!("<JB_job_number>900</JB_job_number><JB_owner>eve</JB_owner><state>qw</state>{elements}");
        recording.with(
            "qstat",
            &format!("{running}</queue_info><job_info><job_list>{job}</job_list></job_info></job_info>"),
        )
    }

    pub fn command(&self) -> Command {
        fs::write(self.folder.path().join("capture.json"), self.manifest.to_string()).unwrap();
        let mut command = exporter();
        command.arg("--replay").arg(self.folder.path());
        command
    }

    pub fn run(&self, args: &str) -> Printed {
        run(self.command().args(args.split(' ')))
    }

    pub fn metrics(&self) -> Printed {
        self.run("metrics").ok()
    }

    pub fn finished(&self) -> Vec<Value> {
        self.run("jobs --all --format=json --since=2020-01-01").ok().rows()
    }
}
