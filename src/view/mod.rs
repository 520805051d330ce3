//! The summary that `free`, the status page and the API share.

mod nodes;
mod overview;
mod page;
mod rows;
#[cfg(test)]
pub mod tests;
mod wish;
mod wording;

pub use nodes::Nodes;
pub use overview::*;
pub use page::write_page;
pub use wish::{Job, Wish};
pub use wording::{Clock, age, the_rest, totals};
