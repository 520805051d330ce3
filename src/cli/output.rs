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

/// Escapes every control character. JSON requires only some, but a terminal acts on the rest.
struct TerminalJson;

impl serde_json::ser::Formatter for TerminalJson {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, mut text: &str) -> io::Result<()> {
        while let Some((at, letter)) = text.char_indices().find(|(_, letter)| letter.is_control()) {
            write!(out, "{}\\u{:04x}", &text[..at], u32::from(letter))?;
            text = &text[at + letter.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}

pub fn write_json_line(out: &mut impl Write, value: &impl serde::Serialize) -> serde_json::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, TerminalJson))?;
    out.write_all(b"\n").map_err(serde_json::Error::io)
}

pub fn json_line(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let mut line = Vec::new();
    write_json_line(&mut line, value)?;
    Ok(String::from_utf8_lossy(&line).into_owned())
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
