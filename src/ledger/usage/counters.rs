//! A family of counters that shows each new series at 0 before it shows its total.
//!
//! Prometheus's `increase()` needs two samples, so without that an account's first job would vanish.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// After this long without a scrape, a total is released anyway, as nobody is there to see the 0.
const LONGEST_WAIT_FOR_A_SCRAPE: Duration = Duration::from_secs(600);

/// A point in the life of the exporter.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Moment {
    pub uptime: Duration,
    pub scrapes: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Series<V> {
    total: V,
    released: bool,
    /// When the series was last added to, in seconds since 1970. `None` until `forget` next runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    updated: Option<i64>,
    /// Not saved: after a restart nobody knows whether the 0 was scraped, so the wait begins again.
    #[serde(skip)]
    first_shown: Option<Moment>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Counters<K, V>(BTreeMap<K, Series<V>>);

impl<K, V> Default for Counters<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord + Clone, V: Default + Clone + PartialEq> Counters<K, V> {
    pub fn total_mut(&mut self, key: K) -> &mut V {
        let series = self.0.entry(key).or_default();
        series.updated = None;
        &mut series.total
    }

    /// Drops the series that are unchanged since `earlier`. Gives false if a series of `earlier` is gone, which the
    /// changes cannot express.
    pub fn keep_changes(&mut self, earlier: &Self) -> bool {
        let mut common = 0;
        self.0.retain(|key, new| {
            earlier.0.get(key).inspect(|_| common += 1).is_none_or(|old| {
                old.total != new.total
                    || old.released != new.released
                    || old.updated.is_some() != new.updated.is_some()
            })
        });
        common == earlier.0.len()
    }

    pub fn apply(&mut self, changes: &Self) {
        self.0.extend(changes.0.clone());
    }

    /// Records `now` as the first showing of each series that is held at 0 and is in `published`.
    pub fn mark_shown(&mut self, published: &Self, now: Moment) {
        for (_, series) in
            self.0.iter_mut().filter(|(key, series)| !series.released && published.0.contains_key(key))
        {
            series.first_shown.get_or_insert(now);
        }
    }

    /// The total is `None` while the series is held at 0.
    pub fn shown(&self) -> impl Iterator<Item = (&K, Option<&V>)> {
        self.0.iter().map(|(key, series)| (key, series.released.then_some(&series.total)))
    }
}

/// What can be done to counters of any key and value.
pub trait CounterFamily {
    fn series_count(&self) -> usize;
    /// Releases the total of each series that has been shown at 0 for `hold`, and been scraped.
    fn release(&mut self, now: Moment, hold: Duration);
    /// Drops the series that nothing was added to for longer than `after`.
    fn forget(&mut self, now: Timestamp, after: Duration);
}

impl<K: Ord, V> CounterFamily for Counters<K, V> {
    fn series_count(&self) -> usize {
        self.0.len()
    }

    fn release(&mut self, now: Moment, hold: Duration) {
        let has_been_seen = |shown: Moment| {
            let waited = now.uptime.saturating_sub(shown.uptime);
            waited >= hold && (now.scrapes > shown.scrapes || waited >= LONGEST_WAIT_FOR_A_SCRAPE)
        };
        for series in self.0.values_mut() {
            series.released |= hold.is_zero() || series.first_shown.is_some_and(has_been_seen);
        }
    }

    fn forget(&mut self, now: Timestamp, after: Duration) {
        let now = now.as_second();
        let age =
            |series: &mut Series<V>| u64::try_from(now.saturating_sub(*series.updated.get_or_insert(now)));
        self.0.retain(|_, series| age(series).unwrap_or(0) <= after.as_secs());
    }
}

/// Written as a list of pairs, because JSON's keys can only be strings.
impl<K: Serialize, V: Serialize> Serialize for Counters<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(&self.0)
    }
}

impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de>> Deserialize<'de> for Counters<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<(K, Series<V>)>::deserialize(deserializer).map(|pairs| Self(pairs.into_iter().collect()))
    }
}
