//! Whether a job can start, where, and if not, why. The metrics, `why`, `jobs --pending` and `free` all ask here.

mod candidate;
mod many_jobs;
mod matcher;
mod node_causes;
mod refusal;

pub use candidate::{Candidate, Offer, Released, WaitCause, share_pool};
pub use matcher::{JobRoute, Matcher, accepts};
pub use refusal::{Refusal, admits, bars, refusal};
