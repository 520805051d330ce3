//! How far back slurmdbd keeps records.
//!
//! From 23.02 on, it purges the records that ended before the purge date. 22.05 purges the finished jobs that were
//! submitted before it, and the finished events and reservations that began before it. So there, time after the purge
//! date is lost too, for as long as such a record can have lasted.

use jiff::{SignedDuration, Timestamp, ToSpan, ZonedDateTime};

use super::transport::DatabaseConfig;
use crate::model::{Gap, GapKind, Inventory, Name};
use crate::scheduler::Horizon;

/// What is assumed where Slurm sets no limit: the longest wait and run of a job, and the longest outage.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(7 * 24);
const LONGEST_RUN: SignedDuration = SignedDuration::from_hours(30 * 24);
const LONGEST_OUTAGE: SignedDuration = SignedDuration::from_hours(90 * 24);

/// The longest time from a GPU job's submission to its end, by the partitions' `MaxTime`.
pub fn longest_job(inventory: &Inventory) -> SignedDuration {
    let has_gpus = |name: &Name| {
        inventory.nodes.iter().flat_map(|node| &node.partitions).any(|names| names.contains(name))
    };
    let limits = inventory.partitions.iter().filter(|partition| has_gpus(&partition.name)).map(|partition| {
        let limit = partition.max_job_seconds.and_then(|seconds| i64::try_from(seconds).ok());
        limit.map_or(LONGEST_RUN, SignedDuration::from_secs)
    });
    limits.max().unwrap_or(LONGEST_RUN).saturating_add(LONGEST_WAIT)
}

pub struct Purges<'a> {
    pub database: &'a DatabaseConfig,
    pub now: ZonedDateTime,
}

impl Purges<'_> {
    /// `longest_job` is the longest time from a submission to an end.
    pub fn jobs(&self, longest_job: SignedDuration) -> Option<Horizon> {
        let after = self.database.purge_jobs_after.as_deref()?;
        let mut cause = format!("slurmdbd.conf has PurgeJobAfter={after}");
        if self.database.purges_by_start {
            let date = horizon(after, &self.now, SignedDuration::ZERO)?;
            cause +=
                &format!(", and Slurm 22.05 purges each job submitted before {date:.0}, however late it ran");
        }
        Some(Horizon { time: self.before(after, longest_job)?, cause, is_certain: true })
    }

    pub fn steps(&self) -> Option<Timestamp> {
        self.before(self.database.purge_steps_after.as_deref()?, SignedDuration::ZERO)
    }

    pub fn events(&self) -> Option<Timestamp> {
        self.before(self.database.purge_events_after.as_deref()?, LONGEST_OUTAGE)
    }

    pub fn reservations(&self) -> Option<Timestamp> {
        self.before(self.database.purge_reservations_after.as_deref()?, LONGEST_OUTAGE)
    }

    pub fn gaps(&self, longest_job: SignedDuration) -> Vec<Gap> {
        let DatabaseConfig { purge_events_after, purge_reservations_after, .. } = self.database;
        let of_outages = [
            ("events", "down", self.events(), "PurgeEventAfter", purge_events_after),
            ("reservations", "maintenance", self.reservations(), "PurgeResvAfter", purge_reservations_after),
        ];
        let of_outages = of_outages.into_iter().filter_map(|(detail, state, time, setting, after)| {
            let effect = format!(
                "`report` cannot tell idle from {state} before {:.0}, as slurmdbd.conf has {setting}={}.",
                time?,
                after.as_ref()?
            );
            Some(Gap { gap: GapKind::Purge, detail: detail.into(), effect, remedy: None })
        });
        self.jobs(longest_job).iter().map(Horizon::gap).chain(of_outages).collect()
    }

    fn before(&self, purge_after: &str, longest: SignedDuration) -> Option<Timestamp> {
        horizon(
            purge_after,
            &self.now,
            if self.database.purges_by_start { longest } else { SignedDuration::ZERO },
        )
    }
}

/// Reads `12 months`, `30 days*` or `NONE`. slurmdbd purges at the start of each month, day or hour, and counts back
/// from then. The horizon is `later_by` after that date, but not after the purge, which spared what had not ended.
fn horizon(purge_after: &str, now: &ZonedDateTime, later_by: SignedDuration) -> Option<Timestamp> {
    let (count, unit) = purge_after.split_once(' ')?;
    let count = i64::from(count.parse::<u16>().ok()?);
    let (last_purge, age) = match unit.trim_end_matches('*') {
        "months" => (now.date().first_of_month().at(0, 0, 0, 0), count.months()),
        "days" => (now.date().at(0, 0, 0, 0), count.days()),
        _ => (now.date().at(now.datetime().hour(), 0, 0, 0), count.hours()),
    };
    let date = now.time_zone().to_timestamp(last_purge.checked_sub(age).ok()?).ok()?;
    let last_purge = now.time_zone().to_timestamp(last_purge).ok()?;
    Some(date.checked_add(later_by).map_or(last_purge, |horizon| horizon.min(last_purge)))
}

#[test]
fn horizon_is_counted_from_the_start_of_the_unit() {
    let now = "2026-03-31T14:45:00+01:00[+01:00]".parse().unwrap();
    let found = ["12 months", "30 days*", "2 hours", "NONE"]
        .map(|after| horizon(after, &now, SignedDuration::ZERO).map(|time| time.to_string()));
    let expected =
        [Some("2025-02-28T23:00:00Z"), Some("2026-02-28T23:00:00Z"), Some("2026-03-31T11:00:00Z"), None];
    assert_eq!(found.each_ref().map(Option::as_deref), expected);
}
