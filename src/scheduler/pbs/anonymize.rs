//! Rewrites PBS's answers for a capture: always without users' variables, and on request with aliases for names.

use compact_str::format_compact;
use foldhash::HashSet;
use serde_json::{Map, Value, json};

use super::accounting::{Fields, Line};
use super::limits::{self, GENERIC};
use super::live::{JOBS, RESERVATIONS, known_words, pbsnodes};
use super::options::PbsOptions;
use super::record::{Layout, Record};
use super::settings::TIMED_PREFIXES;
use super::site::{DEFAULT_PARTITION, QUEUES, SERVER};
use super::values::{self, JobId, NO_PROJECT};
use crate::model::Name;
use crate::scheduler::{Aliases, Private, each_line};

/// The attributes whose values are PBS's own words, or times.
const PLAIN: &str = "state sharing pbs_version job_state Hold_Types ctime etime stime Execution_Time estimated.start_time \
    array_state_count state_count queue_type restrict_res_to_release_on_suspend reserve_state reserve_start reserve_end \
    reserve_rrule";

/// The resources of a job that are read. A site may keep anything in others.
const READ_RESOURCES: [&str; 4] = ["select", "place", "walltime", "min_walltime"];

pub fn redact_jobs(answer: &str) -> String {
    JOBS.rewrite(answer, without_repeats)
}

pub fn redact_reservations(answer: &str) -> String {
    RESERVATIONS.rewrite(answer, without_repeats)
}

/// A key repeats only where a line break in a variable was not escaped, so the repeat is part of that variable.
fn without_repeats(record: &Record) -> Record {
    let (mut first, mut seen) = (Record::default().named(record.name.clone()), HashSet::default());
    record.iter().filter(|(key, _)| seen.insert(*key)).for_each(|(key, value)| first.push(key, value));
    first
}

pub struct Anonymizer {
    options: PbsOptions,
    aliases: Aliases,
}

impl Anonymizer {
    pub fn new(options: &PbsOptions) -> Self {
        Self { options: options.clone(), aliases: Aliases::default() }
    }

    pub fn nodes(&mut self, answer: &str) -> String {
        let mut records = Vec::new();
        if pbsnodes::read(&mut answer.as_bytes(), &mut |record| records.push(record)).is_err() {
            return "{\"note\": \"pbsnodes gave no valid JSON\", \"nodes\": {\n".to_owned();
        }
        // A type may stay wherever it is named, if some node has it.
        let resources = records.iter().flat_map(|record| record.under("resources_available."));
        let types =
            resources.filter(|(name, _)| self.options.is_type(name)).flat_map(|(_, list)| list.split(','));
        self.aliases.device_words.extend(types.map(|name| name.trim().to_owned()));
        let mut nodes = Map::new();
        for record in &records {
            let attributes = self.attributes(record);
            let attributes = attributes.iter().map(|(key, value)| (key.to_owned(), Value::from(value)));
            nodes.insert(self.aliases.of(Private::Node, &record.name).into(), attributes.collect());
        }
        format!("{:#}\n", json!({ "nodes": nodes }))
    }

    pub fn jobs(&mut self, answer: &str) -> String {
        self.rewrite(&JOBS, &redact_jobs(answer), |_, name| id(name))
    }

    pub fn reservations(&mut self, answer: &str) -> String {
        self.rewrite(&RESERVATIONS, &redact_reservations(answer), |_, name| id(name))
    }

    pub fn queues(&mut self, answer: &str) -> String {
        self.rewrite(&QUEUES, answer, Self::queue)
    }

    pub fn server(&mut self, answer: &str) -> String {
        self.rewrite(&SERVER, answer, |_, _| "server".into())
    }

    pub fn log(&mut self, answer: &str) -> String {
        let mut beginning = String::new();
        each_line(answer, |text| {
            // A record that has a line break is joined again.
            let text =
                if Line::parse(text).is_some() { text.to_owned() } else { format!("{beginning} {text}") };
            let line = Line::parse(&text).filter(|line| JobId::parse(line.id).is_some())?;
            beginning = if line.is_broken() { text.clone() } else { String::new() };
            let mut fields = Vec::new();
            if line.has_job() {
                let job = line.job().ok()??;
                fields.extend([("user", job.user), ("project", job.project)]);
                fields.extend(
                    [job.middle, job.resources, job.ending]
                        .into_iter()
                        .flat_map(Fields::iter)
                        .filter(is_read),
                );
            } else if line.kind == 'z' {
                fields.extend(Fields(line.text).iter().filter(|(key, _)| *key == "resources_released"));
            }
            let fields = fields
                .into_iter()
                .filter_map(|(key, value)| Some(format!("{key}={}", self.value(key, value)?)));
            Some(format!("{};{};{};{}", line.date, line.kind, id(line.id), Vec::from_iter(fields).join(" ")))
        })
    }

    fn rewrite(&mut self, layout: &Layout, answer: &str, name: fn(&mut Self, &str) -> Name) -> String {
        layout.rewrite(answer, |record| self.attributes(record).named(name(self, &record.name)))
    }

    fn attributes(&mut self, record: &Record) -> Record {
        let mut anonymous = Record::default();
        for (key, value) in record.iter() {
            self.value(key, value).into_iter().for_each(|value| anonymous.push(key, &value));
        }
        anonymous
    }

    /// The alias keeps what the name says about MIG and about the queue's hours.
    fn queue(&mut self, name: &str) -> Name {
        if values::is_reservation(name) {
            return name.into();
        }
        let prefix = TIMED_PREFIXES.into_iter().find(|prefix| name.starts_with(prefix)).unwrap_or_default();
        let mig =
            self.options.mig_of(name).map(|profile| format!("_mig_{}", profile.name())).unwrap_or_default();
        format_compact!("{prefix}{}{mig}", self.aliases.of(Private::Partition, name))
    }

    /// `None` drops the attribute.
    fn value(&mut self, key: &str, value: &str) -> Option<Name> {
        let (attribute, resource) = key.split_once('.').unwrap_or((key, ""));
        Some(match key {
            "queue" => self.queue(value),
            "Job_Owner" | "user" => {
                self.aliases.of(Private::User, value.rsplit_once('@').map_or(value, |(user, _)| user))
            }
            "project" if value != NO_PROJECT => self.aliases.of(Private::Account, value),
            "comment" => known_words(value)?.into(),
            "jobs" | "resv" | "resvID" => each(value, ",", |item| id(item.trim())),
            "depend" => each(value, ",", |list| {
                each(list, ":", |item| if item.starts_with("after") { "after".into() } else { id(item) })
            }),
            "exec_host" => each(value, "+", |chunk| {
                self.aliases.of(Private::Node, chunk.split('/').next().unwrap_or(chunk))
            }),
            "exec_vnode"
            | "estimated.exec_vnode"
            | "resv_nodes"
            | "resources_released"
            | "Resource_List.select" => {
                let chunks = values::chunks(value).map(|(first, resources)| {
                    let is_count = resource == "select" && first.is_some_and(values::is_amount);
                    let first = first.map(|first| {
                        if is_count { first.into() } else { self.aliases.of(Private::Node, first) }
                    });
                    let resources = resources
                        .map(|(name, value)| format_compact!("{name}={}", self.resource(name, value)));
                    Vec::from_iter(first.into_iter().chain(resources)).join(":")
                });
                Vec::from_iter(chunks).join("+").into()
            }
            _ if attribute == "Resource_List"
                && !READ_RESOURCES.contains(&resource)
                && resource != self.options.gpus() =>
            {
                return None;
            }
            _ if value.starts_with('[') => {
                let entities = limits::entities(value).map(|(kind, whom, amount)| {
                    let whom =
                        if whom == GENERIC { whom.into() } else { self.aliases.of(Private::Value, whom) };
                    format!("[{kind}:{whom}={amount}]")
                });
                Vec::from_iter(entities).join(",").into()
            }
            _ if PLAIN.split(' ').any(|plain| plain == key) => value.into(),
            _ => self.resource(resource, value),
        })
    }

    fn resource(&mut self, name: &str, list: &str) -> Name {
        each(list, ",", |value| {
            let value = value.trim();
            let is_plain = values::is_amount(value)
                || values::seconds(value).is_some() && !value.contains('.')
                || values::flag(value).is_some()
                || ["", "@", NO_PROJECT, DEFAULT_PARTITION].contains(&value);
            match name {
                "host" | "vnode" => self.aliases.of(Private::Node, value),
                "place" => each(value, ":", |word| word.split('=').next().unwrap_or_default().into()),
                _ if value.starts_with('@') => "@".into(),
                _ if is_plain || self.options.is_type(name) && self.aliases.device_words.contains(value) => {
                    value.into()
                }
                _ => self.aliases.of(Private::Value, value),
            }
        })
    }
}

/// Whether the log's parser reads this field. A key among the resources may be a word that a user wrote.
fn is_read((key, _): &(&str, &str)) -> bool {
    let plain = "queue resvID ctime qtime etime start exec_host exec_vnode end Exit_status run_count resources_used.walltime";
    plain.split(' ').any(|known| known == *key)
        || key.starts_with("resource_assigned.")
        || key.strip_prefix("Resource_List.").is_some_and(|name| READ_RESOURCES.contains(&name))
}

fn each(list: &str, separator: &str, rewrite: impl FnMut(&str) -> Name) -> Name {
    Vec::from_iter(list.split(separator).map(rewrite)).join(separator).into()
}

/// The id of a job or a reservation, without its server.
fn id(text: &str) -> Name {
    let local = values::without_server(text);
    if JobId::parse(local).is_some() || values::is_reservation(local) {
        local.into()
    } else {
        "unreadable".into()
    }
}
