use std::io::{BufReader, Read};

use jiff::Timestamp;
use proptest::prelude::*;

use serde_json::{Value, json};

use super::values::{Number, Text, job_state};
use super::{reply, runs};
use crate::scheduler::slurm::transport::Window;
use crate::source::SourceError;
use crate::testing::seeded;

fn records(reply: &[u8], buffer: usize) -> Result<Vec<String>, SourceError> {
    let mut records = Vec::new();
    reply::read(&mut BufReader::with_capacity(buffer, reply), "jobs", &mut |json| {
        records.push(json.to_owned())
    })?;
    Ok(records)
}

#[test]
fn record_is_given_before_the_rest_of_the_reply_is_read() {
    let endless = br#"{"jobs": [{"a": 1}, "#.chain(std::io::repeat(b']'));
    let mut seen = Vec::new();
    let read = reply::read(&mut BufReader::new(endless), "jobs", &mut |json| seen.push(json.to_owned()));
    assert!(read.is_err());
    assert_eq!(seen[0], r#"{"a":1}"#);
}

#[test]
fn reply_that_ends_early_is_never_whole() {
    let reply = br#"{"meta": {}, "jobs": [{"name": "]}\""}, {}], "errors": []}"#;
    assert_eq!(records(reply, 7).unwrap().len(), 2);
    for length in 0..reply.len() {
        assert!(matches!(records(&reply[..length], 7), Err(SourceError::CutOff { .. })), "{length}");
    }
}

#[test]
fn numbers_read_alike_in_every_version() {
    for (json, expected) in [
        (json!(4), Some(4)),
        (json!({"set": true, "infinite": false, "number": 4}), Some(4)),
        (json!({"set": false, "infinite": false, "number": 0}), None),
        (json!({"set": true, "infinite": true, "number": 0}), None),
        (json!(null), None),
        (json!(-2), None),
    ] {
        assert_eq!(Number::try_from(json).unwrap().0, expected);
    }
    for json in [json!("4"), json!(1.5), json!([4]), json!({})] {
        assert!(Number::try_from(json).is_err());
    }
    assert_eq!([0, 0xffff_fffe, 0xffff_ffff].map(|unset| Number(Some(unset)).time()), [None; 3]);
}

#[test]
fn flag_outranks_the_base_state_of_a_job() {
    for (words, expected) in [
        (json!("RUNNING"), "RUNNING"),
        (json!(["PENDING", "REQUEUED"]), "REQUEUED"),
        (json!(["PENDING", "REQUEUED", "COMPLETING"]), "COMPLETING"),
        (json!(["RUNNING", "POWER_UP_NODE"]), "RUNNING"),
    ] {
        assert_eq!(job_state(&Text::from(words)), expected);
    }
}

#[test]
fn accounting_query_keeps_requeued_runs_in_every_version() {
    let at = |second| Timestamp::from_second(second).unwrap();
    let window = Window { from: at(0), to: at(1_800_000_000), overlapping: false };
    let beginning = "?start_time=uts1000000&end_time=uts1800000001&skip_steps=true&";
    let query = |version| runs::query(window, version).strip_prefix(beginning).unwrap().to_owned();
    assert!(query(38).starts_with("state=1%2C") && query(39) == query(38));
    assert!(query(40).ends_with("&state=REQUEUED&state=RESIZING&state=RUNNING"));
    assert!(query(45).starts_with("show_duplicates=true&disable_truncate_usage_time=true&"));
    assert!(query(45).ends_with("&state=REQUEUED&state=RESIZING"));
}

proptest! {
#![proptest_config(seeded(200))]

#[test]
fn no_text_in_a_record_moves_its_edges(
    names in prop::collection::vec(r#"[\]\[{}",:\\ \né]{0,8}"#, 0..5),
    buffer in 1_usize..40,
) {
    let jobs: Vec<_> = names.iter().map(|name| json!({"name": name, "jobs": [{"errors": name}]})).collect();
    let reply = serde_json::to_vec_pretty(&json!({"a": names, "jobs": jobs, "z": {"jobs": [1]}})).unwrap();
    prop_assert_eq!(records(&reply, buffer).unwrap(), jobs.iter().map(Value::to_string).collect::<Vec<_>>());
}

}
