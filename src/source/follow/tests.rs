use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use flate2::write::GzEncoder;
use proptest::prelude::*;

use super::step::{RECENT_RECORDS, STEP_RECORDS};
use super::*;

/// A log, and a reader of it that is restarted before every poll.
struct RotatedLog {
    folder: tempfile::TempDir,
    position: LogPosition,
    rejected: Vec<String>,
    may_repeat: bool,
    /// Stands in for the time, as a file system's own clock is coarser than a test.
    clock: SystemTime,
}

impl RotatedLog {
    fn with(text: &str) -> Self {
        let mut rotated = Self {
            folder: tempfile::tempdir().unwrap(),
            position: LogPosition::default(),
            rejected: Vec::new(),
            may_repeat: false,
            clock: SystemTime::UNIX_EPOCH,
        };
        rotated.append("log", text);
        rotated.position = rotated.follower().end().unwrap();
        rotated
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn follower(&self) -> Follower {
        // A record that ends in a number ended at that time. Others ended at one time, and junk has no end.
        Follower::new(self.path("log"), |line| {
            let second = str::from_utf8(line).ok()?.rsplit(' ').next()?.parse().unwrap_or(0);
            jiff::Timestamp::from_second(second).ok().filter(|_| line != b"junk")
        })
    }

    fn append(&mut self, name: &str, text: &str) {
        let mut file = File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        self.clock += Duration::from_secs(1);
        file.set_modified(self.clock).unwrap();
    }

    fn replace(&mut self, text: &str) {
        fs::write(self.path("log"), "").unwrap();
        self.append("log", text);
    }

    fn shift_archives(&self) {
        for number in (0..30).rev() {
            for ending in ["", ".gz"] {
                let older = self.path(&format!("log.{}{ending}", number + 1));
                fs::rename(self.path(&format!("log.{number}{ending}")), older).ok();
            }
        }
    }

    /// Copies the log to a new `log.1`, and gives its text.
    fn copy(&mut self) -> String {
        let text = fs::read_to_string(self.path("log")).unwrap();
        self.shift_archives();
        self.append("log.1", &text);
        text
    }

    fn rotate(&self) {
        self.shift_archives();
        fs::rename(self.path("log"), self.path("log.1")).unwrap();
        File::create(self.path("log")).unwrap();
    }

    fn gzip(&self, name: &str) {
        let Ok(text) = fs::read(self.path(name)) else { return };
        let compressed = File::create(self.path(&format!("{name}.gz"))).unwrap();
        let mut encoder = GzEncoder::new(compressed, flate2::Compression::fast());
        encoder.write_all(&text).unwrap();
        let modified = self.path(name).metadata().unwrap().modified().unwrap();
        encoder.finish().unwrap().set_modified(modified).unwrap();
        fs::remove_file(self.path(name)).unwrap();
    }

    fn poll(&mut self) -> Vec<String> {
        let (mut follower, mut records) = (self.follower(), Vec::new());
        loop {
            let before = records.len();
            let mut rejected = Vec::new();
            let step = follower
                .read(&self.position, &mut |record, place| match record {
                    Ok(b"bad") => rejected.push((place(), "it is bad".to_owned())),
                    Ok(record) => records.push(String::from_utf8_lossy(record).into_owned()),
                    Err(cause) => rejected.push((place(), cause)),
                })
                .unwrap();
            assert!(records.len() - before <= STEP_RECORDS);
            self.position = serde_json::from_value(serde_json::to_value(step.position).unwrap()).unwrap();
            self.may_repeat |= step.may_repeat;
            for (place, cause) in rejected.into_iter().chain(step.problems) {
                self.rejected.push(format!("{}: {cause}", place.rsplit('/').next().unwrap()));
            }
            if !step.more {
                return records;
            }
        }
    }
}

const NOTHING: [&str; 0] = [];

#[test]
fn half_written_line_waits_for_its_end() {
    let mut rotated = RotatedLog::with("old\nha");
    assert_eq!(rotated.poll(), NOTHING);
    rotated.append("log", "lf\r\nnext");
    assert_eq!(rotated.poll(), ["half"]);
    assert_eq!(rotated.rejected, NOTHING);
}

#[test]
fn line_left_unfinished_in_an_archive_is_reported_once() {
    for gzipped in [false, true] {
        let mut rotated = RotatedLog::with("a\n");
        rotated.append("log", "b\nha");
        rotated.rotate();
        if gzipped {
            rotated.gzip("log.1");
        }
        assert_eq!(rotated.poll(), ["b"]);
        rotated.append("log", "c\n");
        assert_eq!(rotated.poll(), ["c"]);
        assert_eq!(rotated.rejected.len(), 1, "{:?}", rotated.rejected);
    }
}

#[test]
fn files_with_the_same_comments_on_top_are_told_apart() {
    let mut rotated = RotatedLog::with("# Version: 8.1.9\n");
    rotated.append("log", "a\n");
    rotated.rotate();
    rotated.append("log", "# Version: 8.1.9\nb\n");
    assert_eq!(rotated.poll(), ["a", "b"]);
}

#[test]
fn dated_archives_are_read_oldest_first_and_backups_not_at_all() {
    let mut rotated = RotatedLog::with("a\n");
    fs::rename(rotated.path("log"), rotated.path("log-20251231")).unwrap();
    rotated.append("log-20260101", "b\n");
    rotated.gzip("log-20260101");
    rotated.append("log-20260102", "c\n");
    rotated.append("log-20260102.gz", "still being compressed");
    rotated.append("log.bak", "x\n");
    assert_eq!(rotated.poll(), ["b", "c"]);
}

#[test]
fn copy_that_awaits_its_truncation_is_read_once() {
    let mut rotated = RotatedLog::with("a\n");
    rotated.rotate();
    rotated.append("log", "b\n");
    fs::copy(rotated.path("log"), rotated.path("log.0")).unwrap();
    assert_eq!(rotated.poll(), ["b"]);
    rotated.replace("c\n");
    assert_eq!((rotated.poll(), rotated.rejected.len()), (vec!["c".to_owned()], 0));
}

#[test]
fn emptied_log_is_read_from_its_start_even_if_it_has_outgrown_the_old_one() {
    let mut rotated = RotatedLog::with("a\n");
    rotated.rotate();
    rotated.append("log", "b\n");
    rotated.poll();
    rotated.replace("c\nd\ne\n");
    assert_eq!(rotated.poll(), ["c", "d", "e"]);
    assert!(!rotated.may_repeat && rotated.rejected[0].contains("emptied or removed"));
}

#[test]
fn log_trimmed_at_its_beginning_is_not_read_again() {
    let mut rotated = RotatedLog::with("a\nb\nc\n");
    rotated.replace("b\nc\nd\n");
    assert_eq!((rotated.poll(), rotated.rejected.len()), (vec!["d".to_owned()], 0));
}

#[test]
fn log_cut_back_goes_on_after_what_is_left_or_warns_of_repeats() {
    let mut rotated = RotatedLog::with(&text(1..100));
    rotated.replace(&(text(1..90) + "100\n"));
    assert_eq!((rotated.poll(), rotated.may_repeat), (numbers(100..101), false));
    rotated.replace("1\n101\n");
    assert_eq!(rotated.poll(), ["1", "101"]);
    assert!(rotated.may_repeat);
}

fn numbers(range: Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

fn text(range: Range<usize>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

#[test]
fn log_that_is_copied_and_trimmed_is_read_once() {
    let mut rotated = RotatedLog::with(&text(1..10));
    for first in [10, 20, 30] {
        rotated.append("log", &text(first..first + 10));
        rotated.copy();
        rotated.replace(&text(first + 5..first + 10));
    }
    assert_eq!(rotated.poll(), numbers(10..40));
    rotated.append("log", "40\n");
    assert_eq!((rotated.poll(), rotated.rejected.len()), (numbers(40..41), 0));
}

#[test]
fn records_that_were_read_between_the_copy_and_the_trimming_may_be_in_no_file() {
    for (added, kept) in [(3, 0), (3, 3), (RECENT_RECORDS * 2, RECENT_RECORDS * 2)] {
        let mut rotated = RotatedLog::with(&text(1..100));
        rotated.copy();
        rotated.append("log", &text(100..100 + added));
        rotated.poll();
        rotated.replace(&text(90..100 + kept));
        assert_eq!(rotated.poll(), NOTHING);
        rotated.append("log", "500\n");
        assert_eq!((rotated.poll(), rotated.may_repeat), (numbers(500..501), false));
    }
}

#[test]
fn trimmed_log_that_is_still_being_written_is_not_read_again() {
    let mut rotated = RotatedLog::with(&text(1..200));
    rotated.copy();
    rotated.replace("");
    for part in [100..110, 110..190, 190..200] {
        rotated.append("log", &text(part));
        assert_eq!(rotated.poll(), NOTHING);
    }
    rotated.append("log", "200\n");
    assert_eq!(rotated.poll(), ["200"]);
}

#[test]
fn log_that_is_replaced_by_older_records_warns_of_repeats() {
    let mut rotated = RotatedLog::with(&text(1..200));
    rotated.replace(&text(100..110));
    rotated.poll();
    assert!(rotated.may_repeat);
}

#[test]
fn overlapping_archives_are_ordered_by_their_records_where_the_times_mislead() {
    let mut rotated = RotatedLog::with("a 5\nb 4\n");
    rotated.append("log", "c 6\n");
    rotated.copy();
    rotated.replace("b 4\nc 6\nd 3\n");
    rotated.rotate();
    rotated.append("log", "e 9\n");
    assert_eq!(rotated.poll(), ["c 6", "d 3", "e 9"]);
}

#[test]
fn archives_that_are_copies_or_parts_of_one_another_are_read_once() {
    let mut rotated = RotatedLog::with("1\n");
    for (name, range) in
        [("log.5", 1..200), ("log.4", 1..50), ("log.3", 60..70), ("log.2", 1..200), ("log.1", 150..210)]
    {
        rotated.append(name, &text(range));
    }
    rotated.replace("210\n");
    assert_eq!(rotated.poll(), numbers(2..211));
}

#[test]
fn log_that_is_appended_to_its_archive_is_read_once() {
    let mut rotated = RotatedLog::with("");
    for first in [1, 11, 21] {
        rotated.append("log", &text(first..first + 5));
        assert_eq!(rotated.poll(), numbers(first..first + 5));
        rotated.append("log.2026", &text(first..first + 10));
        rotated.replace("");
        assert_eq!(rotated.poll(), numbers(first + 5..first + 10));
    }
}

#[test]
fn line_that_is_written_again_hides_none_before_it() {
    for again in ["2", "junk"] {
        let mut rotated = RotatedLog::with(&format!("1\n{again}\n"));
        rotated.rotate();
        rotated.append("log", &format!("3\n{again}\n"));
        assert_eq!(rotated.poll(), ["3", again]);
    }
}

#[test]
fn archive_that_is_missing_or_in_a_foreign_format_is_named_once() {
    for (name, problem) in
        [("other", "log.1: this archive is missing"), ("log.1.lz4", "log.1.lz4: this format")]
    {
        let mut rotated = RotatedLog::with("1\n");
        rotated.rotate();
        rotated.append("log", "2\n");
        rotated.rotate();
        fs::rename(rotated.path("log.1"), rotated.path(name)).unwrap();
        for record in ["3", "4"] {
            rotated.append("log", &format!("{record}\n"));
            assert_eq!(rotated.poll(), [record]);
        }
        assert!(matches!(&rotated.rejected[..], [one] if one.starts_with(problem)), "{:?}", rotated.rejected);
    }
}

#[test]
fn archives_after_a_removed_one_are_still_read() {
    let mut rotated = RotatedLog::with("a\n");
    for record in ["b\n", "c\n"] {
        rotated.rotate();
        rotated.append("log", record);
    }
    fs::remove_file(rotated.path("log.2")).unwrap();
    assert_eq!(rotated.poll(), ["b", "c"]);
    assert_eq!(rotated.rejected.len(), 1);
}

#[test]
fn log_that_is_empty_or_gone_for_a_moment_keeps_its_position() {
    let mut rotated = RotatedLog::with("a\nb\n");
    rotated.replace("");
    assert_eq!(rotated.poll(), NOTHING);
    fs::remove_file(rotated.path("log")).unwrap();
    assert!(rotated.follower().read(&rotated.position, &mut |_, _| ()).is_err());
    rotated.replace("a\nb\nc\n");
    assert_eq!(rotated.poll(), ["c"]);
}

#[test]
fn zeros_get_one_poll_to_turn_into_a_record() {
    let mut rotated = RotatedLog::with("a\n");
    rotated.append("log", "\0\0c\n");
    assert_eq!(rotated.poll(), NOTHING);
    rotated.replace("a\nb\nc\n");
    assert_eq!(rotated.poll(), ["b", "c"]);
    rotated.append("log", "\0\0d\n");
    assert_eq!(rotated.poll(), NOTHING);
    assert_eq!(rotated.poll(), ["d"]);
}

#[test]
fn bad_and_overlong_lines_are_numbered_after_a_start_near_the_end() {
    let mut rotated = RotatedLog::with(&format!("{}\n", "x".repeat(999)).repeat(2000));
    rotated
        .append("log", &format!("bad\n{}\ngood\n", "y".repeat(crate::source::MAX_LINE_BYTES as usize + 9)));
    assert_eq!(rotated.poll(), ["good"]);
    assert_eq!(
        rotated.rejected,
        ["log:2001: it is bad", "log:2002: the line is longer than the limit of 16777216 bytes"]
    );
    assert!(rotated.follower().tail().unwrap().ends_with(b"good\n"));
}

#[test]
fn long_archive_comes_in_several_steps() {
    let mut rotated = RotatedLog::with("");
    let records: Vec<String> = (0..STEP_RECORDS * 2 + 1).map(|number| number.to_string()).collect();
    rotated.append("log", &(records.join("\n") + "\n"));
    rotated.rotate();
    rotated.gzip("log.1");
    assert_eq!(rotated.poll(), records);
    assert_eq!(rotated.poll(), NOTHING);
}

#[test]
fn damaged_archive_is_an_error_that_names_it() {
    let mut rotated = RotatedLog::with("a\n");
    rotated.append("log", "b\n");
    rotated.rotate();
    rotated.gzip("log.1");
    let compressed = fs::read(rotated.path("log.1.gz")).unwrap();
    fs::write(rotated.path("log.1.gz"), &compressed[..compressed.len() - 6]).unwrap();
    let error = rotated.follower().read(&rotated.position, &mut |_, _| ()).unwrap_err();
    assert!(error.to_string().contains("log.1.gz: the gzip data is damaged"), "{error}");
}

proptest! {
    #![proptest_config(crate::testing::seeded(256))]

    #[test]
    fn every_record_comes_once_whatever_the_rotations(actions in prop::collection::vec(0..10u8, 0..28)) {
        let mut rotated = RotatedLog::with("");
        let (mut written, mut read) = (Vec::new(), Vec::new());
        for (number, action) in actions.into_iter().enumerate() {
            match action {
                0 => rotated.rotate(),
                1 => rotated.gzip("log.1"),
                2 => rotated.gzip("log.2"),
                3 => read.extend(rotated.poll()),
                4 => drop(rotated.copy()),
                5 => {
                    let text = rotated.copy();
                    rotated.replace(&text.split_inclusive('\n').skip(number % 3).collect::<String>());
                }
                _ => {
                    written.push(format!("record {number}"));
                    rotated.append("log", &format!("record {number}\n"));
                }
            }
        }
        read.extend(rotated.poll());
        prop_assert_eq!(read, written);
        prop_assert_eq!(rotated.rejected, NOTHING);
    }
}

#[test]
fn every_record_comes_once_though_times_are_out_of_order_and_files_overlap() {
    for seed in 0..std::env::var("SEEDS").map_or(130, |seeds| seeds.parse().unwrap()) {
        let (mut chance, mut rotated) = (fastrand::Rng::with_seed(seed), RotatedLog::with(""));
        let (mut written, mut read, mut archived_lines) = (Vec::new(), Vec::new(), 0);
        for round in 0..28 {
            match chance.u8(..10) {
                0 => {
                    rotated.rotate();
                    archived_lines = 0;
                }
                1..=3 => archived_lines = rotated.copy().lines().count(),
                4 | 5 => {
                    let lines = chance.usize(..=archived_lines);
                    let text = fs::read_to_string(rotated.path("log")).unwrap();
                    rotated.replace(&text.split_inclusive('\n').skip(lines).collect::<String>());
                    archived_lines -= lines;
                }
                6 => read.extend(rotated.poll()),
                _ => {
                    for _ in 0..chance.choice([1, 2, 5, 12, 50]).unwrap() {
                        written.push(format!("job{} {}", written.len(), round * 10 + chance.u32(..10)));
                        rotated.append("log", &format!("{}\n", written.last().unwrap()));
                    }
                }
            }
        }
        read.extend(rotated.poll());
        assert_eq!((read, rotated.rejected), (written, Vec::new()), "seed {seed}");
    }
}
