//! IBM LSF.

use super::{Aliases, Cluster, Context, Driver, LogParser};
use crate::source::{Host, SourceError};

#[derive(Debug, Clone, Default, clap::Args)]
pub struct LsfOptions {}

impl Driver for LsfOptions {
    fn name(&self) -> &'static str {
        "lsf"
    }

    fn is_installed(&self, _host: &Host) -> bool {
        false
    }

    fn connect(&self, _context: &Context) -> Result<Cluster, SourceError> {
        Err(SourceError::unusable("IBM LSF is not supported yet", "use a later version"))
    }

    fn log_parser(&self, _line: &[u8], _context: &Context) -> Option<Box<dyn LogParser>> {
        None
    }

    fn anonymize(
        &self,
        _query: &str,
        _answer: &[u8],
        _context: &Context,
        _aliases: &mut Aliases,
    ) -> Result<Vec<u8>, SourceError> {
        Err(SourceError::unusable("IBM LSF is not supported yet", "use a later version"))
    }
}
