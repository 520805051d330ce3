//! Plain data about a cluster, in no scheduler's words.

mod access;
mod accounts;
mod doubt;
mod event;
mod gap;
mod gpu;
mod health;
mod holding;
mod limits;
mod node;
mod pending;
mod privacy;
mod reservation;
mod run;
mod samples;
mod shared;
mod snapshot;
mod tasks;
mod words;

pub use access::*;
pub use accounts::*;
pub use doubt::*;
pub use event::*;
pub use gap::*;
pub use gpu::*;
pub use health::*;
pub use holding::*;
pub use limits::*;
pub use node::*;
pub use pending::*;
pub use privacy::*;
pub use reservation::*;
pub use run::*;
pub use samples::*;
pub use shared::*;
pub use snapshot::*;
pub use tasks::*;
pub use words::*;

/// The name of a node, user, type or the like. Short ones need no allocation.
pub type Name = compact_str::CompactString;

/// Whether a name is among these, in any letter case.
pub fn has_name<'a>(names: impl IntoIterator<Item = &'a Name>, name: &str) -> bool {
    names.into_iter().any(|own| {
        own.eq_ignore_ascii_case(name) || !name.is_ascii() && own.to_lowercase() == name.to_lowercase()
    })
}
