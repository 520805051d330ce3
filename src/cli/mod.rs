//! Flags to a checked configuration, and a file for each command.

mod decode_lsf;
