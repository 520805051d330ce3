//! What the commands that print have in common.

use std::borrow::Cow;
use std::io::{self, Write};

use crate::model::{GpuCount, ShareCount};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
}

/// Whether the error is only that the reader, such as `head`, has closed the pipe.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let csv_kind = || match cause.downcast_ref::<csv::Error>()?.kind() {
            csv::ErrorKind::Io(error) => Some(error.kind()),
            _ => None,
        };
        let json_kind = || cause.downcast_ref::<serde_json::Error>()?.io_error_kind();
        cause.downcast_ref::<io::Error>().map(io::Error::kind).or_else(csv_kind).or_else(json_kind)
            == Some(io::ErrorKind::BrokenPipe)
    })
}

/// Escapes control characters, so that the text cannot move a terminal's cursor or start a row of its own.
pub fn terminal_text(text: &str) -> Cow<'_, str> {
    let escaped =
        |letter: char| if letter.is_control() { letter.escape_debug().to_string() } else { letter.into() };
    if text.contains(char::is_control) { text.chars().map(escaped).collect() } else { text.into() }
}

/// One line of JSON with every control character escaped. JSON requires only some, but a terminal acts on the rest.
pub fn json_line(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let json = serde_json::to_string(value)?;
    let escaped = |letter: char| {
        if letter.is_control() { format!("\\u{:04x}", u32::from(letter)) } else { letter.into() }
    };
    Ok(if json.contains(char::is_control) { json.chars().map(escaped).collect() } else { json } + "\n")
}

/// Prints a note on standard error. A failed write is ignored, as there is nowhere left to report it.
pub fn say(text: &str) {
    _ = writeln!(io::stderr(), "hpc-gpu-exporter: {}", terminal_text(text));
}

/// A cell's text, which is empty for an unknown value.
pub fn shown(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// `a100:2`, or `A100/3g:1` where the type's name does not give the profile.
pub fn gpu_list(gpus: &[GpuCount]) -> impl Iterator<Item = String> {
    gpus.iter().map(|GpuCount { kind, count }| match kind.mig_profile() {
        profile if kind.gpu_type.contains(profile) => format!("{}:{count}", kind.gpu_type),
        profile => format!("{}/{profile}:{count}", kind.gpu_type),
    })
}

pub fn share_list(shares: &[ShareCount]) -> impl Iterator<Item = String> {
    shares.iter().map(|shares| format!("{}:{}", shares.kind.word(), shares.count))
}
