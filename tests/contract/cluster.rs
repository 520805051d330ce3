//! A stand-in for each scheduler, and one way to break any of them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::restd::Restd;
use crate::support::{Printed, Server, exporter, in_repository, read, run};
use crate::{gridengine_record, lsf_record, pbs_record, site, slurm_site};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scheduler {
    Slurm,
    SlurmRest,
    Lsf,
    GridEngine,
    Pbs,
}
use Scheduler::*;

/// A source, the query that lists its records, and how to spoil them: a pattern, and what replaces it.
pub struct Listing {
    pub source: &'static str,
    pub query: &'static str,
    pub damage: (&'static str, &'static str),
}

impl Scheduler {
    pub fn listings(self) -> [Listing; 3] {
        let rows = match self {
            Slurm => [
                ("nodes", (r"CPUTot=\d+", "CPUTot=x")),
                ("jobs", (r"\^(RUNNING|PENDING|SUSPENDED|COMPLETING|CONFIGURING)~", "^XX~")),
                ("reservations", (r"StartTime=\d+", "StartTime=x")),
            ],
            SlurmRest => [
                ("nodes", ("\"alloc_cpus\"", "\"x\"")),
                ("jobs", ("\"job_state\"", "\"x\"")),
                ("reservations", ("\"node_list\"", "\"x\"")),
            ],
            Lsf => [
                ("bhosts-gpu", (r"0M +\d+ +\d+", "0M 1 x")),
                ("bjobs", ("\"JOBID\"", "\"X\"")),
                ("brsvs", (r"2099/7/1/6/0-\S+", "soon")),
            ],
            GridEngine => [
                ("qhost", (r"(name='gpu(_job)?' dominance='hc'>)[^<]*", "${1}-9999999")),
                ("qstat", (r"<JB_job_number>\d+", "<JB_job_number>x")),
                ("qrstat-details", (r"<start_time>[^<]*", "<start_time>x")),
            ],
            Pbs => [
                ("pbsnodes", (r#""state":"#, r#""x":"#)),
                ("qstat", (r"job_state = \w", "job_state = ?")),
                ("pbs-rstat", (r"reserve_start = .*", "reserve_start = soon")),
            ],
        };
        let mut sources = ["nodes", "jobs", "reservations"].into_iter();
        rows.map(|(query, damage)| Listing { source: sources.next().unwrap(), query, damage })
    }

    /// Those whose last good answer is used while they fail.
    pub fn configuration(self) -> &'static [&'static str] {
        match self {
            Slurm => &["config", "database-config"],
            SlurmRest => &["config"],
            Lsf => &["lsid", "bparams", "lshosts-gpu", "bmgroup"],
            GridEngine => &["qconf-complexes"],
            Pbs => &["qstat-server"],
        }
    }

    /// Some of the users, accounts and hosts in its answers.
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Slurm | SlurmRest => &["alice", "physics", "resv1"],
            Lsf => &["gpu0", "mig01", "upgrade", "optics"],
            GridEngine => &["alice", "vision", "gpu0"],
            Pbs => &["alice", "speech", "gpu0", "pbs01", "capped", "ticket", "secret"],
        }
    }
}

/// A family that needs the source.
pub fn family_of(source: &str) -> &'static str {
    match source {
        "nodes" => "devices",
        "jobs" => "pending_devices",
        _ => "reservation_start_timestamp_seconds",
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    None,
    Fails,
    /// After printing its whole answer.
    FailsLate,
    Takes(Duration),
}

enum StandIn {
    Slurm(slurm_site::Site),
    Rest(Restd),
    Lsf(site::Site),
    Folder,
}

pub struct Cluster {
    pub scheduler: Scheduler,
    stand_in: StandIn,
    folder: TempDir,
    /// When its runs ended.
    ended: u64,
}

impl Cluster {
    pub fn new(scheduler: Scheduler) -> Self {
        let stand_in = match scheduler {
            Slurm => StandIn::Slurm(slurm_site::Site::new()),
            SlurmRest => StandIn::Rest(Restd::start("26.05")),
            Lsf => StandIn::Lsf(site::Site::new()),
            GridEngine | Pbs => StandIn::Folder,
        };
        let mut cluster = Self { scheduler, stand_in, folder: TempDir::new().unwrap(), ended: 0 };
        cluster.ended = jiff::Timestamp::now().as_second().unsigned_abs() - 600;
        if let StandIn::Folder = cluster.stand_in {
            let (name, programs) = match scheduler {
                Pbs => ("pbs", "pbsnodes qstat pbs_rstat"),
                _ => ("gridengine", "qhost qstat qrstat qconf"),
            };
            let fixtures = in_repository("tests/fixtures").join(name);
            for file in fixtures.join("busy").read_dir().unwrap().map(Result::unwrap) {
                fs::copy(file.path(), cluster.folder.path().join(file.file_name())).unwrap();
            }
            for program in programs.split(' ') {
                symlink(fixtures.join("stand-in"), cluster.path(program)).unwrap();
            }
        }
        if let StandIn::Rest(restd) = &cluster.stand_in {
            restd.edit("diag", |diag| diag["statistics"]["req_time"] = json!(cluster.ended + 600));
        }
        cluster.set_runs("");
        cluster
    }

    pub fn path(&self, name: &str) -> PathBuf {
        match &self.stand_in {
            StandIn::Slurm(site) => site.path(name),
            StandIn::Lsf(site) => site.path(name),
            _ => self.folder.path().join(name),
        }
    }

    /// In one step, as a stand-in may be reading it.
    fn write(&self, name: &str, text: &str) {
        fs::write(self.path("draft"), text).unwrap();
        fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    pub fn queries(&self) -> Vec<String> {
        if let StandIn::Rest(restd) = &self.stand_in {
            return restd.state().replies.keys().filter(|name| *name != "caller").cloned().collect();
        }
        let names = self.path("").read_dir().unwrap().map(|file| file.unwrap().file_name());
        names.filter_map(|name| Some(name.to_str()?.strip_suffix(".txt")?.to_owned())).collect()
    }

    pub fn answer(&self, query: &str) -> String {
        match &self.stand_in {
            StandIn::Rest(restd) => String::from_utf8(restd.body(query)).unwrap(),
            _ => read(self.path(&format!("{query}.txt"))),
        }
    }

    pub fn set_answer(&self, query: &str, text: &str) {
        match &self.stand_in {
            StandIn::Rest(restd) => drop(restd.set(query, "200 OK", text)),
            _ => self.write(&format!("{query}.txt"), text),
        }
    }

    /// Spoils that many of the records, or all for 0.
    pub fn spoil(&self, listing: &Listing, records: usize) {
        let (answer, (pattern, replacement)) = (self.answer(listing.query), listing.damage);
        let spoilt = Regex::new(pattern).unwrap().replacen(&answer, records, replacement);
        assert_ne!(answer, spoilt);
        self.set_answer(listing.query, &spoilt);
    }

    pub fn set_fault(&self, query: &str, fault: Fault) {
        if let StandIn::Rest(restd) = &self.stand_in {
            let (status, delay) = match fault {
                Fault::None => ("200 OK", Duration::ZERO),
                Fault::Fails | Fault::FailsLate => ("500 INTERNAL ERROR", Duration::ZERO),
                Fault::Takes(delay) => ("200 OK", delay),
            };
            restd.set(query, status, restd.body(query)).state().delays.insert(query.to_owned(), delay);
            return;
        }
        // Slurm's stand-in answers after the script, and the others leave that to it.
        let answer = if self.scheduler == Slurm { String::new() } else { format!("cat {query}.txt") };
        let script = match fault {
            Fault::None => answer,
            Fault::Fails => "echo 'error: the master does not answer' >&2; exit 2".to_owned(),
            Fault::FailsLate => format!("trap 'kill -SEGV $$' EXIT; {answer}"),
            Fault::Takes(delay) => format!("sleep {}; {answer}", delay.as_secs_f64()),
        };
        self.write(&format!("{query}.sh"), &script);
    }

    /// A run of 100 GPU-seconds for each `+`, and a record that cannot be read for each `x`.
    pub fn set_runs(&self, pattern: &str) {
        let runs = (1_u64..).zip(pattern.chars().map(|mark| mark == '+'));
        let (start, end) = (self.ended - 100, self.ended);
        match &self.stand_in {
            StandIn::Slurm(site) => {
                let (start, end) = (start.to_string(), end.to_string());
                let runs: Vec<_> = runs.map(|(job, is_good)| (job.to_string(), is_good)).collect();
                let rows = runs.iter().map(|(job, is_good)| {
                    let tres = if *is_good { "gres/gpu=1" } else { "gres/gpu=x" };
                    [("id", &**job), ("raw-id", job), ("start", &start), ("end", &end), ("tres", tres)]
                });
                site.set_runs(&rows.collect::<Vec<_>>().iter().map(|row| &row[..]).collect::<Vec<_>>());
            }
            StandIn::Rest(restd) => {
                let run = |(job, is_good)| {
                    let gpu = json!({"type": if is_good { "gres" } else { "" }, "name": "gpu", "count": 1});
                    json!({
                        "job_id": job, "user": "alice", "account": "physics", "partition": "gpu", "nodes": "a100-1",
                        "array": {"job_id": 0, "task_id": null, "task": ""}, "state": {"current": "COMPLETED"},
                        "time": {"submission": start, "eligible": start, "start": start, "end": end},
                        "tres": {"allocated": [gpu], "requested": []},
                    })
                };
                restd.set("runs", "200 OK", json!({"jobs": runs.map(run).collect::<Value>()}).to_string());
            }
            _ => {
                let line = |(job, is_good): (u64, bool)| match self.scheduler {
                    _ if !is_good => format!("job {job} in another layout\n"),
                    Lsf => lsf_record::Record { start, ..lsf_record::job(job) }.line(),
                    Pbs => pbs_record::Job { id: job, start, ..pbs_record::JOB }.end(end),
                    _ => gridengine_record::Record { job, start, ..gridengine_record::SERIAL }.line(),
                };
                self.write("accounting", &runs.map(line).collect::<String>());
            }
        }
    }

    pub fn exporter(&self) -> Command {
        let mut command = match &self.stand_in {
            StandIn::Rest(restd) => restd.exporter(),
            StandIn::Lsf(site) => site.exporter(),
            _ => exporter(),
        };
        if self.scheduler != SlurmRest {
            command.env("HPC_GPU_BIN_DIR", self.path(""));
        }
        if matches!(self.scheduler, Lsf | GridEngine | Pbs) {
            command.env("HPC_GPU_ACCOUNTING_FILE", self.path("accounting"));
        }
        command.env("HPC_GPU_ACCOUNTING_SINCE", format!("@{}", self.ended - 60));
        command.env("HPC_GPU_STATE_DIR", self.path("state")).env("HPC_GPU_ACCOUNTING_HOLD", "0s");
        command.env("HPC_GPU_INTERVAL", "300ms").env("HPC_GPU_MAX_AGE", "0s");
        command
    }

    pub fn run(&self, args: &[&str]) -> Printed {
        run(self.exporter().args(args))
    }

    pub fn serve(&self, flags: &[&str]) -> Server {
        Server::start(self.exporter().args(flags))
    }
}
