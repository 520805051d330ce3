//! A random history, in a log that is rotated, copied, trimmed and compressed at random.
//!
//! `SEEDS=100 cargo test --test contract rotations -- --nocapture` tries more histories, and prints the outcome.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Scheduler};
use crate::support::compress::{ENDINGS, compress};
use crate::support::{Printed, Server, read};
use crate::{gridengine_record, lsf_record};

const REPORTS: [&[&str]; 3] = [&["--by=job"], &["--waits"], &["--capacity=500"]];

/// Plays the scheduler and the site's rotation, which loses no record.
struct Log {
    cluster: Cluster,
    chance: Rng,
    /// The ending of each archive, from `LOG.1` on.
    archives: Vec<String>,
    /// How many of the log's first lines are in an archive too.
    archived_lines: usize,
    whole: String,
    /// The GPU-seconds of each job.
    jobs: Vec<u64>,
    clock: u64,
}

impl Log {
    fn new(scheduler: Scheduler, seed: u64) -> Self {
        let (cluster, chance) = (Cluster::new(scheduler), Rng::with_seed(seed));
        if scheduler == Scheduler::Lsf {
            cluster.set_answer("bjobs", &format!("{:#}\n", json!({ "COMMAND": "bjobs", "RECORDS": [] })));
        }
        let (archives, whole, jobs) = Default::default();
        Self { cluster, chance, archives, archived_lines: 0, whole, jobs, clock: lsf_record::START + 5000 }
    }

    fn path(&self) -> PathBuf {
        self.cluster.path("accounting")
    }

    fn archive(&self, index: usize) -> PathBuf {
        self.cluster.path(&format!("accounting.{}{}", index + 1, self.archives[index]))
    }

    /// Jobs that end at about the same time are recorded in any order, and many share their second.
    fn finish_jobs(&mut self) {
        self.clock += self.chance.u64(10..5000);
        let mut lines = String::new();
        for _ in 0..self.chance.choice([1, 1, 2, 5, 12, 50]).unwrap() {
            let (job, end) = (self.jobs.len() as u64 + 1, self.clock + self.chance.u64(..10));
            let size = self.chance.u64(1..40);
            self.jobs.push(size * 100);
            lines += &if self.cluster.scheduler == Scheduler::Lsf {
                lsf_record::Record { start: end - size * 100, seconds: size * 100, ..lsf_record::job(job) }
                    .line()
            } else {
                let category = &format!("-l gpu={size}");
                gridengine_record::Record { job, start: end - 100, category, ..gridengine_record::SERIAL }
                    .line()
            };
        }
        append(&self.path(), lines.as_bytes());
        self.whole += &lines;
    }

    /// Makes room for a new `LOG.1`, and gives its path.
    fn new_archive(&mut self) -> PathBuf {
        for (index, ending) in self.archives.iter().enumerate().rev() {
            let older = self.cluster.path(&format!("accounting.{}{ending}", index + 2));
            fs::rename(self.archive(index), older).unwrap();
        }
        self.archives.insert(0, String::new());
        self.archive(0)
    }

    fn copy(&mut self) {
        fs::copy(self.path(), self.new_archive()).unwrap();
        self.archived_lines = read(self.path()).lines().count();
    }

    /// Drops the first lines, in place or by a rename.
    fn trim(&mut self, lines: usize) {
        let rest: String = read(self.path()).split_inclusive('\n').skip(lines).collect();
        let draft = if self.chance.bool() { self.path() } else { self.cluster.path("trimmed") };
        fs::write(&draft, rest).and_then(|()| fs::rename(draft, self.path())).unwrap();
        self.archived_lines -= lines;
    }

    fn compress(&mut self, index: usize) {
        let (plain, ending) = (self.archive(index), self.chance.choice(ENDINGS).unwrap());
        let (text, modified) = (fs::read(&plain).unwrap(), plain.metadata().unwrap().modified().unwrap());
        self.archives[index] = format!(".{ending}");
        let (first, second) = text.split_at(self.chance.usize(..=text.len()));
        let file =
            append(&self.archive(index), &[compress(ending, first), compress(ending, second)].concat());
        if self.chance.bool() {
            file.set_modified(modified).unwrap();
        }
        fs::remove_file(plain).unwrap();
    }

    fn change(&mut self) {
        match self.chance.u8(..12) {
            0 => {
                fs::rename(self.path(), self.new_archive()).unwrap();
                append(&self.path(), b"");
                self.archived_lines = 0;
            }
            1 => self.copy(),
            2 => self.trim(self.archived_lines),
            3..=5 => {
                self.copy();
                if self.chance.bool() {
                    self.finish_jobs();
                }
                let lines = self.chance.usize(..=self.archived_lines);
                self.trim(lines);
            }
            6 | 7 => {
                let plain = (0..self.archives.len()).filter(|index| self.archives[*index].is_empty());
                self.chance.choice(Vec::from_iter(plain)).into_iter().for_each(|index| self.compress(index));
            }
            _ => self.finish_jobs(),
        }
    }

    fn serve(&self) -> Server {
        self.cluster.serve(&["--accounting.since=2025-01-01", "--interval=100ms"])
    }

    /// The last job has to be new, so that the log has been read to its end once all jobs are counted.
    fn check_counters(&self, server: &Server, seed: u64) {
        let jobs = Some(self.jobs.len() as u64);
        let metrics = server.scrape_until(&format!("the jobs of seed {seed}"), |metrics| {
            metrics.sum("finished_jobs_total", &[]) >= jobs
        });
        let counted =
            ["finished_jobs_total", "finished_device_seconds_total"].map(|name| metrics.sum(name, &[]));
        assert_eq!(counted, [jobs, Some(self.jobs.iter().sum())], "seed {seed}");
    }

    fn report(&self, kind: &[&str], input: &[String]) -> Printed {
        let period = ["report", "--since=2025-06-15", "--until=2025-06-19", "--format=json"];
        let input = input.iter().map(String::as_str);
        self.cluster.run(&Vec::from_iter(period.into_iter().chain(kind.iter().copied()).chain(input)))
    }
}

fn append(path: &Path, bytes: &[u8]) -> File {
    let mut file = File::options().create(true).append(true).open(path).unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn figures(report: &Printed) -> Value {
    let report: Value = serde_json::from_str(&report.stdout).expect(&report.stderr);
    json!([report["rows"], report["totals"]])
}

/// Gives whether the bill was equal. If not, it has named its cause.
fn check_history(scheduler: Scheduler, seed: u64) -> bool {
    let mut log = Log::new(scheduler, seed);
    let mut server = None;
    log.finish_jobs();
    for _ in 0..4 {
        (0..log.chance.u8(1..12)).for_each(|_| log.change());
        log.finish_jobs();
        log.check_counters(server.get_or_insert_with(|| log.serve()), seed);
        server.take_if(|_| log.chance.bool());
    }
    drop(server);

    let whole = log.cluster.path("whole").display().to_string();
    fs::write(&whole, &log.whole).unwrap();
    let mut files =
        Vec::from_iter((0..log.archives.len()).map(|index| log.archive(index)).chain([log.path()]));
    log.chance.shuffle(&mut files);
    let files = Vec::from_iter(files.iter().map(|path| path.display().to_string()));
    let as_log = [format!("--accounting.file={whole}")];
    let expected = REPORTS.map(|kind| {
        let of_files = figures(&log.report(kind, &files).ok());
        assert_eq!(
            of_files,
            figures(&log.report(kind, std::slice::from_ref(&whole))),
            "seed {seed}: {kind:?}"
        );
        let of_log = figures(&log.report(kind, &[]).ok());
        assert_eq!(of_log, figures(&log.report(kind, &as_log)), "seed {seed}: {kind:?}");
        of_log
    });
    let billed = |row: &Value| {
        (row["job"].as_str().unwrap().parse().unwrap(), row["seconds"]["gpu"].as_u64().unwrap())
    };
    let mut bill = Vec::from_iter(expected[0][0].as_array().unwrap().iter().map(billed));
    bill.sort_unstable();
    assert_eq!(bill, Vec::from_iter((1_u64..).zip(log.jobs.clone())), "seed {seed}");

    // One history in ten loses an archive that is neither the newest nor the oldest.
    if seed % 10 != 9 || log.archives.len() < 3 {
        return true;
    }
    let index = log.chance.usize(1..log.archives.len() - 1);
    fs::remove_file(log.archive(index)).unwrap();
    let report = log.report(REPORTS[0], &[]);
    if report.succeeded {
        assert_eq!(figures(&report), expected[0], "seed {seed}");
        return true;
    }
    report.saying(&format!("accounting.{} is missing", index + 1));
    false
}

fn check_histories(scheduler: Scheduler) {
    let seeds = std::env::var("SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    let equal = (0..seeds).filter(|seed| check_history(scheduler, *seed)).count();
    println!("{scheduler:?}: {equal} of {seeds} bills are equal, and the others name the missing archive");
    assert!(equal as u64 * 10 >= seeds * 9);
}

#[test]
fn lsf_counts_and_reports_each_run_once() {
    check_histories(Scheduler::Lsf);
}

#[test]
fn gridengine_counts_and_reports_each_run_once() {
    check_histories(Scheduler::GridEngine);
}
