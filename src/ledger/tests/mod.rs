mod cases;
mod generate;
mod properties;

pub use generate::snapshots;
