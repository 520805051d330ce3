//! A full disk leaves a piece of a record, and the next record follows on the same line.

use super::Printed;

/// The lengths of `first` at which `jobs` gives a run that is neither of the two, or loses one without a word.
pub fn silent_misreads(first: &str, second: &str, jobs: impl Fn(&str) -> Printed) -> Vec<usize> {
    let both = jobs(&format!("{first}{second}")).ok().rows();
    assert_eq!(both.len(), 2);
    let is_misread = |cut: &usize| {
        let printed = jobs(&format!("{}{second}", &first[..*cut]));
        let rows = printed.rows();
        rows.iter().any(|row| !both.contains(row)) || printed.succeeded && rows != both
    };
    (1..first.len()).filter(is_misread).collect()
}
