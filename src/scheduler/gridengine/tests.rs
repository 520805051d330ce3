use std::num::NonZeroU64;

use jiff::Timestamp;

use super::environment::{Environment, SlavesOnMaster};
use super::observations::{Observations, Spread};
use super::resource::{Resource, ResourceRequest, Scope, has_usual_name};
use super::{answers::qconf, environment::Rule};

#[test]
fn counts_are_told_from_other_facts_about_gpus() {
    for name in ["gpu", "GPUs", "ngpus", "gpu_card", "cuda", "coproc_v100", "gpu-mig", "a100_1g.5gb"] {
        assert!(has_usual_name(name), "{name}");
    }
    for name in ["gpu_type", "gpu_mem", "gpu_c", "r_gpu", "cuda.0.clock", "h_rt", "scratch_1g", "migrate"] {
        assert!(!has_usual_name(name), "{name}");
    }
}

#[test]
fn models_are_told_from_other_short_names() {
    for name in [
        "nvidia_v100",
        "v100",
        "A100",
        "a100_80gb",
        "tesla",
        "teslaK80",
        "rtx2080ti",
        "gpuh100",
        "mi250x",
        "l40s",
    ] {
        assert!(has_usual_name(name), "{name}");
    }
    for name in
        ["nvidia_driver", "v100_mem", "maxwell", "titanium", "avx512", "mem512", "data100", "m_core", "s_rt"]
    {
        assert!(!has_usual_name(name), "{name}");
    }
}

#[test]
fn master_and_slave_requests_are_charged_to_their_own_tasks() {
    let resource =
        Resource { name: "gpu".into(), scope: Some(Scope::Slot), default: 0.0, mig: None, confirmed: true };
    let wanted = ResourceRequest { resource, amounts: [0.0, 10.0, 1.0], is_guess: false };
    let totals = [SlavesOnMaster::All, SlavesOnMaster::AllButOne, SlavesOnMaster::None].map(|slaves| {
        wanted.total(6, 2, Environment { slaves_on_master: Some(slaves), ..Environment::default() })
    });
    assert_eq!(totals, [16.0, 15.0, 13.0]);
}

#[test]
fn wrapped_id_lists_do_not_hide_a_total() {
    let text = "hostname a\ncomplex_values slots=8,gpus=2(x \\\n   y), \\\n   mig=4(0-3),ram=1G\nload_values gpus=9\n";
    let totals = qconf::totals(text, |name| ["gpus", "mig"].contains(&name));
    assert_eq!(
        [("a", "gpus"), ("a", "mig")].map(|(host, name)| totals[&(host.into(), name.into())]),
        [2.0, 4.0]
    );
    assert_eq!(Rule::parse("24"), NonZeroU64::new(24).map(Rule::SlotsOnEachHost));
}

#[test]
fn sighting_serves_only_the_run_that_was_seen() {
    let at = |second| Timestamp::from_second(second).unwrap();
    let (observations, id) = (Observations::default(), (7, None));
    let spread = Spread::from([("a".into(), 2)]);
    observations.note_running(at(100), vec![(id, spread.clone())]);
    assert_eq!(observations.spread(id, at(90), at(110)), Some(spread));
    assert_eq!(observations.spread(id, at(10), at(80)), None);
    assert_eq!(observations.spread(id, at(120), at(130)), None);
    observations.note_running(at(5000), Vec::new());
    assert_eq!(observations.spread(id, at(90), at(110)), None);
}
