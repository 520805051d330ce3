//! What a failed reading means. Each test runs against Slurm, slurmrestd, LSF, Grid Engine and PBS.
#![allow(dead_code, reason = "it uses only a part of the other tests' stand-ins")]

mod accounting;
mod anonymize;
mod cluster;
mod commands;
#[path = "../gridengine/record.rs"]
mod gridengine_record;
#[path = "../lsf/record.rs"]
mod lsf_record;
#[path = "../pbs/record.rs"]
mod pbs_record;
mod process;
mod records;
#[path = "../slurm_rest/restd.rs"]
mod restd;
mod rotations;
#[path = "../lsf/site.rs"]
mod site;
#[path = "../slurm/site.rs"]
mod slurm_site;
#[path = "../support/mod.rs"]
mod support;

use cluster::{Cluster, Scheduler::*};

macro_rules! on_every_scheduler {
    ($($file:ident :: $test:ident),+ $(,)?) => {$(
        mod $test {
            use super::*;
            #[test]
            fn slurm() { $file::$test(Cluster::new(Slurm)) }
            #[test]
            fn slurmrestd() { $file::$test(Cluster::new(SlurmRest)) }
            #[test]
            fn lsf() { $file::$test(Cluster::new(Lsf)) }
            #[test]
            fn gridengine() { $file::$test(Cluster::new(GridEngine)) }
            #[test]
            fn pbs() { $file::$test(Cluster::new(Pbs)) }
        }
    )+};
}

on_every_scheduler! {
    commands::failure_marks_its_source_down_once_and_heals,
    commands::hang_ends_at_the_timeout_and_heals,
    commands::slow_answers_within_the_timeout_are_no_fault,
    commands::answer_that_is_cut_off_or_foreign_gives_no_figures,
    commands::failed_refresh_keeps_the_last_good_configuration,
    records::one_bad_record_is_counted_and_the_rest_stands,
    records::source_with_no_readable_record_is_down,
    accounting::unreadable_stretch_is_down_and_is_counted_once_it_is_readable,
    accounting::lone_bad_record_waits_for_a_good_one_and_is_rejected_once,
    accounting::unreadable_stretch_stays_down_until_it_is_skipped,
    accounting::every_bad_record_is_reported,
    anonymize::cut_off_answer_is_saved_without_names_and_replays_as_down,
    anonymize::lines_that_are_not_understood_are_dropped,
    process::hangup_stops_nothing_and_is_logged,
    process::full_pipe_on_standard_error_stops_no_poll,
    process::flag_that_has_no_effect_is_named,
}
