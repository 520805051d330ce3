//! A partition's `TRESBillingWeights`.

use crate::model::{BillingWeights, Partition, Resource};
use crate::scheduler::slurm::config::SlurmConfig;
use crate::scheduler::slurm::syntax::tres::Tres;
use crate::scheduler::slurm::syntax::{count, given, list};

/// Reads `CPU=1.0,Mem=0.25G,GRES/gpu=10`. `None` if the weights are not known.
pub fn weights(partition: &Partition, config: &SlurmConfig) -> Option<BillingWeights> {
    // Without weights a job is billed for its CPUs. The partition's totals confirm that none were left out.
    let totals = Tres::parse(&partition.tres).ok()?;
    let text = given(&partition.billing_weights)
        .or((totals.cpus.is_some() && totals.billing == totals.cpus).then_some("CPU=1"))?;
    let has_flag = |flag| list(config.setting("PriorityFlags").unwrap_or_default()).any(|own| own == flag);
    let mut weights = BillingWeights::default();
    for item in list(text) {
        let (name, weight) = item.split_once('=')?;
        let (resource, _) = Tres::parse(&format!("{}=1", name.to_ascii_lowercase())).ok()?.amounts().pop()?;
        // A weight may be for a larger unit. Memory and burst buffers are counted in MiB.
        let (number, unit) = weight.split_at(weight.find(char::is_alphabetic).unwrap_or(weight.len()));
        let in_mib = resource == Resource::MemoryMib || name.to_ascii_lowercase().starts_with("bb/");
        let base = if in_mib && !unit.is_empty() { 1 << 20 } else { 1 };
        let weight = number.parse::<f64>().ok()? * f64::from(base) / count(&format!("1{unit}"))? as f64;
        let is_in_largest = match resource {
            Resource::Cpus | Resource::MemoryMib | Resource::Nodes => {
                has_flag("MAX_TRES") || has_flag("MAX_TRES_GRES")
            }
            _ => {
                name.to_ascii_lowercase().starts_with("gres/")
                    && has_flag("MAX_TRES")
                    && !has_flag("MAX_TRES_GRES")
            }
        };
        let terms = if is_in_largest { &mut weights.largest_of } else { &mut weights.sum_of };
        terms.push((resource, Some(weight).filter(|weight| weight.is_finite())?));
    }
    Some(weights)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(tres: &str, text: &str, flags: &str) -> Option<BillingWeights> {
        let config =
            SlurmConfig { settings: [("PriorityFlags", flags.to_owned())].into(), ..SlurmConfig::default() };
        weights(
            &Partition { tres: tres.into(), billing_weights: text.into(), ..Partition::default() },
            &config,
        )
    }

    #[test]
    fn weights_are_for_one_unit_and_combine_as_the_priority_flags_say() {
        let text = "CPU=1.5,Mem=0.25G,GRES/gpu=10,license/ansys=2";
        let all = [
            (Resource::Cpus, 1.5),
            (Resource::MemoryMib, 0.25 / 1024.0),
            (Resource::Gpus, 10.0),
            (Resource::Other("license/ansys".into()), 2.0),
        ];
        for (flags, in_largest) in [("", 0), ("MAX_TRES_GRES", 2), ("NO_FAIR_TREE,MAX_TRES", 3)] {
            let (largest_of, sum_of) = (all[..in_largest].to_vec(), all[in_largest..].to_vec());
            assert_eq!(read("", text, flags), Some(BillingWeights { largest_of, sum_of }), "{flags}");
        }
    }

    #[test]
    fn partition_without_weights_bills_cpus_only_if_its_totals_agree() {
        assert_eq!(read("cpu=32,billing=32", "", "").unwrap().sum_of, [(Resource::Cpus, 1.0)]);
        assert_eq!([read("cpu=32,billing=112", "", ""), read("", "", "")], [None, None]);
    }
}
