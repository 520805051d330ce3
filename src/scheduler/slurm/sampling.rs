//! Asks slurmdbd for the steps of runs, and says what keeps a site from sampling its GPUs.

use std::ops::ControlFlow;

use jiff::Timestamp;

use super::client::Slurm;
use super::config::SlurmConfig;
use super::steps::Steps;
use super::suspended::MAX_LOOKED_UP;
use super::syntax::{given, list};
use super::transport::Transport;
use crate::model::{Affects, Gap, GapKind, Name, Run};
use crate::scheduler::{RecordCounts, RunSink, Sampling};
use crate::source::SourceError;

const NOT_SAMPLED: &str = "Slurm does not record how jobs use their GPUs.";
const MAX_NAMED_NODES: usize = 5;

/// Gives runs their samples on the way to a sink, if the command wants them.
pub struct Sampler<'a, T> {
    slurm: &'a Slurm<T>,
    steps: Steps,
    sums_gpus: bool,
    /// A run that started before this may have lost steps.
    purged_before: Option<Timestamp>,
    /// Runs that look unused, on nodes that only later steps may show to be measured.
    held_back: Vec<Run>,
}

fn has_steps(run: &Run) -> bool {
    run.uses_gpus() && run.start.is_some()
}

impl<'a, T: Transport> Sampler<'a, T> {
    pub fn new(slurm: &'a Slurm<T>) -> Result<Self, SourceError> {
        let sums_gpus = sums_gpus(&*slurm.config()?);
        let purged_before = slurm.purges(&*slurm.database_config()?).steps();
        Ok(Self { slurm, steps: Steps::default(), sums_gpus, purged_before, held_back: Vec::new() })
    }

    /// The runs take the progress from `from` to `to`, of `total`.
    pub fn pass_on(
        &mut self,
        mut runs: Vec<Run>,
        [from, to, total]: [u64; 3],
        sink: &mut dyn RunSink,
    ) -> Result<ControlFlow<()>, SourceError> {
        if self.slurm.context.reads_samples {
            let mut sampled = Vec::from_iter(runs.iter_mut().filter(|run| has_steps(run)));
            let batches = sampled.len().div_ceil(MAX_LOOKED_UP) as u64;
            for (batch, done) in sampled.chunks_mut(MAX_LOOKED_UP).zip(0..) {
                sink.progress(from + (to - from) * done / batches, total);
                self.sample(batch)?.into_iter().for_each(|problem| sink.reject(problem));
            }
            self.held_back.extend(runs.extract_if(.., |run| {
                self.steps.check_nodes(run);
                run.samples.look_unused() && (!run.samples.nodes_measure || run.may_be_busy_on_mig())
            }));
        }
        sink.progress(to, total);
        Ok(runs.into_iter().try_for_each(|run| sink.run(run)))
    }

    pub fn finish(self, sink: &mut dyn RunSink) -> ControlFlow<()> {
        self.held_back.into_iter().try_for_each(|mut run| {
            self.steps.check_nodes(&mut run);
            sink.run(run)
        })
    }

    /// Gives the problems of the records that cannot be read.
    fn sample(&mut self, runs: &mut [&mut Run]) -> Result<Vec<String>, SourceError> {
        let jobs = Vec::from_iter(runs.iter().map(|run| run.live.raw_id.clone()));
        let mut counts = RecordCounts::default();
        self.steps.clear();
        match self.slurm.transport.steps_of(&jobs, &mut counts, &mut |step| self.steps.add(step)) {
            // The runs of a capture without steps stay unmeasured.
            Err(SourceError::NotRecorded { .. }) => {}
            answer => answer?,
        }
        self.steps.sort();
        for run in runs {
            let is_purged = run.start < self.purged_before;
            if is_purged {
                let effect =
                    "slurmdbd has purged the steps of some runs, so none of them is known to be unused.";
                run.doubt(
                    Affects::Nothing,
                    "steps",
                    effect,
                    "Give a later --since, or raise PurgeStepAfter.",
                );
            }
            let has_all = self.sums_gpus && !is_purged && counts.unreadable() == 0;
            run.samples = self.steps.samples(run.live.raw_id.parse().unwrap_or(0), run, has_all);
        }
        Ok(counts.examples)
    }
}

impl<T: Transport> Slurm<T> {
    /// Looks at the steps of the GPU runs that ended last, as no command shows a node's `AutoDetect`.
    pub(super) fn sample_latest(&self, mut runs: Vec<Run>) -> Result<Sampling, SourceError> {
        runs.retain(has_steps);
        runs.sort_by_key(|run| run.end);
        let mut sampler = Sampler::new(self)?;
        if !runs.is_empty() {
            sampler.sample(&mut Vec::from_iter(runs.iter_mut().rev().take(MAX_LOOKED_UP)))?;
        }
        let Steps { measuring_nodes, silent_nodes, .. } = sampler.steps;
        let mut silent = Vec::from_iter(silent_nodes.difference(&measuring_nodes).map(Name::as_str));
        silent.sort_unstable();
        let gap = (!silent.is_empty()).then(|| {
            let others = if silent.len() > MAX_NAMED_NODES { " and others" } else { "" };
            let nodes = silent[..silent.len().min(MAX_NAMED_NODES)].join(", ");
            gap(
                "AutoDetect",
                &format!("Slurm does not record how jobs use the GPUs of {nodes}{others}."),
                "Set AutoDetect=nvml in gres.conf, and install NVIDIA's library there. JobAcctGatherParams must not have DisableGPUAcct.",
            )
        });
        Ok(Sampling { is_seen: !measuring_nodes.is_empty(), gap })
    }
}

fn sums_gpus(config: &SlurmConfig) -> bool {
    config.version.as_ref().is_some_and(|version| version.as_str() >= "24.05.1")
}

fn gap(detail: &str, effect: &str, remedy: &str) -> Gap {
    Gap {
        gap: GapKind::Setting,
        detail: detail.into(),
        effect: effect.to_owned(),
        remedy: Some(remedy.to_owned()),
    }
}

/// A setting that the transport does not show is no gap.
pub fn gaps(config: &SlurmConfig) -> Vec<Gap> {
    let lists = |key, word: &str| {
        config.setting(key).map(|words| list(words).any(|listed| listed.eq_ignore_ascii_case(word)))
    };
    let version = "Upgrade to Slurm 24.05.1 or later.";
    if config.is_before_23_02() {
        return vec![gap("SLURM_VERSION", NOT_SAMPLED, version)];
    }
    let faults = [
        (
            "AccountingStorageTRES",
            lists("AccountingStorageTRES", "gres/gpuutil") == Some(false),
            "Add gres/gpu to AccountingStorageTRES; a typed entry alone is not enough.",
        ),
        (
            "AccountingStorageEnforce",
            lists("AccountingStorageEnforce", "nosteps") == Some(true) || config.records_no_jobs,
            "Take nosteps and nojobs out of AccountingStorageEnforce.",
        ),
        (
            "JobAcctGatherType",
            config
                .setting("JobAcctGatherType")
                .is_some_and(|name| given(name).is_none() || name.ends_with("none")),
            "Set JobAcctGatherType=jobacct_gather/cgroup.",
        ),
        (
            "JobAcctGatherFrequency",
            ["0", "task=0"].into_iter().any(|word| lists("JobAcctGatherFrequency", word) == Some(true)),
            "Set JobAcctGatherFrequency=task=30.",
        ),
        (
            "JobAcctGatherParams",
            lists("JobAcctGatherParams", "DisableGPUAcct") == Some(true),
            "Take DisableGPUAcct out of JobAcctGatherParams.",
        ),
    ];
    let faults = faults.into_iter().filter(|&(_, is_so, _)| is_so);
    let last_gpu =
        "This Slurm records only the last GPU of a step, so no job is known to have left its GPUs unused.";
    faults
        .map(|(setting, _, remedy)| gap(setting, NOT_SAMPLED, remedy))
        .chain((!sums_gpus(config)).then(|| gap("SLURM_VERSION", last_gpu, version)))
        .collect()
}
