//! `decode-lsf`: one `GPU_ALLOC_COMPAT` string as JSON.

use std::io::{self, Read, Write};

use anyhow::{anyhow, ensure};

use crate::scheduler::lsf::decode_compat;
use crate::source::{MAX_LINE_BYTES, decode_text};

#[derive(Debug, clap::Args)]
pub struct DecodeLsfArgs {
    /// The string, with or without `GPU_ALLOC_COMPAT:` before it [default: standard input]
    string: Option<String>,
}

pub fn run(args: &DecodeLsfArgs) -> anyhow::Result<()> {
    let pasted = match args.string.as_deref() {
        None | Some("-") => {
            let mut bytes = Vec::new();
            io::stdin().take(MAX_LINE_BYTES + 1).read_to_end(&mut bytes)?;
            ensure!(
                bytes.len() as u64 <= MAX_LINE_BYTES,
                "the input is over {MAX_LINE_BYTES} bytes; give one string"
            );
            bytes
        }
        Some(string) => string.into(),
    };
    // The string has no blanks of its own, so these come from wrapping in a terminal or a mail.
    let pasted: String = decode_text(&pasted).split_whitespace().collect();
    ensure!(!pasted.is_empty(), "the input is empty; give a GPU_ALLOC_COMPAT string");
    let decoded = decode_compat(&pasted).map_err(|cause| {
        anyhow!("cannot decode GPU_ALLOC_COMPAT: {cause}; give one whole string as UTF-8 text, from its first number to its last comma")
    })?;
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&decoded)?)?)
}
