//! Files and archives in gzip, xz, zstd and bzip2.

use std::fs;

use serde_json::json;

use crate::record::{Record, job};
use crate::site::Site;
use crate::support::compress::{ENDINGS, compress};
use crate::support::{Printed, exporter, run_on};

fn jobs(file: &[u8]) -> Printed {
    let mut command = exporter();
    command.args(["jobs", "--all", "--format=json", "-"]);
    run_on(command, file)
}

#[test]
fn every_stream_of_a_file_is_read() {
    let log = (job(1).line() + &job(2).line()).into_bytes();
    for ending in ENDINGS {
        let streams = [&log[..500], b"", &log[500..]].map(|part| compress(ending, part));
        assert_eq!(jobs(&streams.concat()).ok().column("job_id"), json!(["1", "2"]), "{ending}");
    }
    let like_pzstd = [b"\x50\x2a\x4d\x18\x04\0\0\0size".to_vec(), compress("zst", &log)].concat();
    assert_eq!(jobs(&like_pzstd).ok().column("job_id"), json!(["1", "2"]));
}

#[test]
fn file_that_is_cut_off_is_named_with_its_format() {
    for (ending, name) in ENDINGS.into_iter().zip(["gzip", "xz", "zstd", "bzip2"]) {
        let packed = compress(ending, job(1).line().as_bytes());
        for length in [6, packed.len() / 2, packed.len() - 1] {
            jobs(&packed[..length]).failed().saying(&format!("the {name} data is damaged or cut off"));
        }
    }
}

#[test]
fn bomb_is_refused_in_every_format() {
    for ending in ENDINGS {
        let filler = compress(ending, &vec![b'\n'; 1 << 20]).repeat(40_000);
        let bomb = [compress(ending, job(1).line().as_bytes()), filler].concat();
        assert_eq!(jobs(&bomb).failed().saying("it expands over").column("job_id"), json!(["1"]));
    }
}

#[test]
fn log_that_shrinks_more_than_gzip_could_is_read() {
    let command = "python train.py; ".repeat(3000).leak();
    let log = String::from_iter((1..=700).map(|id| Record { command, ..job(id) }.line()));
    let packed = compress("zst", log.as_bytes());
    assert!(log.len() > 32 << 20 && log.len() > packed.len() * 1032);
    assert_eq!(jobs(&packed).ok().rows().len(), 700);
}

#[test]
fn huge_dictionary_is_refused() {
    // After 12 bytes comes the header of a block: 8 bytes, of which the fifth is the size, and their checksum.
    let mut xz = compress("xz", job(1).line().as_bytes());
    xz[16] = 36;
    let mut checksum = flate2::Crc::new();
    checksum.update(&xz[12..20]);
    xz[20..24].copy_from_slice(&checksum.sum().to_le_bytes());
    jobs(&xz).failed().saying("memory limit reached");

    let mut zstd = compress("zst", job(1).line().as_bytes());
    zstd[5] = 20 << 3;
    jobs(&zstd).failed().saying("Frame requires too much memory");
}

#[test]
fn archives_of_every_format_are_counted_and_listed() {
    let site = Site::new();
    for (id, ending) in (1..).zip(ENDINGS) {
        let path = site.log().with_extension(format!("acct.{}.{ending}", 5 - id));
        fs::write(path, compress(ending, job(id).line().as_bytes())).unwrap();
    }
    let listed = site.run(&["jobs", "--since=2025-01-01", "--format=json"]).ok();
    assert_eq!(listed.column("job_id"), json!(["1", "2", "3", "4"]));
    site.serve(&["--accounting.since=2025-01-01"])
        .scrape_until("the jobs", |metrics| metrics.sum("finished_device_seconds_total", &[]) == Some(400));
}
