//! Where the history ends: where live counting began, and well before the present.

use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use jiff::{SignedDuration, Timestamp, ToSpan};

use crate::cli::flags::Flags;
use crate::cli::output::say;
use crate::poller::Settings;
use crate::state::Store;

/// Prometheus keeps up to this much in memory. A block that reaches into it makes it drop other series' samples.
pub const HEAD: SignedDuration = SignedDuration::from_hours(3);

/// The state directory of the packaged service. An administrator's shell has another default.
const SERVICE_STATE_DIR: &str = "/var/lib/hpc-gpu-exporter";

pub fn choose(
    asked: Option<Timestamp>,
    flags: &Flags,
    settings: Option<&Settings>,
) -> anyhow::Result<Timestamp> {
    let latest = Timestamp::from_second((Timestamp::now() - HEAD).as_second())?;
    let recorded = settings.and_then(|settings| settings.recorded);
    let saved = match if recorded.is_some() { Ok(None) } else { saved_start(flags, settings) } {
        Err(error) if asked.is_some() => {
            say(&format!("cannot check that --until is before live counting began: {error:#}"));
            None
        }
        saved => saved.context(
            "cannot tell when live counting began; give --until with the time of the exporter's first start",
        )?,
    };
    let began = saved.or(settings.and_then(|settings| settings.accounting_since));

    let end = asked.into_iter().chain(began).min().unwrap_or(latest);
    let end = recorded.map_or(end, |clock| clock.min(end));
    let too_late =
        "loading a history that ends within the last three hours makes Prometheus drop other series' samples";
    if began == Some(end) {
        let safe = end.checked_add(HEAD)?.checked_add(1.second())?;
        ensure!(
            end <= latest,
            "live counting began at {end:.0}, and {too_late}; run this again after {safe:.0}"
        );
        say(&format!("the history ends at {end:.0}, where live counting began"));
    } else if asked.is_none() && recorded.is_none() {
        say(
            "found no saved counters. If an exporter is already counting, give its --state-dir or an earlier --until, \
            or the hours in both count twice",
        );
    }
    ensure!(end <= latest, "{too_late}; give an --until before {latest}");
    Ok(end)
}

/// Files may be of any cluster, so without a scheduler the first to begin counts.
fn saved_start(flags: &Flags, settings: Option<&Settings>) -> anyhow::Result<Option<Timestamp>> {
    let service = flags.state_dir.is_none().then(|| PathBuf::from(SERVICE_STATE_DIR));
    let mut starts = Vec::new();
    for folder in flags.state_dir().into_iter().chain(service).filter(|folder| folder.exists()) {
        let all = match settings {
            Some(settings) => {
                vec![Store::read(&folder, settings.scheduler, &settings.cluster.history().cluster_name()?)?]
            }
            None => Store::read_all(&folder)?,
        };
        for totals in all.iter().filter(|totals| totals.cursor.is_some()) {
            let is_too_old =
                || format!("the state in {} is from a version that did not save it", folder.display());
            starts.push(totals.began.with_context(is_too_old)?);
        }
    }
    Ok(starts.into_iter().min())
}
