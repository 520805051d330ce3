//! Asks an HTTP server.
