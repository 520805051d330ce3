//! Where the history ends: where live counting began, and well before the present.

use anyhow::ensure;
use jiff::{SignedDuration, Timestamp};

/// Prometheus keeps up to this much in memory. A block that reaches into it makes it drop other series' samples.
pub const HEAD: SignedDuration = SignedDuration::from_hours(3);

pub fn choose(asked: Option<Timestamp>) -> anyhow::Result<Timestamp> {
    let latest = Timestamp::from_second((Timestamp::now() - HEAD).as_second())?;
    ensure!(
        asked.is_none_or(|asked| asked <= latest),
        "the history would end within the last three hours, and loading it would make Prometheus drop samples of \
        other series; give an --until before {latest}"
    );
    Ok(asked.unwrap_or(latest))
}
