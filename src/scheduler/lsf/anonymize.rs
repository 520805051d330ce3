//! Replaces the names in recorded answers. Their layout is kept, as a bug report needs it.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value};

use super::acct::fields::{Field, Fields};
use super::acct::old_style;
use super::acct::record::Record;
use super::live::{jobs, json, policy, queues, reasons, reservations, table};
use super::parameters::{self, MANAGE_MIG, PER_SLOT, PER_TASK, Parameters, SECRECY};
use super::{compat, request};
use crate::model::Name;
use crate::scheduler::{Aliases, Private, RecordCounts, each_line};
use crate::source::SourceError;

pub fn identity(_: &mut Aliases, text: &str) -> String {
    parameters::identity(text).map_or_else(String::new, |identity| {
        format!("LSF {}\nMy cluster name is cluster\n", identity.version.unwrap_or_default())
    })
}

pub fn parameters(_: &mut Aliases, text: &str) -> String {
    Parameters::parse(text).excerpt(&[MANAGE_MIG, PER_SLOT, PER_TASK, SECRECY])
}

pub fn log(aliases: &mut Aliases, text: &str) -> String {
    text.lines().map(|line| log_line(line.as_bytes(), aliases) + "\n").collect()
}

/// Rows that do not fit the header are dropped.
pub fn gpu_table(aliases: &mut Aliases, text: &str) -> String {
    let mut kept = String::new();
    let read = table::read_rows("", &mut text.as_bytes(), &mut RecordCounts::default(), |row| {
        if kept.is_empty() {
            kept = format!("HOST_NAME {}\n", row.header.join(" "));
        }
        let is_card = row.gpu_index().is_ok();
        let cells = row.header.iter().zip(&row.cells).map(|(column, &cell)| {
            let is_read = ["MODEL", "gpu_model", "mig", "inst_name"]
                .iter()
                .any(|read| read.eq_ignore_ascii_case(column));
            if is_card && is_read || is_number(cell.trim_end_matches(['K', 'M', 'G', 'T'])) {
                cell
            } else {
                "x"
            }
        });
        kept += &format!("{} {}\n", node(row.host, aliases), cells.collect::<Vec<_>>().join(" "));
        Ok(())
    });
    if matches!(read, Err(SourceError::CutOff { .. })) { kept + "unreadable x" } else { kept }
}

pub fn groups(aliases: &mut Aliases, text: &str) -> String {
    words(text, "GROUP_NAME HOSTS", |_, word| member(word, aliases))
}

pub fn queue_settings(aliases: &mut Aliases, text: &str) -> String {
    let queue = |(name, settings): (&Name, &policy::QueueSettings)| {
        let lines = [
            Some(format!("QUEUE: {}\n", aliases.of(Private::Partition, name))),
            settings.max_seconds.map(|seconds| format!(" RUNLIMIT\n {} min\n", seconds as f64 / 60.0)),
            settings.is_restricted.then(|| "USERS: some\n".to_owned()),
            settings.has_run_window.then(|| "RUN_WINDOW: some\n".to_owned()),
            settings.selects_hosts.then(|| "RES_REQ: select[some]\n".to_owned()),
        ];
        lines.into_iter().flatten().collect::<String>()
    };
    policy::queues(text).iter().map(queue).collect()
}

pub fn limits(aliases: &mut Aliases, text: &str) -> String {
    let limit = |limit: policy::ListedLimit| {
        let queue = |word: &str| match queues::split_member(word) {
            (_, "all", _) => word.to_owned(),
            (sign, name, _) => format!("{sign}{}", aliases.of(Private::Partition, name)),
        };
        let queues = limit.queues.split_ascii_whitespace().map(queue).collect::<Vec<_>>().join(" ");
        let lines = [
            ("USERS", limit.is_selective.then(|| "some".to_owned())),
            (if limit.each_queue { "PER_QUEUE" } else { "QUEUES" }, Some(queues)),
            (if limit.each_host { "PER_HOST" } else { "HOSTS" }, field("HOSTS", &limit.hosts, aliases)),
            ("SLOTS", limit.slots.map(|most| most.to_string())),
            ("JOBS", limit.jobs.map(|most| most.to_string())),
            ("ngpus_physical", limit.gpus.map(|most| most.to_string())),
        ];
        let lines = lines.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?)));
        format!("Begin Limit\n{}End Limit\n", lines.collect::<String>())
    };
    policy::limits(text).into_iter().map(limit).collect()
}

pub fn guarantees(aliases: &mut Aliases, text: &str) -> String {
    let hosts = policy::guarantees(text).into_iter().filter_map(|hosts| field("HOSTS", &hosts, aliases));
    hosts.map(|hosts| format!("GUARANTEED RESOURCE POOL: pool\nHOSTS: {hosts}\n")).collect()
}

pub fn reservations(aliases: &mut Aliases, text: &str) -> String {
    words(&reservations::without_padding(text), "RSVID TYPE USER NCPUS RSV_HOSTS TIME_WINDOW", |at, word| {
        reservation_word(at, word, aliases)
    })
}

/// Whether the word is a number, or several joined as in a time or `4/64`.
fn is_number(word: &str) -> bool {
    word.matches('.').count() < 3
        && word.chars().all(|letter| letter.is_ascii_digit() || "./:-*+!".contains(letter))
}

/// Gives a host's alias, and keeps the form of `16*hostA` and `hostA@cluster`.
fn node(entry: &str, aliases: &mut Aliases) -> String {
    let (slots, host) = entry.split_at(entry.find('*').map_or(0, |at| at + 1));
    let remote = if host.contains('@') { "@remote" } else { "" };
    if jobs::is_unset(host) {
        entry.to_owned()
    } else {
        format!("{slots}{}{remote}", aliases.of(Private::Node, host))
    }
}

fn member(word: &str, aliases: &mut Aliases) -> String {
    match queues::split_member(word) {
        (_, "all" | "others" | "none", _) => word.to_owned(),
        (sign, name, marks) => {
            format!("{sign}{}{}", node(name, aliases), if is_number(marks) { marks } else { "" })
        }
    }
}

/// Rewrites each word of a table. `rewrite` also gets the word's column, or `None` in a continuation row.
fn words(text: &str, header: &str, mut rewrite: impl FnMut(Option<usize>, &str) -> String) -> String {
    let mut has_header = false;
    let first_column = header.split(' ').next().unwrap_or_default();
    each_line(text, |row| {
        if !has_header {
            has_header = row.starts_with(first_column);
            return has_header.then(|| header.to_owned());
        }
        let continues = row.starts_with([' ', '\t']);
        // The administrators of a host group follow in brackets.
        let words = row.split('(').next()?.split_ascii_whitespace().enumerate();
        let words: Vec<_> = words.map(|(at, word)| rewrite((!continues).then_some(at), word)).collect();
        Some(format!("{}{}", if continues { " " } else { "" }, words.join(" ")))
    })
}

fn reservation_word(at: Option<usize>, word: &str, aliases: &mut Aliases) -> String {
    match (at, reservations::reserved_host(word)) {
        (Some(0), _) => aliases.of(Private::Reservation, word).into(),
        (Some(1), _) if ["sys", "user", "group"].contains(&word) => word.to_owned(),
        (_, Some(host)) => format!("{}:{}/{}", node(&host.name, aliases), host.used, host.slots),
        _ if at != Some(2) && is_number(word) => word.to_owned(),
        _ => aliases.of(Private::User, word).into(),
    }
}

pub fn records(aliases: &mut Aliases, text: &str) -> String {
    let mut records = Vec::new();
    let read = json::read_records("", &mut text.as_bytes(), &mut RecordCounts::default(), |record| {
        let fields: Map<String, Value> = serde_json::from_str(record).unwrap_or_default();
        let kept = fields
            .iter()
            .filter_map(|(key, value)| Some((key.clone(), field(key, value.as_str()?, aliases)?.into())));
        records.push(Value::Object(kept.collect()));
        Ok(())
    });
    let whole = format!("{:#}\n", serde_json::json!({ "RECORDS": records }));
    match read {
        Ok(()) => whole,
        Err(SourceError::NoData) => String::new(),
        Err(_) => whole.trim_end_matches(['}', '\n']).to_owned(),
    }
}

/// Anonymizes one JSON field. An unknown field gives `None`, and is dropped.
fn field(key: &str, value: &str, aliases: &mut Aliases) -> Option<String> {
    let mut each = |separator: &str, rewrite: &dyn Fn(&str, &mut Aliases) -> String| {
        value.split(separator).map(|part| rewrite(part, aliases)).collect::<Vec<_>>().join(separator)
    };
    Some(match key {
        "JOBID" | "JOBINDEX" | "STAT" | "NREQ_SLOT" | "SUBMIT_TIME" | "START_TIME" | "STATUS" | "MAX"
        | "NJOBS" | "RSV" | "JL_U" | "JL_P" | "JL_H" => value.to_owned(),
        "QUEUE" | "QUEUE_NAME" => aliases.of(Private::Partition, value).into(),
        "HOST_NAME" | "EXEC_HOST" => each(":", &node),
        "HOSTS" => each(" ", &member),
        "GPU_ALLOC" => each(";", &|part, aliases| match part.split_once(':') {
            Some((host, gpus)) => format!("{}:{gpus}", node(host, aliases)),
            None => node(part, aliases),
        }),
        "USER" => aliases.of(Private::User, value).into(),
        "PROJ_NAME" => aliases.of(Private::Account, value).into(),
        "COMBINED_RESREQ" => requirement(value),
        "PEND_REASON" if !value.is_empty() => reasons::example(value),
        "ERROR" => "removed".to_owned(),
        _ => return None,
    })
}

/// Empties the sections, such as `select[hname!=gpu01]`, that do not bear on the number of GPUs.
fn requirement(text: &str) -> String {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?<name>[a-z]+)\[(?<inside>[^\]]*)\]|[0-9*{}+|@ ]+").expect("the pattern is a constant")
    });
    let part = |found: Captures<'_>| match found.name("name").map(|name| name.as_str()) {
        Some("rusage") => {
            let keys = [request::GPU_RESOURCES.concat(), vec!["gmodel", "mig"]].concat();
            let is_kept = |pair: &&str| pair.split_once('=').is_some_and(|(key, _)| keys.contains(&key));
            let kept =
                |usage: &str| usage.split([':', ',', ' ']).filter(is_kept).collect::<Vec<_>>().join(":");
            format!("rusage[{}]", found["inside"].split("||").map(kept).collect::<Vec<_>>().join("||"))
        }
        Some("span") | None => found[0].to_owned(),
        Some(_) => "select[]".to_owned(),
    };
    PARTS.captures_iter(&request::without_blanks(text)).map(part).collect()
}

/// Anonymizes a line of `lsb.acct`. Keeps numbers and the strings that the parser reads, and empties other strings.
fn log_line(line: &[u8], aliases: &mut Aliases) -> String {
    if let Some((time, (job, index))) = super::acct::end_time(line).zip(super::acct::resized_job(line)) {
        return format!(r#""JOB_RESIZE" "10.1" {} {job} {index}"#, time.as_second());
    }
    let mut fields = Fields::new(line);
    if fields.field("").is_ok_and(|kind| kind.0 != b"JOB_FINISH") && super::acct::is_record(line) {
        return String::new();
    }
    let Ok(record) = Record::read(fields) else { return "damaged".to_owned() };
    let (mut fields, mut words) = (Fields::new(line), Vec::new());
    while let (is_quoted, Ok(field)) = (fields.at_quote(), fields.field("")) {
        let is = |other: &Field<'_>| std::ptr::eq(field.0, other.0);
        let text = field.text();
        let text: String = match &*text {
            "" => String::new(),
            // The fifth field is the user's number.
            _ if words.len() == 4 => "0".to_owned(),
            _ if words.len() < 2 || text == compat::KEY || is(&record.gpu_option) => text.into(),
            _ if is(&record.user) => aliases.of(Private::User, &text).into(),
            _ if is(&record.queue) => aliases.of(Private::Partition, &text).into(),
            _ if is(&record.project) => aliases.of(Private::Account, &text).into(),
            _ if is(&record.reservation) => aliases.of(Private::Reservation, &text).into(),
            _ if is(&record.destination_cluster) => "remote".to_owned(),
            _ if is(&record.res_req) || is(&record.effective_res_req) => requirement(&text) + " ",
            _ if record.exec_hosts.as_ptr_range().contains(&field.0.as_ptr()) => node(&text, aliases),
            _ if record.compat.iter().any(is) => compat_string(&text, aliases),
            _ if record.old_style.iter().any(is) => old_style_string(&text, aliases),
            number if !is_quoted && number.parse::<f64>().is_ok() => text.into(),
            _ => String::new(),
        };
        words.push(if is_quoted || text.is_empty() {
            format!("\"{}\"", text.replace('"', "\"\""))
        } else {
            text
        });
    }
    words.join(" ")
}

/// Replaces the host names in `GPU_ALLOC_COMPAT`, and adjusts the lengths so that exact ones stay exact.
fn compat_string(text: &str, aliases: &mut Aliases) -> String {
    static HOST: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([0-9]+):([0-9]+):([^,]*),").expect("the pattern is a constant"));
    let (Ok(allocation), Some((length, job))) = (compat::decode(text), text.split_once(':')) else {
        let sizes = request::setting(text, "mig").unwrap_or_default();
        return format!("0:0,damaged:mig={sizes},");
    };
    let grown = |length: &str, by: i64| length.parse::<i64>().unwrap_or(0).saturating_add(by).max(0);
    let renamed = HOST.replace_all(job, |found: &Captures<'_>| {
        if !allocation.hosts.iter().any(|part| part.host == &found[3]) {
            return found[0].to_owned();
        }
        let alias = node(&found[3], aliases);
        let name = format!("{}:{alias}", alias.len());
        format!(
            "{}:{name},",
            grown(&found[1], name.len() as i64 - (found[2].len() + 1 + found[3].len()) as i64)
        )
    });
    format!("{}:{renamed}", grown(length, renamed.len() as i64 - job.len() as i64))
}

fn old_style_string(text: &str, aliases: &mut Aliases) -> String {
    let hosts =
        old_style::groups(text, "GPU_ALLOC").map(|(host, gpus)| format!("{}{{{gpus}}}", node(host, aliases)));
    let models = old_style::groups(text, "GPU_MODELS").map(|(model, gpus)| format!("{model}{{{gpus}}}"));
    format!("GPU_ALLOC=\"{}\"GPU_MODELS=\"{}\"", hosts.collect::<String>(), models.collect::<String>())
}
