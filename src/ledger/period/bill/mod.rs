//! Who used how much within a period, and what it costs.

mod charges;
mod costs;
mod rates;

pub use charges::{Bill, BillRow, Charges};
pub use costs::{Costs, Unpriced};
pub use rates::{Per, RateCard, Rule};
