//! `decode-lsf`: one `GPU_ALLOC_COMPAT` string as JSON.

#[derive(Debug, clap::Args)]
pub struct DecodeLsfArgs {}

pub fn run(_args: &DecodeLsfArgs) -> anyhow::Result<()> {
    anyhow::bail!("LSF is not supported yet")
}
