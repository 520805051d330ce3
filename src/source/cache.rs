//! Keeps an answer that several sources need, such as the scheduler's configuration.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Progress, SourceError, lock};

const KEEP_FOR: Duration = Duration::from_secs(600);
/// The wait after a failed refresh. It doubles with each further failure.
const FIRST_BACK_OFF: Duration = Duration::from_secs(15);

/// The poll that is under way, which the poller passes to every cache.
#[derive(Debug, Clone, Copy, Default)]
pub struct Poll {
    pub number: u64,
    pub uptime: Duration,
    /// How often the administrator has asked for the configuration to be read again.
    pub reloads: u64,
}

pub type CurrentPoll = Arc<Mutex<Poll>>;

pub struct Cache<T> {
    poll: CurrentPoll,
    progress: Progress,
    entry: Mutex<Option<Entry<T>>>,
    /// Kept apart from `entry`, whose lock is held throughout a reading.
    last_good: Mutex<Option<Arc<T>>>,
}

struct Entry<T> {
    /// The poll in which the reading ended.
    poll: Poll,
    result: Result<Arc<T>, Arc<SourceError>>,
    keep_for: Duration,
}

impl<T> Entry<T> {
    fn has_expired(&self, now: Poll) -> bool {
        now.reloads != self.poll.reloads || now.uptime.saturating_sub(self.poll.uptime) >= self.keep_for
    }
}

impl<T> Cache<T> {
    pub fn new(poll: &CurrentPoll) -> Self {
        let (progress, entry, last_good) = Default::default();
        Self { poll: Arc::clone(poll), progress, entry, last_good }
    }

    /// The last good value, without reading or waiting for a reading.
    pub fn last_good(&self) -> Option<Arc<T>> {
        lock(&self.last_good).clone()
    }

    /// The cached value, read again every ten minutes. If that fails, returns the last good value.
    pub fn get(&self, read: impl FnOnce() -> Result<T, SourceError>) -> Result<Arc<T>, SourceError> {
        let is_due = |entry: &Entry<T>, now: Poll| self.last_good().is_none() || entry.has_expired(now);
        let mut was_read = false;
        let result = self.update(is_due, || {
            was_read = true;
            read()
        });
        let last_good = self.last_good();
        if let (true, Err(error), Some(_)) = (was_read, &result, &last_good) {
            tracing::warn!("keeping the last good configuration: {error}");
        }
        last_good.map_or(result, Ok)
    }

    /// For an answer that a poll can do without: it backs off after any failure, and gives that failure.
    pub fn get_optional(&self, read: impl FnOnce() -> Result<T, SourceError>) -> Result<Arc<T>, SourceError> {
        self.update(Entry::has_expired, read)
    }

    /// Reads once in each poll.
    pub fn get_for_poll(&self, read: impl FnOnce() -> Result<T, SourceError>) -> Result<Arc<T>, SourceError> {
        self.update(|entry, now| entry.poll.number != now.number, read)
    }

    /// Reads now, as when other answers show that the value may be out of date.
    pub fn refresh(&self, read: impl FnOnce() -> Result<T, SourceError>) -> Result<Arc<T>, SourceError> {
        self.update(|_, _| true, read)
    }

    fn update(
        &self,
        is_due: impl FnOnce(&Entry<T>, Poll) -> bool,
        read: impl FnOnce() -> Result<T, SourceError>,
    ) -> Result<Arc<T>, SourceError> {
        self.progress.wait_on(|| {
            let (mut slot, now) = (lock(&self.entry), *lock(&self.poll));
            let entry = match &mut *slot {
                // Reuse a failure of this poll, so that sources queued behind a hung command do not each run it again.
                Some(entry) if entry.result.is_err() && entry.poll.number == now.number => entry,
                Some(entry) if !is_due(entry, now) => entry,
                slot => {
                    let result = self.progress.track(read).map(Arc::new).map_err(Arc::new);
                    let keep_for = match (&result, &*slot) {
                        (Ok(_), _) => KEEP_FOR,
                        (_, Some(Entry { result: Err(_), keep_for, .. })) => KEEP_FOR.min(*keep_for * 2),
                        _ => FIRST_BACK_OFF,
                    };
                    if let Ok(value) = &result {
                        *lock(&self.last_good) = Some(Arc::clone(value));
                    }
                    slot.insert(Entry { poll: *lock(&self.poll), result, keep_for })
                }
            };
            entry.result.clone().map_err(SourceError::Shared)
        })
    }
}

#[test]
fn failed_refresh_serves_the_last_good_value_and_backs_off() {
    let poll = CurrentPoll::default();
    let (cache, mut asked) = (Cache::new(&poll), Vec::new());
    for second in (0..=900).step_by(5) {
        *lock(&poll) = Poll { number: second, uptime: Duration::from_secs(second), reloads: 0 };
        let value = cache.get(|| {
            asked.push(second);
            if second == 5 || second > 800 { Ok(second) } else { Err(SourceError::NoData) }
        });
        assert_eq!(
            value.ok().map(|value| *value),
            (second > 0).then_some(if second < 830 { 5 } else { 830 })
        );
    }
    assert_eq!(asked, [0, 5, 605, 620, 650, 710, 830]);
}
