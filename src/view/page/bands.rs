//! How the page draws and explains the seven states.

use crate::ledger::ByState;
use crate::model::State;

/// More cells than this in one state on one node are given as a number, so that a bad count cannot bloat the page.
const MAX_CELLS: u64 = 64;

/// Each state with its letter and meaning, most available first. Bookmarks hold the letters, so they never change.
const STATES: [(State, char, &str); 7] = [
    (State::Free, 'F', "A job can start on it now."),
    (State::Planned, 'P', "Kept for a waiting job. A short job may fit."),
    (State::Stranded, 'S', "Idle, but its node has no sure room for a job."),
    (State::Allocated, 'A', "A job has it."),
    (State::Reserved, 'R', "Only for the jobs of a reservation."),
    (State::PoweredDown, 'Z', "Its node is off, and needs time to start."),
    (State::Unavailable, 'X', "Its node is down, drained or in repair."),
];

/// The devices that are in one state.
pub struct Band {
    pub state: State,
    /// Shown in each cell, so that colour is not the only sign. It is the CSS class too.
    pub letter: char,
    pub meaning: &'static str,
    pub count: u64,
}

impl Band {
    pub fn name(&self) -> String {
        self.state.word().replace('_', " ")
    }

    pub fn cells(&self) -> u64 {
        self.count.min(MAX_CELLS)
    }
}

pub fn legend() -> impl Iterator<Item = Band> {
    STATES.into_iter().map(|(state, letter, meaning)| Band { state, letter, meaning, count: 0 })
}

/// A band for each state that has any device.
pub fn bands(states: &ByState) -> impl Iterator<Item = Band> + use<> {
    let states = *states;
    legend().map(move |band| Band { count: states[band.state], ..band }).filter(|band| band.count > 0)
}

/// `1 free, 3 allocated`.
pub fn in_words(states: &ByState) -> String {
    bands(states).map(|band| format!("{} {}", band.count, band.name())).collect::<Vec<_>>().join(", ")
}
