//! `report`.

use super::flags::Flags;

#[derive(Debug, clap::Args)]
pub struct ReportArgs {}

pub fn run(_args: &ReportArgs, _flags: &Flags) -> anyhow::Result<()> {
    anyhow::bail!("not written yet")
}
