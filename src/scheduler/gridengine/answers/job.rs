//! One job of an answer. Thousands of jobs may differ only in number and time, so they share their other fields.

use std::sync::Arc;

use jiff::Timestamp;

#[derive(Debug, Clone, Default)]
pub struct Job<T> {
    pub number: u64,
    pub submit: Option<Timestamp>,
    pub fields: Arc<T>,
}
