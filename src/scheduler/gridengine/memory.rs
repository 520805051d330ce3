//! What polls have shown that accounting records leave out.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use super::resource::Scope;
use crate::model::Name;

/// Far longer than the master takes to write a run's record.
const KEEP_FOR: SignedDuration = SignedDuration::from_hours(1);

/// A job number, and the task of an array.
pub type RunId = (u64, Option<u64>);

/// Hosts with their slots.
pub type Spread = Arc<[(Name, u64)]>;

#[derive(Debug, Default)]
pub struct Memory(Mutex<Facts>);

#[derive(Debug, Default)]
struct Facts {
    scopes: HashMap<Name, Scope>,
    sightings: HashMap<RunId, Sighting>,
}

#[derive(Debug)]
struct Sighting {
    first: Timestamp,
    last: Timestamp,
    spread: Spread,
}

impl Memory {
    fn facts(&self) -> MutexGuard<'_, Facts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_scopes(&self, scopes: HashMap<Name, Scope>) {
        self.facts().scopes.extend(scopes);
    }

    pub fn scope(&self, resource: &str) -> Option<Scope> {
        self.facts().scopes.get(resource).copied()
    }

    pub fn note_running(&self, now: Timestamp, runs: Vec<(RunId, Spread)>) {
        let sightings = &mut self.facts().sightings;
        sightings.retain(|_, sighting| now.duration_since(sighting.last) < KEEP_FOR);
        for (id, spread) in runs {
            let earlier = sightings.get(&id).filter(|earlier| earlier.spread == spread);
            let first = earlier.map_or(now, |earlier| earlier.first);
            sightings.insert(id, Sighting { first, last: now, spread });
        }
    }

    /// Where a job was seen between these times. A rescheduled job may have been elsewhere before or after.
    pub fn spread(&self, id: RunId, start: Timestamp, end: Timestamp) -> Option<Spread> {
        let facts = self.facts();
        let sighting = facts.sightings.get(&id)?;
        (sighting.first <= end && sighting.last >= start).then(|| sighting.spread.clone())
    }
}
