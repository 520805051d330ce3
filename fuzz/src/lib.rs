//! The exporter's sources, built as a library for the fuzz targets.

// Only the parsers and what follows from them are called.
#![allow(dead_code, unused_imports)]

#[path = "../../src/cli/report/by_type.rs"]
mod by_type;
#[path = "../../src/cli/dates.rs"]
mod dates;
#[path = "../../src/cli/why/job_id.rs"]
mod job_id;
#[path = "../../src/ledger/mod.rs"]
mod ledger;
#[path = "../../src/metrics/mod.rs"]
mod metrics;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/web/negotiate.rs"]
mod negotiate;
#[path = "../../src/cli/report/rate_card.rs"]
mod rate_card;
#[path = "../../src/scheduler/mod.rs"]
mod scheduler;
#[path = "../../src/source/mod.rs"]
mod source;
#[path = "../../src/state/mod.rs"]
mod state;
#[path = "../../src/cli/units.rs"]
mod units;

/// Where `rate_card` looks for the dates.
mod cli {
    pub(crate) use crate::dates;
}

mod files;
mod mutate;
mod replay;
mod typed;

pub use files::{accounting_file, followed_log, state_file};
pub use mutate::mutate;
pub use replay::capture;
pub use typed::{dates_and_units, negotiation};

/// Makes a fuzz target of one of the functions above.
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        libfuzzer_sys::fuzz_target!(|data: &[u8]| $crate::$name(data));
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], length: usize, longest: usize, seed: u32| {
            $crate::mutate(data, length, longest, seed)
        });
    };
}
