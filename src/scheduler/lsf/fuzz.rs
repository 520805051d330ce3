//! One way in to every parser of this folder.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::acct::AcctParser;
use super::live::hosts::{self, Cards, Status};
use super::live::jobs::{self, JobReader};
use super::live::mig::{self, Layout};
use super::live::queues::{self, QueueHosts};
use super::live::{assemble, json, reservations, table};
use super::request::{self, Spread};
use super::{anonymize, ask, decode_compat, parameters};
use crate::scheduler::log_files::AccountingLog;
use crate::scheduler::{Aliases, LogParser, Rejects};

/// No input may make this panic.
pub fn fuzz(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let now = Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC);
    let rejects = &mut Rejects::default();
    decode_compat(&text).ok();
    jobs::allocation(&text).ok();
    request::in_requirement(&text, Spread { slots: u64::MAX, hosts: None, per_task: false }).ok();
    parameters::identity(&text);
    parameters::Parameters::parse(&text);
    for line in data.split(|byte| *byte == b'\n') {
        AcctParser::default().parse(line, &mut Vec::new()).ok();
    }

    let (mut cards, mut layout) = (Cards::new(), Layout::new());
    table::read_rows("", &mut &data[..], rejects, |row| {
        hosts::add_card(&mut cards, row)
            .and(mig::add_card(&mut layout, row))
            .and(mig::add_instance(&mut layout, row))
    })
    .ok();
    let (mut reader, groups) = (JobReader::new(now.clone(), false), queues::groups(&text));
    json::read_records("", &mut &data[..], rejects, |record| {
        Status::parse(record).map(|status| status.node()).ok();
        QueueHosts::parse(record).map(|queue| queue.members(&["a"].into(), &groups)).ok();
        reader.add(record)
    })
    .ok();
    let listed_reservations = reservations::parse(&text, &now, rejects);
    assemble::snapshot(None, Some(&Arc::new(reader.finish())), listed_reservations.as_deref());

    for query in [ask::GPUS, ask::GROUPS, ask::RESERVATIONS, ask::JOBS, AccountingLog::QUERY] {
        anonymize::anonymize(query, data, &mut Aliases::default()).ok();
    }
}
