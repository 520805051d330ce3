//! Matches the tasks of arrays between files with `JobID`, where a task is `10_1`, and with `JobIDRaw`, where it is `13`.
//!
//! The components of a heterogeneous job are matched in the same way.
//! Nothing but the other columns links the two. Tasks that agree in all of those are interchangeable in every total.

use std::collections::VecDeque;

use super::record::{Cut, Flags, Record, agree};

/// Merges each run that has only a raw id with the task that it is, and marks those that may be one.
pub fn merge(runs: &mut Vec<Record>) {
    let have_submit = runs.iter().all(|run| run.is(Flags::HAS_SUBMIT));
    // In minutes, as one file may lack the seconds.
    let submit = move |run: &Record| if have_submit { run.submit / 60 } else { 0 };
    if runs.iter().any(|run| run.task().is_some()) {
        // The surest matches go first.
        match_by(runs, |run| (submit(run), run.start, run.end), |_| true);
        match_by(runs, |run| (submit(run), run.start, 0), |run| run.start > 0);
        match_by(runs, |run| (submit(run), 0, run.end), |run| run.start > 0);
        match_by(runs, |run| (submit(run), 0, 0), |run| run.start_cut > Cut::No);
        match_by(runs, |run| (submit(run), 0, 0), |run| run.start == 0 && have_submit);
    }
    runs.sort_unstable_by_key(|run| (submit(run), run.size, run.start));
    for alike in runs.chunk_by_mut(|a, b| (submit(a), a.size) == (submit(b), b.size)) {
        mark_repeats(alike);
        mark_arrays(alike);
    }
}

fn is_unmatched(run: &Record) -> bool {
    (run.is(Flags::RAW_ID) || run.task().is_some())
        && !run.flags.intersects(Flags::MATCHED | Flags::MERGED_AWAY)
}

/// Among the runs with the same `key`, finds the other half of each that `seeks` one.
fn match_by(
    runs: &mut Vec<Record>,
    key: impl Fn(&Record) -> (u32, u32, u32),
    seeks: impl Fn(&Record) -> bool,
) {
    // Tasks get their raw ids in the order in which they start, but the last has the array's.
    let arrays =
        foldhash::HashSet::from_iter(runs.iter().filter(|run| run.task().is_some()).map(|run| run.job));
    runs.sort_unstable_by_key(|run| (key(run), run.nodes, run.start, arrays.contains(&run.job), run.id()));
    for group in runs.chunk_by_mut(|a, b| key(a) == key(b)).filter(|group| group.len() > 1) {
        let (mut raw, mut named): (VecDeque<_>, VecDeque<_>) = (0..group.len())
            .filter(|&at| is_unmatched(&group[at]))
            .partition(|&at| group[at].is(Flags::RAW_ID));
        for at in 0..group.len() {
            let run = group[at];
            if !is_unmatched(&run) || !seeks(&run) {
                continue;
            }
            let others = if run.is(Flags::RAW_ID) { &mut named } else { &mut raw };
            let found = others
                .iter()
                .position(|&other| is_unmatched(&group[other]) && is_same_task(&run, &group[other]));
            if let Some(other) = found.and_then(|position| others.remove(position)) {
                group[at] = run.merged(&group[other]);
                group[at].flags |= Flags::MATCHED;
                group[other].flags |= Flags::MERGED_AWAY;
            }
        }
    }
    runs.retain(|run| !run.is(Flags::MERGED_AWAY));
}

/// Stricter than `is_same_run`: times may differ only where a file can have cut them.
fn is_same_task(run: &Record, other: &Record) -> bool {
    let (first, last) = if run.start <= other.start { (run, other) } else { (other, run) };
    let fit = match (first.start, last.start) {
        (0, 0) => true,
        // A row that waits fits many, so it takes only what is left.
        (0, _) => run.start == 0 && first.end <= last.start,
        _ => {
            let is_cut = last.start_cut > Cut::No && last.start <= first.end;
            (first.is_same_time(last, |run| run.start) || is_cut)
                && first.ends_fit(last)
                && agree(first.nodes, last.nodes)
        }
    };
    fit && first.outcome.zip(last.outcome).is_none_or(|(a, b)| a == b) && run.is_same_run(other)
}

/// A task and a raw id that ran at once, and that no file has both of, may be one run whose rows disagree.
fn mark_repeats(by_start: &mut [Record]) {
    let mut longest = [None::<Record>; 2];
    for run in by_start.iter_mut().filter(|run| run.start > 0 && is_unmatched(run)) {
        let side = usize::from(run.is(Flags::RAW_ID));
        let may_be = |other: Record| {
            other.overlaps(run) && other.has_same_owner(run) && other.has_same_submit(run) != Some(false)
        };
        if longest[1 - side].is_some_and(may_be) {
            run.flags |= Flags::MAY_BE_REPEATED;
        }
        longest[side] = longest[side].filter(|longest| longest.end > run.end).or(Some(*run));
    }
}

/// The tasks that start get later ids, while the array keeps its own. Plain jobs start in the order of their ids.
fn mark_arrays(alike: &mut [Record]) {
    let started = alike.iter().filter(|run| run.start > 0 && run.is(Flags::RAW_ID));
    let Some(first) = started.min_by_key(|run| run.job).copied() else { return };
    for run in alike.iter_mut().filter(|run| run.start == 0 && run.is(Flags::RAW_ID) && run.job < first.job) {
        run.flags.set(
            Flags::LIKELY_ARRAY,
            run.has_same_owner(&first) && run.has_same_submit(&first) == Some(true),
        );
    }
}
