//! A count for each of the seven states.

use std::iter::Sum;
use std::ops::{AddAssign, Index, IndexMut};

use crate::model::State;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ByState([u64; State::ALL.len()]);

impl ByState {
    pub fn only(state: State, count: u64) -> Self {
        let mut states = Self::default();
        states[state] = count;
        states
    }

    /// Counts the devices in `state` as free.
    pub fn set_free(&mut self, state: State) {
        let count = std::mem::take(&mut self[state]);
        *self += Self::only(State::Free, count);
    }

    pub fn iter(&self) -> impl Iterator<Item = (State, u64)> + use<> {
        State::ALL.into_iter().zip(self.0)
    }

    pub fn total(&self) -> u64 {
        self.0.into_iter().fold(0, u64::saturating_add)
    }

    pub fn idle(&self) -> u64 {
        State::IDLE.into_iter().map(|state| self[state]).fold(0, u64::saturating_add)
    }

    pub fn times(self, factor: u64) -> Self {
        Self(self.0.map(|count| count.saturating_mul(factor)))
    }
}

impl Index<State> for ByState {
    type Output = u64;

    fn index(&self, state: State) -> &u64 {
        &self.0[state as usize]
    }
}

impl IndexMut<State> for ByState {
    fn index_mut(&mut self, state: State) -> &mut u64 {
        &mut self.0[state as usize]
    }
}

impl Sum for ByState {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|states| sum += states);
        sum
    }
}

impl AddAssign for ByState {
    fn add_assign(&mut self, other: Self) {
        for (count, more) in self.0.iter_mut().zip(other.0) {
            *count = count.saturating_add(more);
        }
    }
}
