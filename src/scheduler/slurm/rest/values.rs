//! Values whose JSON type changes from one version of the API to the next.
//!
//! A field of one of these types has to be present, unless it is marked `default`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A string, `null`, or a list of strings, which is joined with commas.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(from = "Value")]
pub struct Text(pub String);

impl From<Value> for Text {
    fn from(value: Value) -> Self {
        Self(match value {
            Value::String(text) => text,
            Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(","),
            // v0.0.38 prints the address of a run's reservation in place of its name.
            _ => String::new(),
        })
    }
}

impl std::ops::Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Text {
    pub fn lists(&self, wanted: &str) -> bool {
        self.split(',').any(|item| item.eq_ignore_ascii_case(wanted))
    }
}

/// A list of strings that is not joined, because their positions matter.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(from = "Value")]
pub struct Texts(pub Vec<String>);

impl From<Value> for Texts {
    fn from(value: Value) -> Self {
        Self(match value {
            Value::Array(items) => items.into_iter().map(|item| Text::from(item).0).collect(),
            _ => Vec::new(),
        })
    }
}

/// `4`, or `{"set": true, "infinite": false, "number": 4}`. It is unset if null, negative or infinite.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Number(pub Option<u64>);

impl TryFrom<Value> for Number {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match &value {
            Value::Null => Ok(Self(None)),
            Value::Number(number) if !number.is_f64() => Ok(Self(number.as_u64())),
            Value::Object(_) if value["set"] == false || value["infinite"] == true => Ok(Self(None)),
            Value::Object(_) if value["number"].is_number() => Ok(Self(value["number"].as_u64())),
            _ => Err("a field that should be a whole number is not"),
        }
    }
}

/// Slurm's `NO_VAL`. Some versions print it, or `INFINITE`, which is one more, as a plain number.
const UNSET: u64 = 0xffff_fffe;

impl Number {
    /// The number, for fields in which 0 also means unset.
    pub fn positive(self) -> Option<u64> {
        self.0.filter(|number| (1..UNSET).contains(number))
    }

    /// `positive`, for fields of 16 bits, whose own value for unset may be printed with its top bit cleared.
    pub fn small(self) -> Option<u64> {
        self.positive().filter(|&number| number < 0x7ffe)
    }

    pub fn time(self) -> Option<Timestamp> {
        Timestamp::from_second(self.positive()?.cast_signed()).ok()
    }
}

/// Flags that outrank the base state, in the order of Slurm's `job_state_string`.
const JOB_FLAGS: [&str; 13] = [
    "COMPLETING",
    "STAGE_OUT",
    "CONFIGURING",
    "EXPEDITING",
    "RESIZING",
    "REQUEUED",
    "REQUEUE_FED",
    "REQUEUE_HOLD",
    "SPECIAL_EXIT",
    "STOPPED",
    "REVOKED",
    "RESV_DEL_HOLD",
    "SIGNALING",
];

/// The one word that the commands print for `["PENDING", "REQUEUED"]`.
pub fn job_state(words: &Text) -> &str {
    let base = words.split(',').next().unwrap_or_default();
    JOB_FLAGS.into_iter().find(|flag| words.lists(flag)).unwrap_or(base)
}
