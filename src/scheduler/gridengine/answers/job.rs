//! One job of an answer. Users submit thousands that differ only in number and time, so the rest is stored once.

use std::sync::Arc;

use jiff::Timestamp;

#[derive(Debug, Clone, Default)]
pub struct Job<T> {
    pub number: u64,
    pub submit: Option<Timestamp>,
    pub fields: Arc<T>,
}
