//! One line of the accounting file, in any of its layouts.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::scheduler::BadRecord;
use crate::scheduler::gridengine::values::number;

/// The fields before the category, none of which can hold a colon.
const LEADING_FIELDS: usize = 39;

/// Where Univa's `qdel_info` is among the fields after the category.
const DELETED_BY: usize = 6;

/// The fields that matter here, under the names that Open Cluster Scheduler gives them.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Record<'a> {
    pub job_number: u64,
    #[serde(default)]
    pub task_number: u64,
    #[serde(borrow)]
    pub owner: Cow<'a, str>,
    #[serde(borrow, default)]
    pub project: Cow<'a, str>,
    #[serde(borrow, default)]
    pub department: Cow<'a, str>,
    #[serde(borrow, default)]
    pub qname: Cow<'a, str>,
    #[serde(borrow, default)]
    pub hostname: Cow<'a, str>,
    #[serde(default)]
    pub submission_time: u64,
    pub start_time: u64,
    pub end_time: u64,
    #[serde(default)]
    pub failed: i64,
    #[serde(default)]
    pub exit_status: i64,
    #[serde(borrow, default)]
    pub granted_pe: Cow<'a, str>,
    pub slots: u64,
    #[serde(borrow, default)]
    pub category: Cow<'a, str>,
    #[serde(borrow, default)]
    pub pe_taskid: Cow<'a, str>,
    #[serde(default)]
    pub arid: u64,
    #[serde(borrow, default)]
    pub deleted_by: Cow<'a, str>,
    #[serde(default)]
    pub usage: Usage,
}

#[derive(Debug, Default, Clone, Copy, Deserialize, Serialize)]
pub struct Usage {
    #[serde(default)]
    pub rusage: Length,
    /// Version 9.0 calls it `usage`.
    #[serde(default, alias = "usage")]
    pub eusage: Memory,
}

#[derive(Debug, Default, Clone, Copy, Deserialize, Serialize)]
pub struct Length {
    /// The seconds from start to end, suspension included. 0 if not recorded, as for some failed jobs.
    #[serde(default)]
    pub ru_wallclock: f64,
}

#[derive(Debug, Default, Clone, Copy, Deserialize, Serialize)]
pub struct Memory {
    #[serde(default)]
    pub maxvmem: f64,
}

/// The field, or `None` if it is empty or a placeholder such as `NONE`.
pub fn given(field: &str) -> Option<&str> {
    Some(field).filter(|field| !["", "NONE", "UNKNOWN", "(null)"].contains(field))
}

impl<'a> Record<'a> {
    pub fn parse(line: &'a str) -> Result<Self, BadRecord> {
        if !line.trim_start().starts_with('{') {
            return Self::from_colons(line.trim_end());
        }
        serde_json::from_str(line).map_err(|cause| {
            let cause: String = cause.to_string().replace(" line 1", "").chars().take(120).collect();
            BadRecord::new(format!("not a JSON accounting record: {}", cause.escape_debug()))
        })
    }

    /// Reads `gpu.q:gpu01:lab:alice:serial:2:sge:0:1798217475:…:-l gpu=1:0.000000:NONE:3190784.000000:0:0`.
    fn from_colons(line: &'a str) -> Result<Self, BadRecord> {
        let too_few = || {
            let count = line.split(':').count();
            BadRecord::new(format!("it has {count} fields, and an accounting record has at least 43"))
        };
        let (mut leading, mut rest) = ([""; LEADING_FIELDS], line);
        for field in &mut leading {
            let end = rest.bytes().position(|byte| byte == b':').ok_or_else(too_few)?;
            (*field, rest) = (&rest[..end], &rest[end + 1..]);
        }
        // Counted from 1, as in accounting(5).
        let field = |position: usize| leading[position - 1];
        let signed = |name, text: &str| text.parse().map_err(|_| BadRecord::field(name, text));
        let figure = |text: &str| text.parse().ok().filter(|figure: &f64| figure.is_finite()).unwrap_or(0.0);
        let job_number = number("job_number", field(6))?;
        if has_second_record(line) {
            return Err(BadRecord::new(
                "it holds several records, or a piece of one; end each with a line feed",
            ));
        }
        let is_in_seconds = matches!(field(9).len(), 9 | 10);
        let (category, after) =
            split_category(rest, is_in_seconds).ok_or_else(|| match rest.split(':').nth(3) {
                None => too_few(),
                Some(_) => BadRecord::field("iow, pe_taskid and maxvmem after the category", rest),
            })?;
        let mut trailing = [""; DELETED_BY + 1];
        trailing.iter_mut().zip(after.split(':')).for_each(|(slot, field)| *slot = field);
        let [_iow, pe_taskid, maxvmem, arid, .., deleted_by] = trailing;
        Ok(Self {
            job_number,
            // Some versions write -1 for a job that is no array.
            task_number: if field(36) == "-1" { 0 } else { number("task_number", field(36))? },
            owner: field(4).into(),
            project: field(32).into(),
            department: field(33).into(),
            qname: field(1).into(),
            hostname: field(2).into(),
            submission_time: number("submission_time", field(9))?,
            start_time: number("start_time", field(10))?,
            end_time: number("end_time", field(11))?,
            failed: signed("failed", field(12))?,
            // Some versions print -1 as the largest unsigned number.
            exit_status: signed("exit_status", field(13))
                .or_else(|_| number("exit_status", field(13)).map(u64::cast_signed))?,
            granted_pe: field(34).into(),
            slots: number("slots", field(35))?,
            category: category.into(),
            pe_taskid: pe_taskid.into(),
            arid: if arid.is_empty() { 0 } else { number("arid", arid)? },
            deleted_by: deleted_by.into(),
            usage: Usage {
                rusage: Length { ru_wallclock: figure(field(14)) },
                eusage: Memory { maxvmem: figure(maxvmem) },
            },
        })
    }
}

/// Whether `owner:name:7:sge:0:1798217475:1798217480:1798217580:0:` occurs later in the line than its usual place. A
/// full disk leaves a piece of a record, and the next record follows on the same line.
fn has_second_record(line: &str) -> bool {
    fn is_digits(text: &str, lengths: RangeInclusive<usize>) -> bool {
        lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
    }
    let is_time = |text: &str| is_digits(text, 9..=16);
    let is_signed = |text: &str, most| is_digits(text.strip_prefix('-').unwrap_or(text), 1..=most);
    let is_head = |[job, account, priority, submit, start, end, failed, status, seconds, _]: [&str; 10]| {
        // Usage figures can look like the times of a job that never started, so also require a letter in the account.
        let never_started = || {
            start == "0" && is_digits(end, 1..=20) && account.bytes().any(|byte| byte.is_ascii_alphabetic())
        };
        is_time(submit)
            && (is_time(start) && is_time(end) || never_started())
            && is_digits(job, 1..=20)
            && is_signed(priority, 4)
            && is_signed(failed, 20)
            && is_signed(status, 20)
            && seconds.parse::<f64>().is_ok()
    };
    let mut window = [""; 10];
    line.split(':').skip(6).any(|field| {
        window.rotate_left(1);
        window[9] = field;
        is_head(window)
    })
}

/// Splits off the category. Its colons are not escaped, so its end is found by what follows: `0.000000:NONE:3190784`.
///
/// A user can put that very text in a request. In the layouts with times in seconds, no user text follows the category,
/// so the last match is the true one. In the others the command line follows, so the first is taken.
fn split_category(text: &str, is_in_seconds: bool) -> Option<(&str, &str)> {
    let is_number =
        |field: &str| !field.is_empty() && field.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let is_task = |field: &str| {
        field == "NONE"
            || field.split_once('.').is_some_and(|(number, host)| is_number(number) && !is_number(host))
    };
    let mut ends = memchr::memchr_iter(b':', text.as_bytes()).filter(|colon| {
        let mut fields = text[colon + 1..].split(':');
        fields.next().is_some_and(|iow| is_number(iow) && iow.contains('.'))
            && fields.next().is_some_and(is_task)
            && fields.next().is_some_and(is_number)
    });
    let end = if is_in_seconds { ends.next_back() } else { ends.next() }?;
    Some((&text[..end], &text[end + 1..]))
}
