//! Converts the captures of earlier releases to the current format. What they lack is left empty, meaning unknown.

use regex::bytes::Regex;

use super::rest::endpoint;
use super::text::{config, limits, queries, squeue};
use crate::source::capture::Capture;
use crate::source::{Exit, lossy};

/// How many fields earlier releases asked `squeue` for.
const EARLIER_FIELDS: [usize; 2] = [27, 39];

pub fn upgrade(capture: &mut Capture) {
    let separator = capture.separator.clone();
    for fields in EARLIER_FIELDS {
        rewrite(capture, queries::JOBS.name, |jobs| with_all_fields(jobs, fields, &separator));
    }
    rewrite(capture, queries::QOS.name, |rows| with_more_columns(rows, 12, limits::QOS_FIELDS.len()));
    rewrite(capture, queries::ASSOCIATIONS.name, |rows| {
        with_more_columns(rows, 9, limits::ASSOCIATION_FIELDS.len())
    });
    rewrite(capture, endpoint::JOBS.name, with_listed_gres_detail);

    // Earlier releases read the tree of accounts from the answer on limits.
    if capture.answer(endpoint::ACCOUNT_PARENTS.name).is_err()
        && let Ok((answer, exit)) = capture.answer(endpoint::ASSOCIATIONS.name)
    {
        capture.insert(endpoint::ACCOUNT_PARENTS.name, answer.to_vec(), exit.clone());
    }

    // Releases before 0.2.0 did not ask who the user is where sacctmgr hides slurmdbd's `PrivateData`.
    let database = capture.answer(queries::DATABASE_CONFIG.name);
    let needs_user = database.is_ok_and(|(text, _)| config::copies_private_data(&lossy(text)));
    if needs_user && capture.answer(queries::IDENTITY.name).is_err() {
        for query in [queries::IDENTITY, queries::ADMIN_LEVEL] {
            capture.insert(query.name, Vec::new(), Exit::SUCCESS);
        }
    }
}

/// `change` gives `None` for an answer that is in today's form.
fn rewrite(capture: &mut Capture, name: &str, change: impl FnOnce(&[u8]) -> Option<Vec<u8>>) {
    if let Ok((answer, exit)) = capture.answer(name)
        && let Some(changed) = change(answer)
    {
        capture.insert(name, changed, exit.clone());
    }
}

/// Pads `squeue` records of `earlier` fields with empty ones. A field may hold newlines, but a longer record never has
/// one right after that many fields, as its next field is a time.
fn with_all_fields(jobs: &[u8], earlier: usize, separator: &str) -> Option<Vec<u8>> {
    let missing = separator.repeat(squeue::FIELDS.len() - earlier) + "\n";
    let (mut upgraded, mut fields, mut is_changed) = (Vec::new(), 0, false);
    for line in jobs.split_inclusive(|&byte| byte == b'\n') {
        fields += memchr::memmem::find_iter(line, separator).count();
        let text = line.trim_ascii_end();
        if fields == earlier && text.ends_with(separator.as_bytes()) && line.ends_with(b"\n") {
            upgraded.extend([text, missing.as_bytes()].concat());
            (fields, is_changed) = (0, true);
        } else if fields > earlier && !is_changed {
            return None;
        } else {
            upgraded.extend(line);
        }
    }
    Some(upgraded)
}

/// Pads the lines of `sacctmgr` that have `earlier` fields with empty ones.
fn with_more_columns(rows: &[u8], earlier: usize, now: usize) -> Option<Vec<u8>> {
    let row = Regex::new(&format!(r"(?mR-u)^(?:[^|\n]*\|){{{}}}[^|\r\n]*$", earlier - 1)).ok()?;
    let padded = format!("${{0}}{}", "|".repeat(now - earlier));
    row.is_match(rows).then(|| row.replace_all(rows, padded.as_bytes()).into_owned())
}

/// Makes `gres_detail` a list. The first release's `--anonymize` joined the nodes' entries into one string.
fn with_listed_gres_detail(jobs: &[u8]) -> Option<Vec<u8>> {
    let joined = Regex::new(r#""gres_detail":("[^"]*")"#).ok()?;
    joined.is_match(jobs).then(|| joined.replace_all(jobs, br#""gres_detail":[$1]"#).into_owned())
}
