//! `qrstat -xml`: advance reservations. Only with `-ar` does it give their resources and hosts.

use std::io::BufRead;
use std::mem::take;

use jiff::Timestamp;

use super::qstat::{JobRequest, split_instance};
use super::xml::{self, Element};
use crate::model::Name;
use crate::scheduler::gridengine::resource::Role;
use crate::scheduler::gridengine::values;
use crate::scheduler::{BadRecord, RecordCounts};
use crate::source::SourceError;

#[derive(Debug, Default)]
pub struct ListedReservation {
    pub id: u64,
    pub state: Name,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub request: JobRequest,
    /// Hosts with their slots, the master first. A host appears for each of its queues.
    pub slots: Vec<(Name, u64)>,
}

impl ListedReservation {
    fn take_field(&mut self, element: &Element<'_>) -> Result<(), BadRecord> {
        let (name, text) = (element.name(), element.text);
        match (element.parent(), name) {
            ("ar_summary", "id") => self.id = values::number(name, text)?,
            ("ar_summary", "state") => self.state = text.into(),
            ("ar_summary", "start_time") => self.start = values::time(name, text)?,
            ("ar_summary", "end_time") => self.end = values::time(name, text)?,
            // The amount really is in the attribute `type`.
            (_, "resource") => {
                self.request.requests.push((Role::All, element.attribute("name"), element.attribute("type")))
            }
            (_, "granted_slots") => {
                let (_, host) = split_instance(&element.attribute("queue_instance"));
                self.slots.push((host, values::number("slots", &element.attribute("slots"))?));
            }
            ("exec_queue", "queue_instance") => self.slots.push((split_instance(text).1, 0)),
            ("exec_queue", "slots") => {
                if let Some((_, slots)) = self.slots.last_mut() {
                    *slots = values::number(name, text)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Reads `<ar_summary><id>2</id>…<resource name="gpu" type="1"/>…`.
pub fn parse(
    input: &mut dyn BufRead,
    command: &'static str,
    counts: &mut RecordCounts,
) -> Result<Vec<ListedReservation>, SourceError> {
    let (mut found, mut listed, mut fault) = (Vec::new(), ListedReservation::default(), None);
    xml::read(input, "qrstat", &["qrstat"], |element| {
        if let Err(cause) = listed.take_field(element) {
            fault = Some(cause);
        }
        if element.name() == "ar_summary" {
            let (listed, taken) = (take(&mut listed), fault.take().map_or(Ok(()), Err));
            counts.count(command, || format!("reservation {}", listed.id), taken.clone());
            found.extend(taken.ok().map(|()| listed));
        }
    })?;
    Ok(found)
}
