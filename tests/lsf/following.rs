//! A serving exporter counts each record of `lsb.acct` once, whatever happens to either.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use crate::record::{Record, compat, job};
use crate::site::{A100, Site};
use crate::support::{Exposition, Server, gzip};

const SECONDS: &str = "account_finished_device_seconds_total";

/// Plays `mbatchd`, and keeps the true total.
struct Log {
    path: PathBuf,
    jobs: u64,
    seconds: u64,
}

impl Log {
    fn of(site: &Site) -> Self {
        Self { path: site.log(), jobs: 0, seconds: 0 }
    }

    /// Each job is longer than the last, so that a miss cannot make up for a repeat.
    fn next_line(&mut self) -> String {
        self.jobs += 1;
        self.seconds += self.jobs * self.jobs;
        Record { seconds: self.jobs * self.jobs, ..job(self.jobs) }.line()
    }

    fn append(&self, bytes: impl AsRef<[u8]>) {
        File::options()
            .create(true)
            .append(true)
            .open(&self.path)
            .unwrap()
            .write_all(bytes.as_ref())
            .unwrap();
    }

    fn finish_job(&mut self) {
        let line = self.next_line();
        self.append(line);
    }

    fn archive(&self, ending: impl std::fmt::Display) -> PathBuf {
        self.path.with_extension(format!("acct.{ending}"))
    }

    fn rotate(&self) {
        for number in (1..40).rev() {
            for packed in ["", ".gz"] {
                let old = self.archive(format!("{number}{packed}"));
                if old.exists() {
                    fs::rename(old, self.archive(format!("{}{packed}", number + 1))).unwrap();
                }
            }
        }
        fs::rename(&self.path, self.archive(1)).unwrap();
        self.append("");
    }

    fn pack(&self, number: u8) {
        let plain = self.archive(number);
        fs::write(self.archive(format!("{number}.gz")), gzip(&fs::read(&plain).unwrap())).unwrap();
        fs::remove_file(plain).unwrap();
    }

    #[track_caller]
    fn is_counted_by(&self, server: &Server) -> Exposition {
        let scrape = server.scrape_until("the jobs to be counted", |scrape| {
            scrape.sum("finished_jobs_total", &[]) >= Some(self.jobs)
        });
        let counted = (scrape.sum("finished_jobs_total", &[]), scrape.sum(SECONDS, &[]));
        assert_eq!(counted, (Some(self.jobs), Some(self.seconds)), "{}", server.log());
        scrape
    }
}

fn started(site: &Site) -> Server {
    let server = site.serve(&[]);
    server.scrape_until("every source to be up", |scrape| scrape.sum("source_up", &[]) == Some(4));
    server
}

#[test]
fn log_that_grows_and_rotates_is_counted_once_across_kills() {
    let site = Site::new();
    let mut log = Log::of(&site);
    log.append(Record { seconds: 999_999, ..job(900) }.line());
    let server = started(&site);
    log.finish_job();
    let scrape = log.is_counted_by(&server);
    assert_eq!(scrape.sum("devices", &[("state", "free")]), Some(5));

    log.finish_job();
    log.rotate();
    log.finish_job();
    log.is_counted_by(&server);

    drop(server);
    for _ in 0..3 {
        log.finish_job();
        log.rotate();
    }
    log.pack(2);
    log.pack(3);
    log.finish_job();
    let server = started(&site);
    log.is_counted_by(&server);

    // The whole record before the half shows that the half has been seen.
    let (whole, split) = (log.next_line(), Record { seconds: 7, ..job(901) }.line());
    log.append(whole + &split[..300]);
    assert_eq!(log.is_counted_by(&server).rejected("accounting"), 0);
    drop(server);
    log.append(&split[300..]);
    (log.jobs, log.seconds) = (log.jobs + 1, log.seconds + 7);
    let server = started(&site);
    log.is_counted_by(&server);

    fs::copy(&log.path, log.archive(0)).unwrap();
    fs::write(&log.path, "").unwrap();
    log.finish_job();
    assert_eq!(log.is_counted_by(&server).rejected("accounting"), 0);
}

#[test]
fn kills_at_any_moment_lose_and_repeat_nothing() {
    let site = Site::new();
    let mut log = Log::of(&site);
    drop(started(&site));
    let mut chance = fastrand::Rng::with_seed(4);
    for _ in 0..15 {
        let _server = site.serve(&[]);
        for _ in 0..chance.u8(1..30) {
            log.finish_job();
            if chance.u8(..16) == 0 {
                log.rotate();
            }
            std::thread::sleep(std::time::Duration::from_millis(chance.u64(..20)));
        }
    }
    log.finish_job();
    log.is_counted_by(&started(&site));
}

#[test]
fn truncated_log_is_read_from_its_start() {
    let site = Site::new();
    let (mut log, server) = (Log::of(&site), started(&site));
    (0..3).for_each(|_| log.finish_job());
    log.is_counted_by(&server);
    fs::write(&log.path, "").unwrap();
    (0..5).for_each(|_| log.finish_job());
    log.is_counted_by(&server);
}

#[test]
fn log_that_is_out_of_reach_for_a_while_is_caught_up_with() {
    let site = Site::new();
    let (mut log, server) = (Log::of(&site), started(&site));
    log.finish_job();
    log.is_counted_by(&server);
    fs::rename(site.path("work"), site.path("unmounted")).unwrap();
    let scrape = server.scrape_until("accounting to be down", |scrape| !scrape.is_up("accounting"));
    assert_eq!(
        (scrape.sum(SECONDS, &[]), scrape.sum("source_up", &[("source", "nodes")])),
        (Some(1), Some(1))
    );
    fs::rename(site.path("unmounted"), site.path("work")).unwrap();
    log.finish_job();
    log.is_counted_by(&server);
}

#[test]
fn bad_lines_are_counted_and_named_and_the_rest_is_read() {
    let site = Site::new();
    let (mut log, server) = (Log::of(&site), started(&site));
    let latin_1 =
        log.next_line().bytes().map(|byte| if byte == b'y' { 0xff } else { byte }).collect::<Vec<_>>();
    log.append(latin_1);
    log.append("not a record\n");
    let undecodable = Some(("GPU_ALLOC_COMPAT", "454:0,1,352:9:hostB".to_owned()));
    log.append(Record { gpu_usage: undecodable, seconds: 50, ..job(800) }.line());
    log.append(Record { gpu_usage: compat("mig"), seconds: 70, ..job(801) }.line());
    (log.jobs, log.seconds) = (log.jobs + 2, log.seconds + 120);

    let scrape = log.is_counted_by(&server);
    assert_eq!(scrape.rejected("accounting"), 2);
    assert_eq!(scrape.sum(SECONDS, &[("gpu_type", "unknown"), ("account", "optics")]), Some(50));
    assert_eq!(scrape.sum(SECONDS, &[("gpu_type", A100), ("mig_profile", "1g.5gb")]), Some(70));
    for words in ["lsb.acct:2: ", "lsb.acct:3: cannot decode GPU_ALLOC_COMPAT"] {
        assert!(server.log().contains(words), "{}", server.log());
    }
}

#[test]
fn named_file_and_start_date_outrank_the_configuration() {
    let site = Site::new();
    let mut log = Log { path: site.path("copy.acct"), jobs: 0, seconds: 0 };
    fs::remove_file(site.path("lsf.conf")).unwrap();
    site.run(&["metrics"]).ok().saying("set LSF_ENVDIR to its folder, or give --accounting.file");
    log.finish_job();
    let file = format!("--accounting.file={}", log.path.display());
    log.is_counted_by(&site.serve(&[&file, "--accounting.since=2025-01-01"]));
}

#[test]
fn projects_beyond_the_limit_are_other_and_stop_no_counting() {
    for (flag, named) in [("--accounting.max-accounts=3", 3), ("--max-series=100", 50)] {
        let site = Site::new();
        let log = Log::of(&site);
        log.append(String::from_iter(
            (0..200).map(|id| job(id + 1).line().replace("optics", &format!("p{id}"))),
        ));
        let server = site.serve(&["--accounting.since=2020-01-01", flag]);
        let metrics = server.scrape_until("the jobs", |metrics| metrics.sum(SECONDS, &[]) == Some(200 * 100));
        let by_account = metrics.by("account", SECONDS, &[]);
        assert_eq!((by_account.len() as u64, by_account["other"]), (named + 1, (200 - named) * 100));
    }
}

#[test]
fn control_characters_of_a_project_reach_neither_metrics_nor_csv() {
    let site = Site::new();
    Log::of(&site).append(Record { project: "a\x1b[2Jb\x07", ..job(1) }.line());
    for args in [
        ["metrics", "--accounting.since=2020-01-01", "--collector.users"],
        ["jobs", "--since=2020-01-01", "--format=csv"],
    ] {
        let printed = site.run(&args).ok().stdout;
        assert!(printed.contains("[2Jb") && !printed.contains(['\x1b', '\x07']), "{printed}");
    }
}
