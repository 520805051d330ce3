//! Whether a job fits a node, and if not, why.

use jiff::Timestamp;

use crate::ledger::by_state::ByState;
use crate::ledger::supply::{Room, jobs_that_fit};
use crate::model::{Cause, Memory, Needs, Partition, State, Stranded};

/// One node that is in service, as it is now.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Offer {
    pub room: Room,
    /// Those of the kinds that the job accepts.
    pub devices: ByState,
    /// When its next reservation starts.
    pub reserved_from: Option<Timestamp>,
    /// When the job that is planned there starts.
    pub planned_from: Option<Timestamp>,
    /// A job may be planned there from this time on.
    pub maybe_planned_from: Option<Timestamp>,
    pub now: Option<Timestamp>,
}

/// The first cause that keeps a job of the partition off the node. The job's other nodes are not looked at.
pub fn fit(needs: &Needs, partition: &Partition, offer: &Offer) -> Cause {
    let room = &offer.room;
    match jobs_that_fit(needs, partition, room) {
        (0, Stranded::Cpus) => return Cause::Cpus,
        (0, Stranded::Memory) => return Cause::Memory,
        (0, Stranded::Exclusive | Stranded::Other) => return Cause::Exclusive,
        _ => {}
    }
    let idle = offer.devices.idle();
    if idle < needs.gpus.into() {
        return Cause::Fragmented;
    }

    let seconds =
        needs.seconds.map(|seconds| u64::from(seconds).min(partition.max_job_seconds.unwrap_or(u64::MAX)));
    let ends_by = |time: Timestamp| {
        let left = time.duration_since(offer.now?).as_secs();
        Some(u64::try_from(left).is_ok_and(|left| seconds.is_some_and(|seconds| seconds <= left)))
            .filter(|_| seconds.is_some())
    };
    let (before_reservation, before_plan) =
        (offer.reserved_from.map(ends_by), offer.planned_from.map(ends_by));
    if before_reservation == Some(Some(false)) {
        return Cause::Time;
    }
    let needs_planned = idle - offer.devices[State::Planned] < needs.gpus.into();
    if before_plan == Some(Some(false)) || needs_planned && before_plan != Some(Some(true)) {
        return Cause::Backfill;
    }

    let memory_is_open = match needs.memory {
        Some(Memory::PerNodeOrCpu(each)) => {
            let for_each_cpu = Needs { memory: Some(Memory::PerCpu(each)), ..*needs };
            // Nobody asks for more than a node has.
            jobs_that_fit(&for_each_cpu, partition, room).0 == 0
                && jobs_that_fit(&for_each_cpu, partition, &room.empty()).0 > 0
        }
        _ => false,
    };
    let time_is_open = before_reservation == Some(None)
        || before_plan == Some(None)
        || offer.maybe_planned_from.is_some_and(|time| ends_by(time) != Some(true));
    if needs.complete && !memory_is_open && !time_is_open { Cause::Fits } else { Cause::Unknown }
}
