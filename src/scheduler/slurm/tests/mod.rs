mod exactly_once;

use super::node_state::NodeState;
use super::reason::classify;

use crate::model::{Condition, Reason};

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
        states
            .split(' ')
            .for_each(|state| assert_eq!(NodeState::new(state).condition(), condition, "{state}"));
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
        (
            "Nodes required for job are DOWN, DRAINED, REBOOTING or reserved for jobs in higher priority partitions",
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
