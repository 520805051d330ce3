//! `free`.

use super::flags::Flags;

#[derive(Debug, clap::Args)]
pub struct FreeArgs {}

pub fn run(_args: &FreeArgs, _flags: &Flags) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("not written yet")
}
