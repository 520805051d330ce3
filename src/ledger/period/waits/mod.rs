//! Who waited how long within a period.

mod quantiles;
mod table;

pub use table::{WaitRow, WaitTable};
