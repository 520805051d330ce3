//! Whether a reply is a failure, and what to tell the administrator about it.

use jiff::Timestamp;

use super::endpoint::{Endpoint, PARTITIONS};
use super::reply::Fault;
use super::token::Token;
use crate::source::SourceError;

const NOTHING_FOUND: u64 = 9003;
const AUTHENTICATION_FAILED: u64 = 1007;
const QUOTED_CHARS: usize = 200;

/// Whether the error is only v0.0.38's way to say that the list is empty. The same error about another list that the
/// reply needs is a real failure, as records are then left out.
pub fn means_empty(fault: &Fault, endpoint: &Endpoint) -> bool {
    fault.error_number.0 == Some(NOTHING_FOUND) && *fault.source == *format!("slurmdb_{}_get", endpoint.key())
}

/// Whether the records are complete despite the error. From v0.0.40 on, partitions come with this error while slurmdbd
/// is down, but none of their fields needs slurmdbd.
pub fn spares_records(fault: &Fault, endpoint: &Endpoint) -> bool {
    endpoint.name == PARTITIONS.name
        && matches!(&*fault.source, "slurmdb_tres_get" | "slurmdb_connection_get")
}

pub struct Failure<'a> {
    pub endpoint: &'a Endpoint,
    pub url: &'a str,
    pub status: u16,
    pub fault: Option<&'a Fault>,
    pub token: Option<&'a Token>,
}

impl Failure<'_> {
    pub fn explain(&self) -> SourceError {
        let mut cause = format!("{} answers with status {}", self.url, self.status);
        if let Some(fault) = self.fault {
            cause += &format!(" and the error {:?}", self.quote(fault));
        }
        // 22.05 says no more of an expired token than "Unspecified error".
        if let Some(expiry) = self.token.and_then(Token::expiry).filter(|&expiry| expiry <= Timestamp::now())
        {
            return SourceError::unusable(
                format!("{cause}, and the token expired at {expiry}"),
                "put a new one from `scontrol token` in the token file, or restart with a new SLURM_JWT",
            );
        }
        let is_refusal = matches!(self.status, 401 | 403 | 511)
            || self.fault.is_some_and(|fault| fault.error_number.0 == Some(AUTHENTICATION_FAILED));
        let remedy = match (is_refusal, self.endpoint.is_database()) {
            (true, false) => "check the token, and that slurm.conf has AuthAltTypes=auth/jwt",
            (true, true) => {
                "check the token, and that slurmdbd.conf has AuthAltTypes=auth/jwt and the same key"
            }
            (false, false) => "check that slurmctld is up and the token is valid, and see slurmrestd's log",
            (false, true) => "check that slurmdbd is up and takes tokens, and see slurmrestd's log",
        };
        SourceError::unusable(cause, remedy)
    }

    fn quote(&self, fault: &Fault) -> String {
        // Leave out a description with a memory address, which would make each poll's message a new one.
        let text = match &*fault.description {
            description if description.is_empty() || description.contains("0x") => fault.error.to_string(),
            description => format!("{description}: {}", &*fault.error),
        };
        let text = self.token.map(|token| token.remove_from(&text)).unwrap_or(text);
        text.chars().take(QUOTED_CHARS).collect()
    }
}
