//! Whether a job can start, where, and if not, why.

mod candidate;
mod refusal;

pub use candidate::{Offer, fit};
pub use refusal::{Refusal, admits, refusal};
