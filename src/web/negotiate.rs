//! Which format and encoding a client prefers.

use hyper::HeaderMap;
use hyper::header::{ACCEPT, ACCEPT_ENCODING, HeaderName};

/// Reads `Accept: application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5,*/*;q=0.1`.
/// Only a client that names OpenMetrics gets it.
pub fn wants_open_metrics(headers: &HeaderMap) -> bool {
    let offers = offers(headers, ACCEPT);
    let open_metrics = weight(&offers, &["application/openmetrics-text"]).unwrap_or(0.0);
    open_metrics > 0.0 && open_metrics >= weight(&offers, &["text/plain", "text/*", "*/*"]).unwrap_or(0.0)
}

/// Reads `Accept-Encoding: gzip;q=1.0, identity;q=0.5`.
pub fn wants_gzip(headers: &HeaderMap) -> bool {
    let offers = offers(headers, ACCEPT_ENCODING);
    let gzip = weight(&offers, &["gzip", "x-gzip", "*"]).unwrap_or(0.0);
    gzip > 0.0 && gzip >= weight(&offers, &["identity", "*"]).unwrap_or(0.0)
}

struct MediaRange<'a> {
    name: &'a str,
    weight: f32,
}

fn offers(headers: &HeaderMap, header: HeaderName) -> Vec<MediaRange<'_>> {
    let lines = headers.get_all(header).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).filter_map(offer).collect()
}

/// `None` for an offer that is malformed, or is for a later version of a format than is written here.
fn offer(text: &str) -> Option<MediaRange<'_>> {
    let mut parts = text.split(';');
    let mut offer = MediaRange { name: parts.next()?.trim(), weight: 1.0 };
    for (key, value) in parts.filter_map(|part| part.split_once('=')) {
        let (key, value) = (key.trim(), value.trim().trim_matches('"'));
        if key.eq_ignore_ascii_case("q") {
            offer.weight = value.parse().ok().filter(|weight| (0.0..=1.0).contains(weight))?;
        } else if key.eq_ignore_ascii_case("version") && !value.starts_with("0.") && !value.starts_with("1.")
        {
            return None;
        }
    }
    Some(offer)
}

/// The weight of the first of `names` that is offered, as the more specific name overrides a wildcard.
fn weight(offers: &[MediaRange], names: &[&str]) -> Option<f32> {
    names.iter().find_map(|name| {
        let matching = offers.iter().filter(|offer| offer.name.eq_ignore_ascii_case(name));
        matching.map(|offer| offer.weight).reduce(f32::max)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(name: HeaderName, value: &str) -> HeaderMap {
        HeaderMap::from_iter([(name, value.parse().unwrap())])
    }

    #[test]
    fn open_metrics_goes_to_those_who_name_it_and_weigh_it_highest() {
        for (accept, expected) in [
            ("application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5,*/*;q=0.1", true),
            (
                "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=1.0.0;q=0.3,*/*;q=0.2",
                true,
            ),
            ("text/plain;q=0.2, Application/OpenMetrics-Text ; Q=0.3, */*", true),
            ("text/plain;version=0.0.4;q=0.5,application/openmetrics-text;version=1.0.0;q=0.4", false),
            ("application/openmetrics-text;version=2.0.0,text/plain;q=0.1", false),
            ("application/openmetrics-text;q=0", false),
            ("application/openmetrics-text;q=NaN", false),
            ("text/html,*/*;q=0.8", false),
            ("", false),
        ] {
            assert_eq!(wants_open_metrics(&header(ACCEPT, accept)), expected, "{accept}");
        }
    }

    #[test]
    fn gzip_goes_to_those_who_accept_it() {
        for (accept, expected) in [
            ("gzip", true),
            ("br, GZIP;q=0.5", true),
            ("*", true),
            ("gzip;q=0, *", false),
            ("gzip;q=0.5, identity", false),
            ("zstd", false),
            ("", false),
        ] {
            assert_eq!(wants_gzip(&header(ACCEPT_ENCODING, accept)), expected, "{accept}");
        }
    }
}
