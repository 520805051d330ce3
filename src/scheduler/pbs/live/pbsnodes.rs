//! Reads the JSON of `pbsnodes -av -F json`, one vnode at a time.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{BufRead, BufReader};

use compact_str::format_compact;
use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

use crate::model::Name;
use crate::scheduler::pbs::record::Record;
use crate::source::SourceError;

/// Reads `{"nodes": {"gpu01": {"state": "free", "resources_available": {"ngpus": 4}}}}`.
pub fn read(output: &mut dyn BufRead, take: &mut dyn FnMut(Record)) -> Result<(), SourceError> {
    // A comment may be in any encoding.
    let text = BufReader::new(DecodeReaderBytesBuilder::new().encoding(Some(UTF_8)).build(output));
    let mut json = serde_json::Deserializer::from_reader(text);
    let read = Object { is_reply: true, take }.deserialize(&mut json).and_then(|()| json.end());
    read.map_err(|cause| match cause {
        _ if cause.is_io() => std::io::Error::from(cause).into(),
        _ if cause.is_eof() => SourceError::CutOff { what: "pbsnodes".to_owned() },
        _ => SourceError::unusable(
            format!("the JSON of pbsnodes cannot be read ({cause})"),
            "look at that line of `pbsnodes -av -F json`, as some releases print a value like .5 without quotes",
        ),
    })
}

/// The whole reply, or its `nodes`.
struct Object<'a> {
    is_reply: bool,
    take: &'a mut dyn FnMut(Record),
}

impl<'de> DeserializeSeed<'de> for Object<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut lacks_nodes = self.is_reply;
        while let Some(key) = entries.next_key::<Name>()? {
            if !self.is_reply {
                (self.take)(flatten(&entries.next_value()?).named(key));
            } else if key == "nodes" {
                entries.next_value_seed(Object { is_reply: false, take: self.take })?;
                lacks_nodes = false;
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        if lacks_nodes { Err(A::Error::missing_field("nodes")) } else { Ok(()) }
    }
}

/// The keys and values that the text would have, but with each job once.
fn flatten(node: &Map<String, Value>) -> Record {
    let text = |value: &Value| value.as_str().map_or_else(|| format_compact!("{value}"), Name::from);
    let mut record = Record::default();
    for (key, value) in node {
        match value {
            Value::Object(resources) => resources
                .iter()
                .for_each(|(name, value)| record.push(&[key, ".", name].concat(), &text(value))),
            Value::Array(items) => {
                record.push(key, &Vec::from_iter(BTreeSet::from_iter(items.iter().map(text))).join(","))
            }
            _ => record.push(key, &text(value)),
        }
    }
    record
}
