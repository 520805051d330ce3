//! Feeds arbitrary bytes to every parser, and what they make of them to the rest.

use std::borrow::Cow;
use std::sync::Arc;

use super::accounting::{Doubts, Parser};
use super::client::{self, Client};
use super::{GridEngineOptions, anonymize};
use crate::model::TypeNames;
use crate::scheduler::log_files::AccountingLog;
use crate::scheduler::{Aliases, Cluster, Context, Driver, LogParser, Rejects};
use crate::source::capture::Capture;
use crate::source::{Exit, Host};

/// In the order in which `fuzz` hands out the pieces of its input.
pub const QUERIES: [&str; 11] = [
    client::HOSTS,
    client::JOBS,
    client::DETAILS,
    client::MASTERS,
    client::RESERVATIONS,
    client::RESERVATION_DETAILS,
    client::COMPLEXES,
    client::TOTALS,
    client::ENVIRONMENT_NAMES,
    client::ENVIRONMENTS,
    AccountingLog::QUERY,
];

/// A recording that has no answers yet.
pub fn empty_capture(clock: &str) -> Capture {
    let manifest = format!(
        r#"{{"format":1,"scheduler":"gridengine","clock":"{clock}","time_zone":"UTC","separator":"|","answers":{{}}}}"#
    );
    Capture::from_files(|_| Ok(Cow::Owned(manifest.clone().into_bytes())))
        .expect("the manifest is a constant")
}

/// NUL bytes part the answers to `QUERIES`. With fewer pieces than queries, they are used again.
pub fn fuzz(data: &[u8]) {
    let mut capture = empty_capture("2026-12-25T17:00:00Z");
    let answers: Vec<_> = QUERIES.into_iter().zip(data.split(|&byte| byte == 0).cycle()).collect();
    answers.iter().for_each(|(query, answer)| capture.insert(query, answer.to_vec(), Exit::SUCCESS));
    let context = Context {
        host: Arc::new(Host::Replay(capture)),
        type_names: TypeNames::default(),
        accounting_file: None,
    };
    let options = GridEngineOptions::default();
    if let Ok(cluster) = options.connect(&context) {
        Cluster::LIVE_SOURCES
            .into_iter()
            .for_each(|source| _ = cluster.refresh(source, &mut Rejects::default()));
        cluster.snapshot(|_| true);
    }
    let client = Client::new(&options, &context);
    let (config, hosts) =
        (client.read_config().unwrap_or_else(|_| client.config_from_flags()), client.hosts().ok());
    for (query, answer) in answers {
        _ = anonymize::answer(query, answer, &config, hosts.as_ref(), &mut Aliases::default());
    }
    let mut parser = Parser::new(Arc::new(config), Doubts::Advise);
    data.split(|byte| b"\n\0".contains(byte)).for_each(|line| _ = parser.parse(line, &mut Vec::new()));
    parser.advice();
}
