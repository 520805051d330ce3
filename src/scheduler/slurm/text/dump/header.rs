//! The header of a saved `sacct` file, and how it divides a row into fields.

use std::borrow::Cow;
use std::sync::Arc;

use crate::model::Field;
use crate::scheduler::BadRecord;
use crate::scheduler::slurm::run::outcome;

const REQUIRED: [&str; 4] = ["State", "Start", "End", "AllocTRES"];

/// The columns in which `sacct` escapes nothing. The first seven are the user's own text.
pub const FREE_TEXT: [&str; 12] = [
    "JobName",
    "Comment",
    "WorkDir",
    "SubmitLine",
    "Constraints",
    "Extra",
    "WCKey",
    "StdOut",
    "StdErr",
    "StdIn",
    "AdminComment",
    "SystemComment",
];

/// No job has more kinds of resource than this.
const MAX_TRES: usize = 100;

const LISTS: [&str; 3] = ["NodeList", "Partition", "Flags"];

pub struct Header {
    pub delimiter: String,
    /// Fields may be quoted as in CSV. `sacct` itself never quotes, so in its own output a `"` is a user's text.
    may_be_quoted: bool,
    pub columns: Vec<String>,
    pub unsaved: Arc<[Field]>,
}

impl Header {
    /// Reads `JobID|State|…`, with any delimiter. An error is for `sacct`'s output in a form that cannot be read.
    pub fn parse(line: &str) -> Option<Result<Self, BadRecord>> {
        if line.starts_with(|letter: char| letter.is_ascii_digit()) {
            return None;
        }
        if let Some((first, _)) = line.trim_end().split_once('\r') {
            let cause = "its lines end in CR alone; save it with LF or CRLF";
            return Self::parse(first).map(|_| Err(BadRecord::new(cause)));
        }
        let between = line
            .split(|letter: char| letter.is_ascii_alphanumeric())
            .skip(1)
            .map(|text| text.trim_matches([' ', '"']));
        let delimiter = between.into_iter().find(|text| !text.is_empty()).unwrap_or(" ");
        let may_be_quoted = delimiter.len() == 1 && (delimiter != "|" || line.contains('"'));
        let mut header = Self {
            delimiter: delimiter.to_owned(),
            may_be_quoted,
            columns: Vec::new(),
            unsaved: Arc::default(),
        };
        header.columns = header.split(line).into_iter().map(Cow::into_owned).collect();
        let are_names = header.columns.iter().all(|name| name.bytes().all(|byte| byte.is_ascii_alphabetic()));
        if !are_names || header.position("JobID").or(header.position("JobIDRaw")).is_none() {
            return None;
        }
        let fields = [Field::Account, Field::Partition, Field::Qos, Field::Reservation];
        header.unsaved = fields.into_iter().filter(|field| header.position(field.word()).is_none()).collect();
        let missing: Vec<_> = REQUIRED.into_iter().filter(|name| header.position(name).is_none()).collect();
        Some(match missing[..] {
            _ if delimiter == " " => Err(BadRecord::new(
                "it has columns of fixed width, which cut values short; save it again with sacct -P",
            )),
            [] => Ok(header),
            _ => Err(BadRecord::new(format!(
                "the header lacks {}; save it again with that in sacct's --format",
                missing.join(" and ")
            ))),
        })
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.eq_ignore_ascii_case(name))
    }

    pub fn is_free_text(&self, column: usize) -> bool {
        self.columns
            .get(column)
            .is_some_and(|column| FREE_TEXT.iter().any(|name| name.eq_ignore_ascii_case(column)))
    }

    /// Whether the column is a list, whose commas are like the delimiter.
    pub fn has_delimiter_inside(&self, column: usize) -> bool {
        self.delimiter == "," && LISTS.iter().any(|name| self.position(name) == Some(column))
    }

    pub fn split<'a>(&self, line: &'a str) -> Vec<Cow<'a, str>> {
        if !(self.may_be_quoted && line.contains('"')) {
            return match self.delimiter.as_bytes() {
                b"," => split_at_commas(line),
                &[one] => line.split(char::from(one)).map(|field| field.trim().into()).collect(),
                _ => line.split(&self.delimiter).map(|field| field.trim().into()).collect(),
            };
        }
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(self.delimiter.as_bytes()[0])
            .has_headers(false)
            .from_reader(line.as_bytes());
        let record = reader.records().next().and_then(Result::ok).unwrap_or_default();
        record.iter().map(|field| field.trim().to_owned().into()).collect()
    }
}

/// Splits `6_[1,3],alice,cpu=8,node=1,cpu=1`. A comma in brackets is no delimiter, nor is one within a list of TRES,
/// which ends where a name comes again.
fn split_at_commas(line: &str) -> Vec<Cow<'_, str>> {
    let (mut fields, mut names) = (Vec::<&str>::new(), Vec::new());
    let (mut field_start, mut at, mut is_in_brackets) = (0, 0, false);
    for piece in line.split(',') {
        let name = piece.split_once('=').map(|(name, _)| name);
        let is_number = piece.starts_with(|letter: char| letter.is_ascii_digit() || letter == '.');
        let is_new_tres =
            (1..MAX_TRES).contains(&names.len()) && name.is_some_and(|name| !names.contains(&name));
        if is_in_brackets && is_number || is_new_tres {
            fields.pop();
        } else {
            (field_start, is_in_brackets) = (at, false);
            names.clear();
        }
        names.extend(name);
        is_in_brackets =
            piece.rfind(['[', ']']).map_or(is_in_brackets, |last| piece.as_bytes()[last] == b'[');
        fields.push(&line[field_start..at + piece.len()]);
        at += piece.len() + 1;
    }
    fields.into_iter().map(|field| field.trim().into()).collect()
}

/// An error that names the option, if the line seems to be from `sacct --json` or `sacct --noheader`.
pub fn other_form(line: &str) -> Option<BadRecord> {
    let is_json = ["\"jobs\":", "\"meta\":"]
        .iter()
        .any(|key| line.trim_start_matches(['{', ' ', '\t']).starts_with(key));
    let has_state = line
        .split(|letter: char| !letter.is_ascii_uppercase() && letter != '_')
        .any(|word| outcome(word).is_some() || ["RUNNING", "PENDING"].contains(&word));
    let form =
        match (is_json, line.trim_start().starts_with(|letter: char| letter.is_ascii_digit()) && has_state) {
            (true, _) => "--json",
            (_, true) => "--noheader",
            _ => return None,
        };
    Some(BadRecord::new(format!(
        "this looks like the output of sacct {form}; save it again with sacct -P, and with its header"
    )))
}
