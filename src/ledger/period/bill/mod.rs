//! Who used how much within a period, and what it costs.

mod charges;
mod costs;

pub use charges::{Bill, BillRow, Charges};
pub use costs::{Costs, Price};
