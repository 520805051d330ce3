//! Seeded random histories, written as `sacct` would, and what a sum over them needs.

use std::fmt::Write;

use jiff::tz::TimeZone;

/// It has summer time, so days and months differ in length.
pub const ZONE: &str = "Europe/Berlin";
/// Each with the slices of an instance, and its price in thousandths.
pub const TYPES: [(&str, i64, i64); 3] =
    [("a100", 0, 1505), ("h100", 0, 4000), ("nvidia_a100_3g.20gb", 3, 333)];
pub const PRICES: &str = "--price=A100=1.505,h100=4,3g.20gb=.333";

pub struct Job {
    pub id: usize,
    pub account: &'static str,
    pub gpu_type: usize,
    pub count: i64,
    pub eligible: i64,
    /// `None` if it was cancelled while it waited.
    pub start: Option<i64>,
    pub end: i64,
}

impl Job {
    pub fn held(&self, period: [i64; 2]) -> i64 {
        self.start.map_or(0, |start| self.count * (self.end.min(period[1]) - start.max(period[0])).max(0))
    }

    pub fn waited(&self, period: [i64; 2]) -> i64 {
        self.count * (self.start.unwrap_or(self.end).min(period[1]) - self.eligible.max(period[0])).max(0)
    }
}

pub fn midnight(year: i16, month: i8, day: i8) -> i64 {
    let zone = TimeZone::get(ZONE).unwrap();
    zone.to_timestamp(jiff::civil::date(year, month, day).at(0, 0, 0, 0)).unwrap().as_second()
}

/// Of 2025, from 1 to 12.
pub fn month(number: i8) -> [i64; 2] {
    [
        midnight(2025, number, 1),
        if number == 12 { midnight(2026, 1, 1) } else { midnight(2025, number + 1, 1) },
    ]
}

/// Runs and waits last from a second to weeks.
pub fn jobs(seed: u64, count: usize, period: [i64; 2]) -> Vec<Job> {
    let mut dice = fastrand::Rng::with_seed(seed);
    let job = |id| {
        let eligible = dice.i64(period[0]..period[1]);
        let [wait, length] = [(); 2].map(|()| dice.i64(0..1 << 21) >> dice.u32(..20));
        let start = (dice.u8(..10) > 0).then_some(eligible + wait);
        Job {
            id,
            account: ["physics", "chem", "bio"][dice.usize(..3)],
            gpu_type: dice.usize(..TYPES.len()),
            count: [1, 1, 2, 4, 8, 16, 70][dice.usize(..7)],
            eligible,
            start,
            end: start.map_or(eligible + wait, |start| start + 1 + length),
        }
    };
    (1..=count).map(job).collect()
}

pub fn sacct(jobs: &[Job]) -> String {
    let mut text =
        "JobID|User|Account|Partition|QOS|State|Submit|Eligible|Start|End|AllocTRES|ReqTRES\n".to_owned();
    for job in jobs {
        let tres = format!("gres/gpu:{}={1},gres/gpu={1},node=1", TYPES[job.gpu_type].0, job.count);
        let (state, start, held) = job
            .start
            .map_or(("CANCELLED", "None".to_owned(), ""), |start| ("COMPLETED", start.to_string(), &tres));
        let Job { id, account, eligible, end, .. } = job;
        let submit = eligible - 50;
        writeln!(
            text,
            "{id}|ann|{account}|gpu|normal|{state}|{submit}|{eligible}|{start}|{end}|{held}|{tres}"
        )
        .unwrap();
    }
    text
}
