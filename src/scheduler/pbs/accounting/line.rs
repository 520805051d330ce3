//! The parts of a line of the accounting log. PBS escapes nothing, so fields are found by their place.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::scheduler::BadRecord;
use crate::source::lossy;

/// Reads `12/29/2026 15:08:30;E;8.pbs01;user=bob group=lab ...`.
pub struct Line<'a> {
    /// The seconds that the server's local time would be in UTC.
    pub local_time: i64,
    pub date: &'a str,
    pub kind: char,
    pub id: &'a str,
    pub text: &'a str,
}

impl<'a> Line<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let mut parts = line.splitn(4, ';');
        let (date, kind, id, text) = (parts.next()?, parts.next()?, parts.next()?, parts.next()?);
        let local = DateTime::strptime("%m/%d/%Y %H:%M:%S", date).ok()?;
        let local_time = Offset::UTC.to_timestamp(local).ok()?.as_second();
        Some(Self { local_time, date, kind: kind.parse().ok().filter(char::is_ascii_alphabetic)?, id, text })
    }

    /// Whether the line describes a job, and so holds text that its user wrote.
    pub fn has_job(&self) -> bool {
        // Older releases name only the queue in a `Q` record.
        "SsucEeR".contains(self.kind) || self.kind == 'Q' && !self.text.starts_with("queue=")
    }

    /// Whether another record begins within the line, as it does after one that a full disk has cut off.
    pub fn has_another_record(&self) -> bool {
        let has_kind = |at: usize| {
            matches!(
                self.text.as_bytes().get(at.saturating_sub(3)..at + 3),
                Some([b':', _, _, b';', _, b';'])
            )
        };
        self.id.contains('/') || self.text.match_indices(';').any(|(at, _)| has_kind(at))
    }

    pub fn ends_run(&self) -> bool {
        matches!(self.kind, 'E' | 'R')
    }

    /// Whether the record goes on in another line, as its account or project has a line break.
    pub fn is_broken(&self) -> bool {
        self.has_job() && matches!(self.job(), Ok(None))
    }

    /// `None` if the line ends before the record does.
    pub fn job(&self) -> Result<Option<JobFields<'a>>, BadRecord> {
        let text = self.text;
        // Users write the account and project before these two times, and the resources after them.
        let is_anchor = |&(at, key): &(usize, &str)| {
            text[at + key.len()..]
                .trim_start_matches(|letter: char| letter.is_ascii_digit())
                .starts_with(" qtime=")
        };
        let mut anchors = text.match_indices(" ctime=").filter(is_anchor);
        let Some((anchor, _)) = anchors.next() else { return Ok(None) };
        // A run's `S` and `E` have the same account, so one that imitates the end of an `E` shows in the `S`.
        if anchors.next().is_some() || self.kind == 'S' && text[anchor..].contains(" end=") {
            return Err(BadRecord::new(
                "its account or a resource imitates the fields of a record, so it is not counted",
            ));
        }
        let queue = text[..anchor].rfind(" queue=").ok_or(BadRecord::new("it has no queue"))?;
        let (owner, rest) = text.split_at(queue);
        let (rest, ending) = match rest.rfind(" end=").filter(|_| self.ends_run()) {
            Some(end) => rest.split_at(end),
            None if self.ends_run() => return Ok(None),
            None => (rest, ""),
        };
        let (middle, resources) = rest.split_at(rest.find(" Resource_List.").unwrap_or(rest.len()));
        let names = owner.rsplit_once(" jobname=").map_or(owner, |(names, _)| names);
        let project = match names.strip_suffix('"').and_then(|quoted| quoted.rsplit_once(" project=\"")) {
            Some((_, project)) => project,
            None => names
                .rsplit_once(" project=")
                .and_then(|(_, rest)| rest.split(' ').next())
                .unwrap_or_default(),
        };
        let user = Fields(owner).get("user").ok_or(BadRecord::new("it has no user"))?;
        Ok(Some(JobFields {
            user,
            project,
            middle: Fields(middle),
            resources: Fields(resources),
            ending: Fields(ending),
        }))
    }
}

pub struct JobFields<'a> {
    pub user: &'a str,
    pub project: &'a str,
    /// From `queue` to `exec_vnode`. No user writes any of it.
    pub middle: Fields<'a>,
    pub resources: Fields<'a>,
    /// From `end` on.
    pub ending: Fields<'a>,
}

/// Pairs like `start=1798582101`, separated by spaces.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a str);

impl<'a> Fields<'a> {
    pub fn iter(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.split(' ').filter_map(|pair| pair.split_once('='))
    }

    pub fn get(self, key: &str) -> Option<&'a str> {
        self.0.split(' ').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }

    /// `None` for the time 0, which is that of an event that has not happened.
    pub fn time(self, key: &str) -> Result<Option<Timestamp>, BadRecord> {
        let text = self.get(key).ok_or_else(|| BadRecord::new(format!("it has no {key}")))?;
        let time = text.parse().ok().and_then(|second| Timestamp::from_second(second).ok());
        time.map(|time| Some(time).filter(|time| time.as_second() > 0))
            .ok_or_else(|| BadRecord::field(key, text))
    }
}

pub fn is_record(line: &[u8]) -> bool {
    Line::parse(&lossy(line)).is_some()
}

/// When a line was written, if it says so in seconds since 1970.
pub fn record_time(line: &[u8]) -> Option<Timestamp> {
    let text = lossy(line);
    let line = Line::parse(&text)?;
    let job = line.job().ok()??;
    let (fields, key) = match line.kind {
        'E' | 'R' => (job.ending, "end"),
        'S' => (job.middle, "start"),
        'Q' => (job.middle, "qtime"),
        _ => return None,
    };
    fields.time(key).ok()?
}

/// Drops the `a` records, as they show every attribute that was altered, `Variable_List` included.
pub fn without_alterations(log: &[u8]) -> Vec<u8> {
    let mut is_alteration = true;
    let is_kept = |line: &&[u8]| {
        is_alteration = Line::parse(&lossy(line)).map_or(is_alteration, |line| line.kind == 'a');
        !is_alteration
    };
    Vec::from_iter(log.split_inclusive(|&byte| byte == b'\n').filter(is_kept)).concat()
}
