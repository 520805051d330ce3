//! Lists of nodes.

use compact_str::format_compact;

use super::{given, split_outside};
use crate::model::Name;
use crate::scheduler::BadRecord;

const MAX_HOSTS: u64 = 250_000;
/// The longest name that DNS allows.
const MAX_NAME_BYTES: usize = 253;

/// Expands `gpu[01-03,7],rack[1-2]n[1-4]`.
pub fn expand(text: &str) -> Result<Vec<Name>, BadRecord> {
    let Some(text) = given(text) else { return Ok(Vec::new()) };
    // Most jobs have one node.
    if text.len() <= MAX_NAME_BYTES && !text.contains(['[', ']', ',']) {
        return Ok(vec![text.into()]);
    }
    let mut hosts = Vec::new();
    for pattern in split_outside(text, b'[', b']') {
        let parts = parts(pattern).ok_or_else(|| BadRecord::field("a list of nodes", text))?;
        let count = parts.iter().map(Part::count).fold(1, u64::saturating_mul);
        if count.saturating_add(hosts.len() as u64) > MAX_HOSTS {
            return Err(BadRecord::new(format!("a list names more than {MAX_HOSTS} nodes")));
        }
        hosts.extend(parts.iter().fold(vec![Name::default()], |fronts, part| part.after(&fronts)));
    }
    Ok(hosts)
}

/// Some text, and the numbers in the brackets that follow it, if any do.
struct Part<'a> {
    text: &'a str,
    ranges: Vec<Range>,
}

struct Range {
    first: u64,
    last: u64,
    width: usize,
}

fn parts(pattern: &str) -> Option<Vec<Part<'_>>> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let range = Range { first: first.parse().ok()?, last: last.parse().ok()?, width: first.len() };
        (range.first <= range.last).then_some(range)
    };
    let parts: Vec<_> = (pattern.split_inclusive(']'))
        .map(|piece| match piece.strip_suffix(']') {
            Some(piece) => {
                let (text, ranges) = piece.split_once('[')?;
                Some(Part { text, ranges: ranges.split(',').map(range).collect::<Option<_>>()? })
            }
            None => (!piece.contains('[')).then_some(Part { text: piece, ranges: Vec::new() }),
        })
        .collect::<Option<_>>()?;
    let widest = |part: &Part<'_>| part.ranges.iter().map(|range| range.width).max().unwrap_or(0);
    (parts.iter().map(|part| part.text.len() + widest(part)).sum::<usize>() <= MAX_NAME_BYTES)
        .then_some(parts)
}

impl Part<'_> {
    fn count(&self) -> u64 {
        let sizes = self.ranges.iter().map(|range| (range.last - range.first).saturating_add(1));
        sizes.fold(0, u64::saturating_add).max(1)
    }

    fn after(&self, fronts: &[Name]) -> Vec<Name> {
        let text = self.text;
        let mut names = Vec::new();
        for front in fronts {
            if self.ranges.is_empty() {
                names.push(format_compact!("{front}{text}"));
            }
            for &Range { first, last, width } in &self.ranges {
                names.extend((first..=last).map(|number| format_compact!("{front}{text}{number:0width$}")));
            }
        }
        names
    }
}
