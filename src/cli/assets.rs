//! `generate`: the man page and shell completions.

#[derive(Debug, clap::Args)]
pub struct AssetsArgs {}

pub fn run(_args: &AssetsArgs, _command: clap::Command) -> anyhow::Result<()> {
    anyhow::bail!("not written yet")
}
