//! The settings that can keep a job off an idle GPU, and what the exporter understands of each.

use compact_str::format_compact;
use foldhash::{HashMap, HashSet};

use super::answers::qconf;
use super::pattern::Pattern;
use super::values;
use crate::model::{Gap, GapKind, Name};

/// An unknown key becomes a label value, so only so many are kept, and only so much of each.
const MAX_UNKNOWN_KEYS: usize = 8;
const MAX_KEY_CHARS: usize = 48;

#[derive(Debug, Default)]
pub struct Policy {
    pub queues: HashMap<Name, Settings>,
    /// The hosts with GPUs, and `global`.
    pub hosts: HashMap<Name, Settings>,
    pub groups: HostGroups,
    /// `max_reservation` is known to be 0. The scheduler then ignores `qsub -R y`, and calendars' coming changes.
    pub never_plans: bool,
    /// The time that the scheduler plans with for a job that gives none.
    pub default_seconds: Option<u64>,
    pub gaps: Vec<Gap>,
}

/// What `qconf` says of a queue or a host, beyond what `qhost` and `qstat` show.
#[derive(Debug, Default)]
pub struct Settings {
    pub is_restricted: bool,
    pub unknown_keys: Vec<Name>,
}

pub enum Effect {
    None,
    Restricts,
    Unknown,
}

/// What one setting of a queue or a host does to jobs.
pub fn effect(key: &str, value: &str) -> Effect {
    // In `NONE,[@gpu=staff]`, some hosts have a value of their own.
    let is_neutral = value.split(',').all(|part| {
        let own = part.trim().strip_prefix('[').and_then(|own| own.split_once('='));
        let value = own.map_or(part, |(_, value)| value).trim_matches([' ', ']']);
        ["NONE", "FALSE", "0", "INFINITY", "UNDEFINED"].iter().any(|word| word.eq_ignore_ascii_case(value))
    });
    let is_a_key = key.starts_with(|first: char| first.is_ascii_lowercase())
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match key {
        _ if is_neutral || !is_a_key => Effect::None,
        "user_lists" | "xuser_lists" | "projects" | "xprojects" => Effect::Restricts,
        // `qhost` and `qstat` show what these come to on each host.
        "qname" | "hostname" | "hostlist" | "slots" | "complex_values" | "load_values" | "load_scaling" | "h_rt"
        | "calendar" | "load_thresholds" | "suspend_thresholds" | "subordinate_list" | "initial_state"
        // These bar only jobs that ask for something more, and no waiting job is ever said to fit.
        | "qtype" | "pe_list" | "ckpt_list" | "jc_list" | "s_rt" | "d_rt" | "s_cpu" | "h_cpu" | "s_fsize" | "h_fsize"
        | "s_data" | "h_data" | "s_stack" | "h_stack" | "s_core" | "h_core" | "s_rss" | "h_rss" | "s_vmem" | "h_vmem"
        | "license_constraints" | "license_oversubscription"
        // These order the queues, or act once a job has started.
        | "seq_no" | "nsuspend" | "suspend_interval" | "priority" | "min_cpu_interval" | "processors" | "rerun"
        | "rerun_limit" | "rerun_limit_action" | "tmpdir" | "shell" | "prolog" | "epilog" | "shell_start_mode"
        | "starter_method" | "suspend_method" | "resume_method" | "terminate_method" | "notify" | "owner_list"
        | "usage_scaling" | "report_variables" => Effect::None,
        _ => Effect::Unknown,
    }
}

/// Reads the queues of `qconf -sq` or the hosts of `qconf -se`. Each begins with `name_key`.
pub fn settings_by_name(text: &str, name_key: &str) -> HashMap<Name, Settings> {
    let (mut found, mut name, mut unknown) = (HashMap::<_, Settings>::default(), None, HashSet::default());
    for (key, value) in qconf::settings(text) {
        if key == name_key {
            name = Some(Name::from(value.as_str()));
        }
        let Some(settings) = name.clone().map(|name| found.entry(name).or_default()) else { continue };
        match effect(&key, &value) {
            Effect::None => {}
            Effect::Restricts => settings.is_restricted = true,
            Effect::Unknown => {
                let key = Name::from_iter(key.chars().take(MAX_KEY_CHARS));
                if unknown.len() < MAX_UNKNOWN_KEYS {
                    unknown.insert(key.clone());
                }
                settings.unknown_keys.push(unknown.get(&key).cloned().unwrap_or("other".into()));
            }
        }
    }
    found
}

impl Policy {
    /// Reads `max_reservation 8` and the like from `qconf -ssconf`. Its other settings only order the jobs.
    pub fn add_scheduler_settings(&mut self, text: &str) {
        for (key, value) in qconf::settings(text) {
            match (key.as_str(), value.as_str()) {
                ("max_reservation", most) => self.never_plans = most == "0",
                ("default_duration", time) => self.default_seconds = values::seconds(time),
                ("maxujobs", most) if most != "0" => {
                    self.gaps.push(unapplied("maxujobs", "The limit maxujobs"))
                }
                _ => {}
            }
        }
    }
}

/// The gap for a limit that is read, but is not applied to each job.
pub fn unapplied(detail: &str, subject: &str) -> Gap {
    Gap {
        gap: GapKind::Limits,
        detail: detail.into(),
        effect: format!(
            "{subject} may hold jobs back, so runnable demand is an upper bound, and not everybody can have the free GPUs."
        ),
        remedy: None,
    }
}

pub fn unread(remedy: String) -> Gap {
    Gap {
        gap: GapKind::Limits,
        detail: "qconf".into(),
        effect: "Resource quotas, access lists and host groups cannot be read, so runnable demand and free GPUs are \
            upper bounds."
            .to_owned(),
        remedy: Some(remedy),
    }
}

/// By host or group, the groups that name it. `None` if the groups are not known.
#[derive(Debug, Default)]
pub struct HostGroups(Option<HashMap<Name, Vec<Name>>>);

impl HostGroups {
    /// Reads `group_name @gpu` and `hostlist gpu01 @ampere` from `qconf -shgrp`.
    pub fn parse(text: &str) -> Self {
        let (mut parents, mut group) = (HashMap::<_, Vec<_>>::default(), Name::default());
        for (key, value) in qconf::settings(text) {
            match key.as_str() {
                "group_name" => group = format_compact!("@{}", value.trim_start_matches('@')),
                "hostlist" => (value.split([' ', ',']).filter(|member| !member.is_empty()))
                    .for_each(|member| parents.entry(Name::from(member)).or_default().push(group.clone())),
                _ => {}
            }
        }
        Self(Some(parents))
    }

    /// The pattern for some hosts. `None` if it excludes no host, as far as is known.
    pub fn pattern(&self, text: &str) -> Option<Pattern> {
        (!["", "*"].contains(&text) && (self.0.is_some() || !text.contains('@'))).then(|| Pattern::new(text))
    }

    /// Matches the host's name with or without its domain, and each group that it is in at any depth.
    pub fn matches(&self, pattern: &Pattern, host: &str) -> bool {
        let (mut names, mut next) = (vec![host], 0);
        while let Some(name) = names.get(next) {
            for parent in self.0.iter().filter_map(|parents| parents.get(*name)).flatten().collect::<Vec<_>>()
            {
                names.extend((!names.contains(&parent.as_str())).then_some(parent.as_str()));
            }
            next += 1;
        }
        names.extend(host.split_once('.').map(|(short, _)| short));
        pattern.matches_any(&names)
    }
}
