//! Gives damaged answers to every query of every scheduler. No input may make this panic.

use jiff::Timestamp;

use super::{Cluster, Context, Drivers, RecordCounts};
use crate::model::{Run, Snapshot};
use crate::source::capture::Capture;
use crate::source::{Backend, Exit};

/// Replays and anonymizes a capture. Queries that the capture lacks are answered with `other`.
pub fn replay(mut capture: Capture, other: &[u8]) -> Option<(Snapshot, Vec<Run>)> {
    let drivers = Drivers::default();
    let driver = drivers.named(&capture.scheduler)?;
    driver.upgrade(&mut capture);
    for query in driver.queries() {
        if capture.answer(query).is_err() {
            capture.insert(query, other.to_vec(), Exit::SUCCESS);
        }
    }
    let plain = Context::new(Backend::Replay(capture.clone()));
    let context = Context { pending_detail: true, wants_holdings: true, reads_samples: true, ..plain };
    driver.anonymize(&capture, &context);
    let cluster = driver.connect(&context).ok()?;
    for source in Cluster::LIVE_SOURCES {
        _ = cluster.refresh(source, &mut RecordCounts::default());
    }
    let mut runs =
        cluster.recent_runs(Timestamp::UNIX_EPOCH, &mut RecordCounts::default()).unwrap_or_default();
    _ = cluster.history().prepare(&mut runs);
    _ = cluster.history().account_tree().map(|tree| tree.map(|tree| tree.sub_accounts("root").count()));
    _ = cluster.history().capacity(Timestamp::UNIX_EPOCH, Timestamp::MAX);
    Some((cluster.snapshot(|_| true), runs))
}

#[test]
fn no_damage_to_real_answers_makes_anything_panic() {
    let troubles = "0 -1 18446744073709551615 9223372036854775807 1e308 NaN 0.5 : , < ( [ { \" / * @ é ... ";
    let troubles: Vec<_> = troubles.split(' ').collect();
    let words = regex::Regex::new(r"[0-9.]+|gpu[a-z_]*").unwrap();
    let mut random = fastrand::Rng::with_seed(5);
    for folder in Drivers::default().all().iter().flat_map(|driver| driver.fixtures()) {
        let path = |name: &str| format!("{}/tests/fixtures/{folder}/{name}", env!("CARGO_MANIFEST_DIR"));
        let read = |name: &str| match std::fs::File::open(path(name) + ".gz") {
            Ok(compressed) => std::io::read_to_string(flate2::read::GzDecoder::new(compressed)),
            Err(_) => std::fs::read_to_string(path(name)),
        };
        let whole = Capture::from_files(|name| Ok(read(name)?.into_bytes().into())).unwrap();
        assert!(replay(whole.clone(), b"").unwrap().0.inventory.is_some(), "{folder}");
        for query in Drivers::default().all().iter().flat_map(|driver| driver.queries()) {
            let Ok(answer) = read(&format!("{query}.txt")) else { continue };
            for one_in in [4, 30, 200] {
                let damaged = words.replace_all(&answer, |word: &regex::Captures<'_>| {
                    if random.u8(..one_in) == 0 { troubles[random.usize(..troubles.len())] } else { &word[0] }
                        .to_owned()
                });
                let mut capture = whole.clone();
                capture.insert(query, damaged.as_bytes().to_vec(), Exit::SUCCESS);
                replay(capture, damaged.as_bytes());
            }
        }
    }
}
