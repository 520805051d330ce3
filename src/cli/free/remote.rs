//! Asks a running exporter, so that the scheduler is not asked at all.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::Context as _;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::source::SourceError;
use crate::source::http::Client;
use crate::view::Overview;

const API: &str = "/api/v1/gpus";

/// The limit on the API's answer. 5,000 nodes take 2 MB.
const MAX_BYTES: u64 = 256 << 20;

pub fn fetch(typed_url: &str, ca_file: Option<&Path>, timeout: Duration) -> anyhow::Result<Overview> {
    let response = Client::new(&base_url(typed_url), ca_file, timeout)?.get(API, &[], MAX_BYTES)?;
    let url = response.url.clone();
    let mut body = Vec::new();
    response.success()?.read_to_end(&mut body).map_err(SourceError::from)?;
    serde_json::from_slice(&body).with_context(|| match serde_json::from_slice::<AnyVersion>(&body) {
        Ok(_) => {
            format!("the exporter at {url} is too old for this command; upgrade it, or leave out --from")
        }
        Err(_) => format!("{url} does not answer as hpc-gpu-exporter does; check the host and port"),
    })
}

/// What every version of the API has.
#[derive(Deserialize)]
struct AnyVersion {
    #[serde(rename = "scheduler")]
    _scheduler: IgnoredAny,
    #[serde(rename = "sources")]
    _sources: IgnoredAny,
}

/// The exporter's base URL, from its address as a browser or Prometheus's list of targets shows it.
fn base_url(typed: &str) -> String {
    let url = typed.trim().trim_end_matches('/');
    let url = url
        .strip_suffix(API)
        .or(url.strip_suffix("/metrics").filter(|base| !base.ends_with('/')))
        .unwrap_or(url);
    if url.contains("://") { url.to_owned() } else { format!("http://{url}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn address_is_taken_as_people_copy_it() {
        for typed in ["head:1", "http://head:1/", "http://head:1/metrics", "head:1/api/v1/gpus"] {
            assert_eq!(base_url(typed), "http://head:1", "{typed}");
        }
        assert_eq!(base_url("https://proxy/gpus/"), "https://proxy/gpus");
        assert_eq!(base_url("http://metrics"), "http://metrics");
    }
}
