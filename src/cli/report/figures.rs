//! The columns of a report that are neither keys nor device time, and how each format writes them.

use serde_json::Value;

const BAR_CELLS: usize = 8;

pub struct Extra {
    /// The figure's path in JSON, such as `["wait_seconds", "p90"]`. CSV joins the parts with `_`.
    pub path: &'static [&'static str],
    pub heading: &'static str,
    /// The column's rank in a table, as in `Measure`.
    pub place: Option<u8>,
    pub is_text: bool,
}

#[derive(Clone)]
pub enum Figure {
    Count(u64),
    Cents(u64),
    Seconds(u64),
    Mean(f64),
    Text(String),
}

impl Figure {
    pub fn json(&self) -> Value {
        match *self {
            Self::Text(ref text) => text.as_str().into(),
            Self::Count(whole) | Self::Seconds(whole) => whole.into(),
            Self::Cents(cents) => (cents as f64 / 100.0).into(),
            Self::Mean(mean) => ((mean * 1e6).round() / 1e6).into(),
        }
    }

    pub fn csv(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Cents(cents) => format!("{}.{:02}", cents / 100, cents % 100),
            _ => self.json().to_string(),
        }
    }

    pub fn cell(&self) -> String {
        match *self {
            Self::Seconds(seconds @ ..120) => format!("{seconds} s"),
            Self::Seconds(seconds @ ..7200) => format!("{:.0} min", seconds as f64 / 60.0),
            Self::Seconds(seconds @ ..360_000) => format!("{:.1} h", seconds as f64 / 3600.0),
            Self::Seconds(seconds) => format!("{:.1} d", seconds as f64 / 86400.0),
            Self::Mean(mean) => format!("{mean:.1}"),
            Self::Count(_) | Self::Cents(_) | Self::Text(_) => self.csv(),
        }
    }
}

/// Draws a share from 0 to 1, in eighths of a cell.
pub fn bar(share: f64) -> String {
    let eighths = ((share * (8 * BAR_CELLS) as f64).ceil() as usize).min(8 * BAR_CELLS);
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}
