//! Facts seen in polls that accounting records lack: resource scopes, and the hosts of parallel jobs.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use super::resource::Scope;
use crate::model::Name;
use crate::source::lock;

/// How long a run is remembered after it was last seen. Far longer than the master takes to write its record.
const KEEP_FOR: SignedDuration = SignedDuration::from_hours(1);

/// A job number, and the task of an array.
pub type RunId = (u64, Option<u64>);

/// Hosts with their slots.
pub type Spread = Arc<[(Name, u64)]>;

#[derive(Debug, Default)]
pub struct Observations(Mutex<Facts>);

#[derive(Debug, Default)]
struct Facts {
    scopes: HashMap<Name, Scope>,
    seen_runs: HashMap<RunId, SeenRun>,
}

#[derive(Debug)]
struct SeenRun {
    first: Timestamp,
    last: Timestamp,
    spread: Spread,
}

impl Observations {
    pub fn note_scopes(&self, scopes: HashMap<Name, Scope>) {
        lock(&self.0).scopes.extend(scopes);
    }

    pub fn scope(&self, resource: &str) -> Option<Scope> {
        lock(&self.0).scopes.get(resource).copied()
    }

    pub fn note_running(&self, now: Timestamp, runs: Vec<(RunId, Spread)>) {
        let seen_runs = &mut lock(&self.0).seen_runs;
        seen_runs.retain(|_, seen| now.duration_since(seen.last) < KEEP_FOR);
        for (id, spread) in runs {
            let earlier = seen_runs.get(&id).filter(|earlier| earlier.spread == spread);
            let first = earlier.map_or(now, |earlier| earlier.first);
            seen_runs.insert(id, SeenRun { first, last: now, spread });
        }
    }

    /// Where a job was seen between these times. A rescheduled job may have been elsewhere before or after.
    pub fn spread(&self, id: RunId, start: Timestamp, end: Timestamp) -> Option<Spread> {
        let facts = lock(&self.0);
        let seen = facts.seen_runs.get(&id)?;
        (seen.first <= end && seen.last >= start).then(|| seen.spread.clone())
    }
}
