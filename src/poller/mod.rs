//! Reads each source on a thread of its own, and publishes one immutable whole after each round.

mod board;
mod document;

pub use board::{Board, Published};
pub use document::Document;
