//! The JSON Web Token that slurmrestd asks for. Nothing here has `Debug`, and no error quotes a token.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::Value;

use crate::source::{SourceError, decode_text};

const VARIABLE: &str = "SLURM_JWT";
const MAX_FILE_BYTES: u64 = 64 << 10;

pub enum TokenSource {
    File(PathBuf),
    Variable(Token),
}

#[derive(Clone)]
pub struct Token(String);

impl TokenSource {
    /// A file need not exist yet, as whatever renews the token may start later.
    pub fn new(file: Option<&Path>) -> Result<Self, SourceError> {
        match (file, std::env::var_os(VARIABLE)) {
            // Refuse a token given as the path, since errors quote the path.
            (Some(path), _) if Token::find(&path.to_string_lossy()).is_some() => Err(SourceError::unusable(
                "--slurm.rest-token-file holds a token, not a path",
                "save the token in a file, and give that file's path",
            )),
            (Some(path), _) => Ok(Self::File(path.to_owned())),
            (None, Some(text)) => Token::read(&text.to_string_lossy(), VARIABLE).map(Self::Variable),
            (None, None) => Err(SourceError::unusable(
                "slurmrestd needs a token",
                "save the output of `scontrol token` in a file and give --slurm.rest-token-file, or set SLURM_JWT",
            )),
        }
    }

    pub fn current(&self) -> Result<Token, SourceError> {
        match self {
            Self::Variable(token) => Ok(token.clone()),
            Self::File(path) => {
                let mut bytes = Vec::new();
                (File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)))
                    .map_err(|cause| SourceError::file(path, cause))?;
                Token::read(&decode_text(&bytes), &path.display().to_string())
            }
        }
    }
}

impl Token {
    fn read(text: &str, place: &str) -> Result<Self, SourceError> {
        Self::find(text).ok_or_else(|| {
            SourceError::unusable(
                format!("{place} does not hold exactly one token"),
                "put the one line that `scontrol token` prints there, as plain text",
            )
        })
    }

    /// Reads `SLURM_JWT=eyJhbGci….eyJleHAi….c2ln`, with or without the name, quotes or `export`.
    fn find(text: &str) -> Option<Self> {
        let words = text.split(|c: char| !(c.is_ascii_alphanumeric() || "-_.".contains(c)));
        // `eyJ` is how base64 begins a JSON object.
        let mut tokens = words.filter(|word| word.starts_with("eyJ") && word.split('.').count() == 3);
        tokens.next().filter(|_| tokens.next().is_none()).map(|token| Self(token.to_owned()))
    }

    pub fn secret(&self) -> &str {
        &self.0
    }

    /// Reads a claim unverified. Only Slurm can check the signature, and it refuses a user who is not the token's.
    fn claim(&self, name: &str) -> Option<Value> {
        let claims = URL_SAFE_NO_PAD.decode(self.0.split('.').nth(1)?).ok()?;
        serde_json::from_slice::<Value>(&claims).ok()?.get(name).cloned()
    }

    pub fn user(&self) -> Option<String> {
        self.claim("sun").or_else(|| self.claim("username"))?.as_str().map(str::to_owned)
    }

    pub fn expiry(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.claim("exp")?.as_i64()?).ok()
    }

    /// Hides the token in `text`. A proxy's error may quote the request, and a job's command line may have the token.
    pub fn remove_from(&self, text: &str) -> String {
        text.replace(&self.0, "<token>")
    }
}
