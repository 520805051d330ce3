mod exactly_once;

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::node_state::NodeState;
use super::reason::classify;
use super::text::fuzz::fuzz;
use crate::model::{Condition, Reason};
use crate::testing::seeded;

#[test]
fn node_takes_jobs_only_in_a_state_known_to() {
    for (condition, states) in [
        (
            Condition::Up,
            "IDLE MIXED+PLANNED ALLOCATED IDLE+RESERVED IDLE+CLOUD MIXED+POWER_DOWN MIXED+REBOOT_REQUESTED MIXED-",
        ),
        (
            Condition::PoweredDown,
            "IDLE+POWERED_DOWN IDLE+POWER_DOWN IDLE+POWERING_DOWN MIXED+CLOUD+NOT_RESPONDING+POWERING_UP IDLE~",
        ),
        (
            Condition::Unavailable,
            "DOWN UNKNOWN IDLE+DRAIN MIXED+FAIL IDLE+COMPLETING IDLE+NOT_RESPONDING IDLE* DOWN+POWERED_DOWN \
             IDLE+DRAIN+POWERED_DOWN DOWN+REBOOT_ISSUED IDLE+INVALID_REG NOVEL",
        ),
    ] {
        states.split(' ').for_each(|state| assert_eq!(NodeState(state).condition(), condition, "{state}"));
    }
}

#[test]
fn reasons_fall_into_their_classes() {
    for (text, reason) in [
        ("Resources", Reason::Resources),
        ("ReqNodeNotAvail, May be reserved for other job", Reason::Resources),
        (
            "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions",
            Reason::Resources,
        ),
        ("None", Reason::Priority),
        ("ReqNodeNotAvail, Reserved for maintenance", Reason::Reservation),
        ("ReqNodeNotAvail, UnavailableNodes:gpu[1-4]", Reason::Unavailable),
        ("PartitionDown", Reason::Unavailable),
        ("QOSMaxGRESPerUser", Reason::Limit),
        ("AssocGrpGRESMinutes", Reason::Limit),
        ("MaxGRESPerAccount", Reason::Limit),
        ("JobArrayTaskLimit", Reason::Limit),
        ("DependencyNeverSatisfied", Reason::Dependency),
        ("launch failed requeued held", Reason::Held),
        ("BeginTime,JobHeldAdmin", Reason::Held),
        ("JobHeldUser,Priority", Reason::Priority),
        ("BeginTime", Reason::BeginTime),
        ("BadConstraints", Reason::Other),
        ("something new, 3", Reason::Other),
    ] {
        assert_eq!(classify(text), reason, "{text}");
    }
}

fn recorded_lines() -> Vec<String> {
    let manifest: serde_json::Value =
        serde_json::from_str(include_str!("../../../../demo/capture.json")).unwrap();
    let answers = [
        include_str!("../../../../demo/nodes.txt"),
        include_str!("../../../../demo/jobs.txt"),
        include_str!("../../../../demo/runs.txt"),
        include_str!("../../../../demo/events.txt"),
        &include_str!("../../../../demo/past-reservations.txt").repeat(10),
        &include_str!("../../../../demo/reservations.txt").repeat(10),
        include_str!("../../../../demo/partitions.txt"),
    ];
    answers.concat().replace(manifest["separator"].as_str().unwrap(), "|").lines().map(String::from).collect()
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn no_change_to_a_number_or_a_mark_makes_a_parser_panic(
        line in select(recorded_lines()),
        changes in prop::collection::vec(
            (any::<Index>(), select(&["18446744073709551615", "99999999999999999999999", "0", "-1", "", "[", "(", ",", ":", "é"][..])),
            1..6,
        ),
    ) {
        let mut pieces: Vec<&str> = line.split_inclusive(|c: char| !c.is_ascii_digit()).collect();
        let numbers: Vec<usize> = (0..pieces.len()).filter(|&at| pieces[at].starts_with(|c: char| c.is_ascii_digit())).collect();
        let replacements: Vec<_> = changes.iter().filter(|_| !numbers.is_empty()).map(|(at, new)| {
            let at = *at.get(&numbers);
            (at, format!("{new}{}", pieces[at].trim_start_matches(|c: char| c.is_ascii_digit())))
        }).collect();
        replacements.iter().for_each(|(at, new)| pieces[*at] = new);
        fuzz((pieces.concat() + "\n").as_bytes());
    }
}
