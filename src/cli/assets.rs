//! `generate`: the man pages and shell completions, made from the same declaration as `--help`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;
use clap_complete::Shell;

#[derive(Debug, clap::Args)]
pub struct AssetsArgs {
    #[command(subcommand)]
    asset: Asset,
}

#[derive(Debug, clap::Subcommand)]
enum Asset {
    /// Write a man page for each command
    Man {
        /// Where to put them, such as ~/.local/share/man/man1
        dir: PathBuf,
    },
    /// Print the completions for a shell
    Completions {
        /// The shell that will read them
        shell: Shell,
    },
}

pub fn run(args: &AssetsArgs, mut command: clap::Command) -> anyhow::Result<()> {
    match &args.asset {
        Asset::Man { dir } => std::fs::create_dir_all(dir)
            .and_then(|()| clap_mangen::generate_to(command, dir))
            .with_context(|| format!("cannot write the man pages to {}", dir.display())),
        Asset::Completions { shell } => {
            // clap_complete panics when a write fails, as it does on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut command, env!("CARGO_PKG_NAME"), &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}
