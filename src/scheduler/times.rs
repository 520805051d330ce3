//! Finds the records whose times contradict each other or the clock.

use jiff::{SignedDuration, Timestamp};

use crate::model::{Affects, Run};

/// A file's local times may be those of a zone that is a day ahead.
const CLOCK_AHEAD: SignedDuration = SignedDuration::from_hours(26);

/// A recorded length may have been measured on another host, or be rounded.
const TOLERANCE_SECONDS: u64 = 60;

/// The `detail` of the doubts that are found here.
pub const CONTRADICTION: &str = "times";

const REMEDY: &str = "Correct their records; `jobs` lists the runs.";

/// Repairs a run whose times cannot all be right. Call it once the run has its GPUs.
/// `recorded_seconds` is the scheduler's own length of the run, which may leave out suspension.
pub fn check_times(run: &mut Run, recorded_seconds: Option<u64>, now: Timestamp) {
    let Some(start) = run.start else {
        // A job that waits for its begin time must not stretch a report into the future.
        run.eligible = run.eligible.filter(|&time| time <= latest(now));
        if run.end > Some(latest(now)) {
            run.end = run.eligible.or(run.submit).filter(|&time| time <= latest(now));
            let effect =
                "Some jobs that never started have an end in the future, so their waits are left out.";
            run.doubt(Affects::Waits, CONTRADICTION, effect, REMEDY);
        }
        return;
    };
    let end = run.end.unwrap_or(latest(now));
    let is_possible = u64::try_from(end.as_second() - start.as_second()).is_ok_and(|span| {
        end <= latest(now) && recorded_seconds.unwrap_or(0).saturating_sub(TOLERANCE_SECONDS) <= span
    });
    if !is_possible || start < earliest(run, now) {
        distrust_times(run, recorded_seconds, now);
    }
}

/// Keeps the recorded length, and the start or else the end if that puts the run between its submission and now.
pub fn distrust_times(run: &mut Run, recorded_seconds: Option<u64>, now: Timestamp) {
    let placed = |seconds: u64| {
        let length = SignedDuration::from_secs(seconds.try_into().ok()?);
        let from_start = || Some((run.start?, run.start?.checked_add(length).ok()?));
        let from_end = || Some((run.end?.checked_sub(length).ok()?, run.end?));
        let is_past =
            |(start, end): &(Timestamp, Timestamp)| *start >= earliest(run, now) && *end <= latest(now);
        Some((seconds, from_start().filter(is_past).or_else(|| from_end().filter(is_past))?))
    };
    let (seconds, times) = recorded_seconds.and_then(placed).or_else(|| placed(0)).unzip();
    (run.seconds, run.start) = (seconds.unwrap_or(0), times.map(|(start, _)| start));
    run.end = run.end.and(times.map(|(_, end)| end));
    run.eligible = run.eligible.filter(|_| run.start.is_some());
    run.doubt(
        Affects::GpuTime,
        CONTRADICTION,
        "The start, end and length of some runs contradict each other or lie in the future. They count for their \
        recorded length, or not at all if they have none.",
        REMEDY,
    );
}

/// A submission after the end is itself wrong, so it sets no limit.
fn earliest(run: &Run, now: Timestamp) -> Timestamp {
    let submit = run.submit.filter(|&submit| submit <= run.end.unwrap_or(now));
    submit.and_then(|submit| submit.checked_sub(CLOCK_AHEAD).ok()).unwrap_or_default()
}

fn latest(now: Timestamp) -> Timestamp {
    now.checked_add(CLOCK_AHEAD).unwrap_or(now)
}

#[test]
fn run_with_impossible_times_keeps_its_recorded_length_and_gets_a_doubt() {
    let at = |second| Timestamp::from_second(second).ok();
    let (now, future) = (at(2_000_000).unwrap(), 9_000_000);
    for ((start, end, recorded), expected) in [
        ((100, 400, Some(200)), (Some(100), 300, false)),
        ((100, 400, Some(301)), (Some(100), 300, false)),
        ((100, 400, Some(900)), (Some(100), 900, true)),
        ((400, 100, Some(50)), (Some(400), 50, true)),
        ((1_900_000, 1_900_400, Some(1_995_000)), (Some(1_900_000), 0, true)),
        ((400, 100, None), (Some(400), 0, true)),
        ((100, future, Some(50)), (Some(100), 50, true)),
        ((100, future, Some(8_999_900)), (Some(100), 0, true)),
        ((future, 400, Some(50)), (Some(350), 50, true)),
        ((future, future + 50, Some(50)), (None, 0, true)),
    ] {
        let gpus = vec![crate::model::GpuCount { kind: crate::model::GpuKind::whole("a100"), count: 1 }];
        let seconds = u64::try_from(end - start).unwrap_or(0);
        let mut run = Run { submit: at(90), start: at(start), end: at(end), seconds, gpus, ..Run::default() };
        check_times(&mut run, recorded, now);
        let found = (run.start.map(Timestamp::as_second), run.seconds, !run.doubts.is_empty());
        assert_eq!(found, expected, "{start} to {end}, {recorded:?}");
    }
}
