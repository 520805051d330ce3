//! Pure arithmetic on the model: what state each device is in, who waits for it, and who used it.
//!
//! Each folder uses only those before it: `inventory`, `running`, `supply`, `fit`, `demand`, `why`, `usage`, `period`.

mod arithmetic;
mod by_state;
mod demand;
mod figures;
mod fit;
mod inventory;
pub mod period;
mod running;
mod supply;
#[cfg(test)]
pub mod tests;
pub mod usage;
mod why;

pub use by_state::ByState;
pub use demand::ReachedLimit;
pub use figures::Ledger;
pub use fit::{Candidate, Matcher, Offer, Refusal, Released, WaitCause, refusal, share_pool};
pub use inventory::{InventoryLookup, Overrides};
pub use running::{Allowance, Endings, Held, LimitLevel, endings, gpu_jobs, holdings};
pub use supply::{NodeStates, Room, Supply, maintenance};
pub use why::{Explainer, Explanation, NodeReport, Wait};
