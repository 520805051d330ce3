//! What people and clients type.

use hyper::HeaderMap;
use hyper::header::{ACCEPT, ACCEPT_ENCODING, HeaderValue};
use jiff::ZonedDateTime;

use crate::dates::When;
use crate::job_id::JobId;
use crate::model::{MigProfile, TypeNames};
use crate::{by_type, negotiate, rate_card, units};

pub fn dates_and_units(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let now: ZonedDateTime = "2026-03-31T15:00:00+01:00[+01:00]".parse().unwrap();
    if let Ok(when) = text.parse::<When>() {
        _ = when.resolve(&now);
    }
    _ = crate::scheduler::lsf::decode_compat(&text);
    _ = units::duration(&text);
    _ = units::mebibytes(&text);
    _ = by_type::count(&text).map(|count| by_type::declared(&[count], &TypeNames::default()));
    _ = by_type::price(&text).map(|price| rate_card::of_prices(&[price], &TypeNames::default()));
    _ = rate_card::parse(&text, &TypeNames::default(), &now);
    if let Ok(job) = JobId::parse(&text) {
        assert_eq!(JobId::parse(&job.to_string()), Ok(job));
    }
    if let Some(profile) = MigProfile::within(&text) {
        // The state file holds profiles by name.
        assert_eq!(MigProfile::within(profile.name()), Some(profile));
    }
}

pub fn negotiation(data: &[u8]) {
    let values = data.split(|&byte| byte == b'\n').filter_map(|line| HeaderValue::from_bytes(line).ok());
    let headers: HeaderMap =
        values.flat_map(|value| [(ACCEPT, value.clone()), (ACCEPT_ENCODING, value)]).collect();
    negotiate::wants_open_metrics(&headers);
    negotiate::wants_gzip(&headers);
}
