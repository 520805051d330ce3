//! The folder of daily logs, followed through midnights, compression and kills.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use jiff::Timestamp;

use crate::record::{JOB, Job, START};
use crate::recording::Recording;
use crate::support::compress::{ENDINGS, compress};
use crate::support::{Server, run};

const DAY: u64 = 86_400;

fn site() -> (Recording, PathBuf) {
    let busy = Recording::busy();
    let logs = busy.0.path().join("server_priv/accounting");
    fs::create_dir_all(&logs).unwrap();
    (busy, logs)
}

fn file_of(logs: &Path, time: u64) -> PathBuf {
    logs.join(Timestamp::from_second(time as i64).unwrap().strftime("%Y%m%d").to_string())
}

fn append(logs: &Path, time: u64, lines: &str) {
    let mut file = File::options().create(true).append(true).open(file_of(logs, time)).unwrap();
    file.write_all(lines.as_bytes()).unwrap();
}

fn await_seconds(server: &Server, seconds: u64) {
    server.scrape_until("the runs", |metrics| {
        metrics.sum("finished_device_seconds_total", &[]) >= Some(seconds)
    });
    server.poll_again();
    let metrics = server.scrape();
    assert_eq!(
        (metrics.sum("finished_device_seconds_total", &[]), metrics.rejected("accounting")),
        (Some(seconds), 0)
    );
}

#[test]
fn random_history_is_counted_exactly_once() {
    for seed in 0..3 {
        let (mut chance, (busy, logs)) = (Rng::with_seed(seed), site());
        // Each record with its time, and the GPU-seconds that count from then on.
        let mut events = Vec::new();
        for id in 1..=60 {
            let job = Job { id, start: START + chance.u64(..5 * DAY), hosts: chance.u64(2..5), ..JOB };
            let [first, second, third] = [(); 3].map(|()| chance.u64(1..DAY));
            let (changed, end) = (job.start + first, job.start + first + second + third);
            events.push((job.start, job.begin(), 0));
            let (seconds, walltime) = match chance.u8(..3) {
                0 => (job.hosts * (end - job.start), end - job.start),
                1 => {
                    events.push((changed, job.release(changed, 1), 0));
                    (job.hosts * first + second + third, second + third)
                }
                _ => {
                    events.extend(
                        [('z', changed), ('r', changed + second)]
                            .map(|(kind, at)| (at, job.line(kind, at, ""), 0)),
                    );
                    (job.hosts * (first + third), first + third)
                }
            };
            events.push((end, job.finish('E', end, 0, walltime), seconds));
        }
        events.sort();
        append(&logs, START, "");
        let serve =
            || Server::start(busy.live().args(["--accounting.since=2026-03-01", "--accounting.hold=0s"]));
        let (mut server, mut total) = (serve(), 0);
        server.all_up();
        for stretch in events.chunks(25) {
            let is_down_meanwhile = chance.bool();
            if is_down_meanwhile {
                server.child.kill().unwrap();
                server.child.wait().unwrap();
            }
            for (time, lines, seconds) in stretch {
                append(&logs, *time, lines);
                total += seconds;
            }
            let yesterday = file_of(&logs, stretch[stretch.len() - 1].0 - DAY);
            if let (Ok(text), true) = (fs::read(&yesterday), chance.bool()) {
                let ending = chance.choice(ENDINGS).unwrap();
                fs::write(format!("{}.{ending}", yesterday.display()), compress(ending, &text)).unwrap();
                fs::remove_file(yesterday).unwrap();
            }
            if is_down_meanwhile {
                server = serve();
            }
            if total > 0 {
                await_seconds(&server, total);
            }
        }
        let listed = run(busy.live().args(["jobs", "--since=2026-03-01", "--format=json"])).ok();
        assert_eq!(listed.rows().iter().map(|row| row["gpu_seconds"].as_u64().unwrap()).sum::<u64>(), total);
    }
}

#[test]
fn first_start_knows_what_running_jobs_have_released_and_counts_no_past_run() {
    let ((busy, logs), now) = (site(), Timestamp::now().as_second().unsigned_abs());
    let (running, past) =
        (Job { start: now - 3 * DAY, hosts: 4, ..JOB }, Job { id: 2, start: now - 3 * DAY, ..JOB });
    append(&logs, running.start, &(running.begin() + &past.begin()));
    append(&logs, now - 2 * DAY, &(running.release(now - 2 * DAY, 1) + &past.end(now - 2 * DAY)));
    for time in [running.start, now - 2 * DAY] {
        File::open(file_of(&logs, time))
            .unwrap()
            .set_modified(UNIX_EPOCH + Duration::from_secs(time))
            .unwrap();
    }
    let server = Server::start(busy.live().arg("--accounting.hold=0s"));
    server.all_up();
    append(&logs, now + 600, &running.end(now + 600));
    await_seconds(&server, 4 * DAY + 2 * DAY + 600);
}

#[test]
fn folder_that_cannot_be_read_is_down_with_the_remedy() {
    let busy = Recording::busy();
    assert!(!run(busy.live().arg("metrics")).saying("setfacl").is_up("accounting"));
}
