//! What is not sure about one run.

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;

use super::{Gap, GapKind};

/// A gap that touches some runs. A report adds up their hours.
#[derive(Debug, Clone, PartialEq)]
pub struct Doubt {
    pub affects: Affects,
    /// Its `effect` has no counts, so that the runs of one cause share it.
    pub gap: Gap,
}

/// The figures of a run that a doubt makes a guess or a lower bound.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Affects {
    GpuTime,
    /// The run's record ends at this time, and the run may have gone on.
    GpuTimeAfter(Timestamp),
    /// The same for a wait.
    WaitAfter(Timestamp),
    /// The run's record begins at this time, and the run had probably started before.
    StartBefore(Timestamp),
    /// The GPU time is right, but not how it is split at the border of a period.
    Split,
    /// The GPU time is right, but not the type that it counts under.
    Types,
    /// The devices may be whole GPUs or MIG instances.
    Size,
    Waits,
    /// An assumption that is only noted.
    Nothing,
}

impl Doubt {
    pub fn new(affects: Affects, gap: GapKind, detail: &str, effect: &str, remedy: &str) -> Arc<Self> {
        let (effect, remedy) = (effect.to_owned(), Some(remedy.to_owned()));
        Arc::new(Self { affects, gap: Gap { gap, detail: detail.into(), effect, remedy } })
    }

    /// A doubt that comes from the accounting records themselves.
    pub fn of_records(affects: Affects, detail: &str, effect: &str, remedy: &str) -> Arc<Self> {
        Self::new(affects, GapKind::Records, detail, effect, remedy)
    }

    pub fn typed_by_todays_nodes() -> Arc<Self> {
        static DOUBT: LazyLock<Arc<Doubt>> = LazyLock::new(|| {
            Doubt::new(
                Affects::Nothing,
                GapKind::UntrackedType,
                "nodes",
                "The type of some GPUs was not recorded, so it is taken from today's nodes.",
                "Check that their cards have not been changed since.",
            )
        });
        Arc::clone(&DOUBT)
    }
}
