//! Follows a log that grows and rotates.
