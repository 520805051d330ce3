//! Rewrites recorded answers with only what the parsers read, and with aliases for private names.

use std::collections::BTreeSet;
use std::fmt::Write;

use compact_str::format_compact;
use quick_xml::escape::escape;

use super::accounting::category;
use super::accounting::record::{Record, given};
use super::answers::qconf;
use super::answers::qhost::{Dominance, Hosts};
use super::answers::qstat::split_instance;
use super::answers::quotas;
use super::answers::xml::{self, Element};

use super::config::GridEngineConfig;
use super::pattern::Pattern;
use super::policy::{self, Effect};
use super::resource::Role;
use super::values;
use crate::model::Name;

use crate::scheduler::{Aliases, Private, each_line};

/// Elements that hold only numbers, times or the scheduler's own words.
const HARMLESS: &[&str] = &[
    "CE_consumable",
    "CE_name",
    "JAT_start_time",
    "JAT_submission_time",
    "JB_ar",
    "JB_execution_time",
    "JB_ja_task_concurrency",
    "JB_job_number",
    "JB_reserve",
    "JB_submission_time",
    "ad_predecessor_jobs",
    "end_time",
    "granted_pe",
    "id",
    "predecessor_jobs",
    "queuevalue",
    "requested_pe",
    "slots",
    "slots_resv",
    "start_time",
    "state",
    "tasks",
];

const ENVIRONMENT_KEYS: [&str; 4] = ["pe_name", "allocation_rule", "job_is_first_task", "ign_sreq_on_mhost"];

/// The attributes and text that an element keeps.
type Kept = (Vec<(&'static str, Name)>, Name);

/// Gives the alias for a name, or for a pattern of names.
type Mask = fn(&mut Anonymizer, &str) -> Name;

pub fn version(_: &mut Anonymizer, help: &str) -> String {
    let version = qconf::version(help).filter(|version| version.contains('.'));
    version.map_or_else(String::new, |version| format!("GE {version}\n"))
}

pub fn complexes(_: &mut Anonymizer, text: &str) -> String {
    each_line(text, |line| {
        let columns: Vec<_> = line.split_whitespace().take(7).collect();
        let is_relation = ["==", "<=", ">=", "<", ">", "!=", "EXCL"].contains(columns.get(3)?);
        (is_relation && !line.starts_with('#')).then(|| columns.join(" "))
    })
}

pub fn environment_names(_: &mut Anonymizer, text: &str) -> String {
    each_line(text, |line| (line.split_whitespace().count() == 1).then(|| line.to_owned()))
}

pub fn environments(_: &mut Anonymizer, text: &str) -> String {
    let kept = qconf::settings(text).into_iter().filter(|(key, _)| ENVIRONMENT_KEYS.contains(&key.as_str()));
    kept.map(|(key, value)| format!("{key} {value}\n")).collect()
}

pub fn scheduler(_: &mut Anonymizer, text: &str) -> String {
    let kept = qconf::settings(text)
        .into_iter()
        .filter(|(key, _)| ["default_duration", "maxujobs", "max_reservation"].contains(&key.as_str()));
    kept.map(|(key, value)| format!("{key} {value}\n")).collect()
}

/// No host group is kept, as the patterns that name one are spelled out.
pub fn group_names(_: &mut Anonymizer, text: &str) -> String {
    if text.contains('@') { "none\n".to_owned() } else { String::new() }
}

/// `qstat -j` without environments, paths and commands.
pub fn bare_details(answer: &str) -> String {
    let keep = |element: &Element<'_>| {
        (HARMLESS.contains(&element.name()) || element.name() == "JB_project")
            .then(|| (Vec::new(), element.text.into()))
    };
    rewrite(answer, keep)
}

/// Rewrites XML with only the root, the elements that `keep` chooses, and their ancestors.
fn rewrite(answer: &str, mut keep: impl FnMut(&Element<'_>) -> Option<Kept>) -> String {
    let (mut levels, mut root) = (Vec::<String>::new(), Name::default());
    let read = xml::read(&mut answer.as_bytes(), "", &[], |element| {
        root.clone_from(&element.ancestors.first().unwrap_or(element.tag).name);
        let (name, depth) = (element.name(), element.ancestors.len());
        levels.resize(levels.len().max(depth + 2), String::new());
        let children = std::mem::take(&mut levels[depth + 1]);
        let is_needed = depth == 0 || !children.is_empty();
        let Some((attributes, text)) = keep(element).or(is_needed.then(Kept::default)) else { return };
        let (out, indent) = (&mut levels[depth], " ".repeat(depth));
        _ = write!(out, "{indent}<{name}");
        attributes.iter().for_each(|(key, value)| _ = write!(out, " {key}=\"{}\"", escape(value.as_str())));
        _ = match children.as_str() {
            "" => writeln!(out, ">{}</{name}>", escape(text.as_str())),
            _ => writeln!(out, ">\n{children}{indent}</{name}>"),
        };
    });
    // An answer that is broken keeps the elements before the break, and stays unclosed.
    if read.is_ok() || levels.is_empty() { levels.concat() } else { format!("<{root}>\n{}", levels.concat()) }
}

pub struct Anonymizer {
    pub config: GridEngineConfig,
    pub hosts: Hosts,
    pub aliases: Aliases,
}

impl Anonymizer {
    pub fn xml(&mut self, text: &str) -> String {
        rewrite(text, |element| self.element(element))
    }

    /// Anonymizes the settings of hosts or queues.
    pub fn settings(&mut self, text: &str) -> String {
        qconf::settings(text).iter().filter_map(|(key, value)| self.setting(key, value)).collect()
    }

    pub fn quotas(&mut self, text: &str) -> String {
        let mut kept = String::new();
        for rules in quotas::parse(text) {
            kept += "name set\n";
            for rule in rules {
                let users = match rule.users.as_str() {
                    "" => "*",
                    all @ ("*" | "{*}") => all,
                    _ => "user",
                };
                let other = if rule.has_other_filter { " projects project" } else { "" };
                let mut filter = |text: &str, mask: Mask| match quotas::pattern(text) {
                    (pattern, true) => format!("{{{}}}", mask(self, &pattern)),
                    (pattern, false) => mask(self, &pattern).into(),
                };
                let (queues, hosts) =
                    (filter(&rule.queues, Self::queue_pattern), filter(&rule.hosts, Self::host_pattern));
                let limits: Vec<_> = (rule.limits.iter())
                    .map(|(name, most)| match most.starts_with('$') {
                        true => format!("{name}={most}"),
                        false => format!("{name}={}", self.host_value(name, most)),
                    })
                    .collect();
                _ = writeln!(
                    kept,
                    "limit users {users}{other} queues {queues} hosts {hosts} to {}",
                    limits.join(",")
                );
            }
        }
        // Sets that are all disabled are still an answer.
        if kept.is_empty() && text.contains('{') { "name set\n".to_owned() } else { kept }
    }

    pub fn log(&mut self, text: &str) -> String {
        text.lines().map(|line| self.record(line) + "\n").collect()
    }

    fn host(&mut self, name: &str) -> Name {
        if name == "global" { name.into() } else { self.aliases.of(Private::Node, name) }
    }

    /// Spells out the hosts that a pattern matches, as no pattern would match their aliases.
    fn host_pattern(&mut self, text: &str) -> Name {
        let groups = &self.config.policy.groups;
        let Some(pattern) = groups.pattern(text) else { return "*".into() };
        let matching = self.hosts.hosts.iter().filter(|host| groups.matches(&pattern, &host.name));
        let aliases: Vec<_> = matching.map(|host| self.aliases.of(Private::Node, &host.name)).collect();
        if aliases.is_empty() { "none".into() } else { aliases.join("|").into() }
    }

    fn queue(&mut self, name: &str) -> Name {
        self.aliases.of(Private::Partition, name)
    }

    /// Spells out the queues that a pattern matches.
    fn queue_pattern(&mut self, text: &str) -> Name {
        if text == "*" {
            return text.into();
        }
        let pattern = Pattern::new(text);
        let queues = self.hosts.hosts.iter().flat_map(|host| host.queues.iter());
        let matching: BTreeSet<_> =
            queues.map(|queue| &queue.name).filter(|name| pattern.matches(name)).collect();
        let aliases: Vec<_> = matching.iter().map(|name| self.aliases.of(Private::Partition, name)).collect();
        if aliases.is_empty() { "none".into() } else { aliases.join("|").into() }
    }

    /// Reads `queue@host` or `queue`.
    fn instance(&mut self, text: &str, mask_queue: Mask, mask_host: Mask) -> Name {
        match split_instance(text) {
            (queue, host) if host.is_empty() => mask_queue(self, &queue),
            (queue, host) => format_compact!("{}@{}", mask_queue(self, &queue), mask_host(self, &host)),
        }
    }

    /// Gives the alias for a host's value. Numbers and GPU models stay as they are.
    fn host_value(&mut self, name: &str, text: &str) -> Name {
        let stays = values::amount(text).is_some() || self.config.is_type_resource(name);
        if stays { text.into() } else { self.aliases.of(Private::Value, text) }
    }

    /// Anonymizes a requested value. A text pattern becomes the list of the hosts' values that it matches.
    fn request(&mut self, name: &str, text: &str) -> Name {
        if name == "hostname" {
            return self.host_pattern(text);
        }
        if name == "qname" {
            return self.queue_pattern(&split_instance(text).0);
        }
        if values::amount(text).is_some() || name == "h_rt" && values::seconds(text).is_some() {
            return text.into();
        }
        let pattern = Pattern::new(text);
        let offered = self.hosts.hosts.iter().filter_map(|host| host.value(name));
        let mut matching: Vec<_> = offered
            .map(|value| value.text.clone())
            .filter(|value| *value == text || pattern.matches(value))
            .collect();
        matching.sort_unstable();
        matching.dedup();
        let masked: Vec<_> = matching.iter().map(|value| self.host_value(name, value)).collect();
        if masked.is_empty() { "none".into() } else { masked.join("|").into() }
    }

    fn element(&mut self, element: &Element<'_>) -> Option<Kept> {
        let (name, text) = (element.attribute("name"), element.text);
        let named = |more: &[&'static str]| {
            let keys = ["name"].iter().chain(more).filter(|key| element.tag.attribute(key).is_some());
            keys.map(|&key| (key, element.attribute(key))).collect()
        };
        Some(match (element.parent(), element.name()) {
            (_, "host") => (vec![("name", self.host(&name))], Name::default()),
            (_, "queue") => (vec![("name", self.queue(&name))], Name::default()),
            (_, "resourcevalue") => {
                let is_sensor = Dominance::parse(&element.attribute("dominance")) == Dominance::HostSensor;
                (!is_sensor || self.config.uses_sensor(&name))
                    .then(|| (named(&["dominance"]), self.host_value(&name, text)))?
            }
            ("Queue-List", "resource") => {
                let is_consumable = self.config.resource(&name).is_some()
                    || self.config.other_consumables.iter().any(|other| other.name == name);
                match name.as_str() {
                    "calendar" if text != "NONE" => (named(&["type"]), "calendar".into()),
                    "calendar" | "h_rt" => (named(&["type"]), text.into()),
                    _ => is_consumable.then(|| (named(&["type"]), text.into()))?,
                }
            }
            (_, "resource") => {
                let amount = self.request(&name, &element.attribute("type"));
                (vec![("name", name), ("type", amount)], Name::default())
            }
            (_, "granted_slots") => {
                let instance = self.instance(&element.attribute("queue_instance"), Self::queue, Self::host);
                (vec![("queue_instance", instance), ("slots", element.attribute("slots"))], Name::default())
            }
            ("Queue-List", "name") | (_, "queue_name" | "queue_instance") => {
                (Vec::new(), self.instance(text, Self::queue, Self::host))
            }
            (_, "hard_req_queue") => {
                (Vec::new(), self.instance(text, Self::queue_pattern, Self::host_pattern))
            }
            (_, "JB_owner") => (Vec::new(), self.aliases.of(Private::User, text)),
            (_, "JB_project") => (Vec::new(), self.aliases.of(Private::Account, text)),
            (_, request) if request.ends_with("hard_request") => (named(&[]), self.request(&name, text)),
            (_, other) => HARMLESS.contains(&other).then(|| (named(&[]), text.into()))?,
        })
    }

    fn setting(&mut self, key: &str, value: &str) -> Option<String> {
        let value = match key {
            "hostname" => self.host(value).into(),
            "qname" => self.queue(value).into(),
            "complex_values" => {
                let counts =
                    qconf::complex_values(value).filter(|(name, _)| self.config.resource(name).is_some());
                counts.map(|(name, amount)| format!("{name}={amount}")).collect::<Vec<_>>().join(",")
            }
            _ => match policy::effect(key, value) {
                Effect::None => return None,
                Effect::Restricts => "some".to_owned(),
                // A line that is not understood could hold anything.
                Effect::Unknown => return Some(format!("{} set\n", self.aliases.of(Private::Value, key))),
            },
        };
        Some(format!("{key} {value}\n"))
    }

    /// Anonymizes an accounting record. Every layout becomes JSON, which needs no filler for dropped fields.
    fn record(&mut self, line: &str) -> String {
        let Ok(record) = Record::parse(line) else {
            return if line.trim().is_empty() || line.starts_with('#') { "#" } else { "unreadable" }
                .to_owned();
        };
        let mut category = String::new();
        let scope = |role| match role {
            Role::All => "global",
            Role::Master => "master",
            Role::Slave => "slave",
        };
        for (role, name, value) in category::requests(&record.category) {
            let is_model = self.config.is_type_resource(name) && Pattern::is_literal(value);
            if is_model || values::amount(value).is_some() {
                _ = write!(category, "-scope {} -l {name}={value} ", scope(role));
            }
        }
        for (role, rule) in category::arguments(&record.category, "-par") {
            _ = write!(category, "-scope {} -par {rule} ", scope(role));
        }
        let mut alias =
            |kind, name: &str| String::from(self.aliases.of(kind, given(name).unwrap_or_default()));
        let deleted_by = |who: &str| if who.starts_with("execd@") { "execd@host" } else { "user@host" };
        let masked = Record {
            owner: alias(Private::User, &record.owner).into(),
            project: alias(Private::Account, &record.project).into(),
            department: alias(Private::Department, &record.department).into(),
            qname: alias(Private::Partition, &record.qname).into(),
            hostname: alias(Private::Node, &record.hostname).into(),
            pe_taskid: given(&record.pe_taskid).map_or("", |_| "1.host").into(),
            deleted_by: given(&record.deleted_by).map_or("", deleted_by).into(),
            category: category.trim_end().into(),
            ..record
        };
        serde_json::to_string(&masked).unwrap_or_default()
    }
}
