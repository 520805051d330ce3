//! Logs each gap once, when it first appears.

use foldhash::HashSet;

use crate::model::{Gap, GapKind, Name};

/// The gaps that were logged. An effect is kept without its digits, since a count or a date changes with time.
#[derive(Default)]
pub struct GapLog(HashSet<(GapKind, Name, String)>);

impl GapLog {
    /// The memory starts anew beyond this size, which only a scheduler that keeps inventing words can reach.
    const LIMIT: usize = 10_000;

    /// New gaps that read the same share a line.
    pub fn update(&mut self, gaps: impl Iterator<Item = Gap>) {
        if self.0.len() > Self::LIMIT {
            self.0.clear();
        }
        let mut lines = HashSet::default();
        for gap in gaps {
            let gist = gap.effect.replace(|c: char| c.is_ascii_digit(), "");
            if self.0.insert((gap.gap, gap.detail.clone(), gist)) && lines.insert(gap.to_string()) {
                tracing::warn!(gap = gap.gap.word(), detail = &*gap.detail, "{gap}");
            }
        }
    }
}
