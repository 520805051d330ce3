//! The summary that `free`, the status page and the API share.

#[cfg(test)]
mod agreement;
mod filter;
mod job;
mod nodes;
mod overview;
mod page;
mod rows;
#[cfg(test)]
pub mod tests;
mod withhold;
mod wording;

pub use filter::Filter;
pub use job::{Findings, Job};
pub use nodes::Nodes;
pub use overview::*;
pub use page::{PageOptions, write_page};
pub use wording::{Clock, age, remarks, the_rest, totals, withheld_note};
