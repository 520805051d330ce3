//! `brsvs`: advance reservations. They hold slots, and GPUs only by holding all the slots of a host.

use std::io::BufRead;

use jiff::{Timestamp, ZonedDateTime};

use super::clock;
use crate::model::{Extent, Name, Reservation, ReservationKind, ReservedGpus};
use crate::scheduler::{BadRecord, RecordCounts};
use crate::source::{SourceError, read_text};

#[derive(Debug, Clone, PartialEq)]
pub struct ListedReservation {
    pub name: Name,
    /// A system reservation: no job at all may use its hosts.
    pub for_system: bool,
    pub window: (Timestamp, Timestamp),
    pub active: bool,
    pub is_daily: bool,
    pub hosts: Vec<ReservedHost>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ReservedHost {
    pub name: Name,
    pub used: u64,
    pub slots: u64,
}

/// Reads `course#0  user  alice  4/64  gpu01:4/32  11/12/6/0-11/12/8/0`, and the rows with its other hosts.
pub fn parse(
    input: &mut dyn BufRead,
    now: &ZonedDateTime,
    counts: &mut RecordCounts,
) -> Result<Vec<ListedReservation>, SourceError> {
    let text = without_padding(&read_text(input, "brsvs")?);
    let mut rows = text.lines().skip_while(|line| !line.starts_with("RSVID"));
    rows.next().ok_or(SourceError::NoData)?;
    if !text.ends_with('\n') {
        return Err(SourceError::CutOff { what: "brsvs".to_owned() });
    }
    let mut listed_reservations: Vec<Result<ListedReservation, BadRecord>> = Vec::new();
    for row in rows {
        let words: Vec<&str> = row.split_ascii_whitespace().collect();
        // A placeholder has neither hosts nor a window yet.
        if !row.starts_with([' ', '\t']) && !words.is_empty() && !words.ends_with(&["-", "-"]) {
            listed_reservations
                .push(listed(&words, now).ok_or_else(|| BadRecord::field("a reservation", row)));
        }
        if let Some(Ok(listed)) = listed_reservations.last_mut() {
            listed.hosts.extend(words.into_iter().filter_map(reserved_host));
        }
    }
    for read in &listed_reservations {
        counts.count("a reservation", || "brsvs".to_owned(), read.as_ref().map(drop).map_err(Clone::clone));
    }
    Ok(listed_reservations.into_iter().flatten().collect())
}

/// Removes the spaces around slashes, as `brsvs -w` prints `gpu01:0 / 32`.
pub fn without_padding(text: &str) -> String {
    text.split('/').map(|piece| piece.trim_matches(' ')).collect::<Vec<_>>().join("/")
}

fn listed(words: &[&str], now: &ZonedDateTime) -> Option<ListedReservation> {
    let mut after_user = words.iter().skip(3);
    let (text, window) =
        after_user.find_map(|word| Some((word, clock::window(word.trim_end_matches('*'), now)?)))?;
    Some(ListedReservation {
        name: words[0].into(),
        for_system: words[1] == "sys",
        window,
        active: (window.0..window.1).contains(&now.timestamp()),
        // A daily window is like `22:0-6:0`. A weekly one has the day too.
        is_daily: text.matches(':').count() == 2,
        hosts: Vec::new(),
    })
}

pub fn reserved_host(word: &str) -> Option<ReservedHost> {
    let (name, slots) = word.split_once(':')?;
    let (used, slots) = slots.split_once('/')?;
    Some(ReservedHost { name: name.into(), used: used.parse().unwrap_or(0), slots: slots.parse().ok()? })
}

impl ListedReservation {
    /// `size` gives the slots and the devices of a host, where they are known.
    pub fn reservation(&self, size: impl Fn(&str) -> Option<(u64, u64)>) -> Reservation {
        let (mut gpus, mut cores, mut all_whole) = (Vec::new(), Vec::new(), true);
        for host in &self.hosts {
            match size(&host.name) {
                Some((slots, _)) if host.slots < slots && !self.for_system => {
                    all_whole = false;
                    // The slots in use have already been taken from those that the host has left.
                    cores.push((host.name.clone(), host.slots.saturating_sub(host.used)));
                }
                Some((_, count)) => gpus.push(ReservedGpus {
                    node: Some(host.name.clone()),
                    gpu_type: None,
                    count,
                    faulty: 0,
                }),
                None => {}
            }
        }
        Reservation {
            name: self.name.clone(),
            kind: if self.for_system { ReservationKind::Maintenance } else { ReservationKind::Other },
            start: Some(self.window.0),
            end: Some(self.window.1),
            active: self.active,
            is_always_near: self.is_daily,
            nodes: self.hosts.iter().map(|host| host.name.clone()).collect(),
            extent: if all_whole { Extent::WholeNodes } else { Extent::Part { gpus, cores } },
        }
    }
}
