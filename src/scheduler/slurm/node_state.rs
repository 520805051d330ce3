//! What a node's state means for new jobs.

use crate::model::Condition;

/// Such as `MIXED+DRAIN`: a base state, then flags.
pub struct NodeState<'a>(Vec<&'a str>);

/// Before 21.08, and in `sinfo`, a mark after the base state stands for a flag.
const MARKS: [(char, &str); 8] = [
    ('*', "NOT_RESPONDING"),
    ('~', "POWERED_DOWN"),
    ('#', "POWERING_UP"),
    ('%', "POWERING_DOWN"),
    ('!', "POWER_DOWN"),
    ('$', "MAINTENANCE"),
    ('^', "REBOOT_ISSUED"),
    ('-', "PLANNED"),
];

impl<'a> NodeState<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut words = Vec::new();
        for part in text.split('+') {
            let word = part.trim_end_matches(|c: char| !c.is_ascii_alphabetic());
            let marks = &part[word.len()..];
            words.push(word);
            words.extend(
                MARKS
                    .iter()
                    .filter(|(mark, _)| marks.chars().any(|other| other == *mark))
                    .map(|&(_, flag)| flag),
            );
        }
        Self(words)
    }

    pub fn has(&self, word: &str) -> bool {
        self.0.contains(&word)
    }

    fn has_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.has(word))
    }

    pub fn condition(&self) -> Condition {
        // A state that is not known to take jobs, such as DOWN or UNKNOWN, is taken not to.
        let in_service = self.has_any(&["IDLE", "MIXED", "ALLOCATED"]);
        if !in_service || self.has_any(&["DRAIN", "FAIL", "INVALID_REG", "COMPLETING"]) {
            Condition::Unavailable
        } else if self.has_any(&["POWERED_DOWN", "POWERING_DOWN", "POWERING_UP", "POWER_UP", "REBOOT_ISSUED"])
            // A busy node that is to power down later still takes jobs.
            || (self.has("POWER_DOWN") && self.has("IDLE"))
        {
            Condition::PoweredDown
        } else if self.has("NOT_RESPONDING") {
            Condition::Unavailable
        } else {
            Condition::Up
        }
    }
}
