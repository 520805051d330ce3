//! The `--pbs.*` flags, and the names of resources that follow from them.

use crate::model::{GpuKind, MigProfile, Name, TypeNames};

/// The resources in which sites name the GPU model.
const TYPE_RESOURCES: [&str; 6] =
    ["gpu_type", "gputype", "gpu_model", "gpumodel", "accelerator_model", "gpu_id"];

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "PBS")]
pub struct PbsOptions {
    /// The resource that counts GPUs [default: ngpus]
    #[arg(long = "pbs.resource", id = "pbs.resource", value_name = "NAME")]
    resource: Option<Name>,

    /// The node resource that names the GPU model [default: gpu_type, gpu_model or the like]
    #[arg(long = "pbs.type-resource", id = "pbs.type-resource", value_name = "NAME")]
    type_resource: Option<Name>,

    /// The node resource that ties queues to nodes (repeatable) [default: those in the queues' default_chunk]
    #[arg(long = "pbs.queue-resource", value_name = "NAME", value_delimiter = ',')]
    queue_resources: Vec<Name>,

    /// Say that the GPUs of a queue's own nodes are MIG instances, as in mig=1g.10gb (repeatable)
    #[arg(long = "pbs.mig-queue", value_name = "QUEUE=PROFILE", value_delimiter = ',', value_parser = mig_queue)]
    mig_queues: Vec<(Name, MigProfile)>,
}

impl PbsOptions {
    pub(super) fn gpus(&self) -> &str {
        self.resource.as_deref().unwrap_or("ngpus")
    }

    /// The resources that may name the model, the most likely first.
    pub(super) fn type_resources(&self) -> impl Iterator<Item = &str> {
        let usual = TYPE_RESOURCES.into_iter().filter(|_| self.type_resource.is_none());
        self.type_resource.as_deref().into_iter().chain(usual)
    }

    pub(super) fn is_type(&self, resource: &str) -> bool {
        self.type_resources().any(|name| name == resource)
    }

    /// Whether a queue's default for this resource decides its nodes. Jobs often ask for another type than the default.
    pub(super) fn ties_queues(&self, resource: &str) -> bool {
        match &self.queue_resources[..] {
            [] => !self.is_type(resource),
            named => named.iter().any(|name| name == resource),
        }
    }

    /// The profile of a queue for MIG instances. It is the unknown one if only the queue's name says MIG.
    pub(super) fn mig_of(&self, queue: &str) -> Option<MigProfile> {
        let declared = self.mig_queues.iter().find(|(name, _)| name == queue);
        let says_mig = queue.as_bytes().windows(3).any(|word| word.eq_ignore_ascii_case(b"mig"));
        let by_name =
            || says_mig.then(|| TypeNames::default().kind(queue)).and_then(|kind: GpuKind| kind.mig);
        declared.map(|(_, profile)| profile.clone()).or_else(by_name)
    }
}

fn mig_queue(text: &str) -> Result<(Name, MigProfile), &'static str> {
    text.split_once('=')
        .and_then(|(queue, profile)| Some((queue.into(), MigProfile::within(profile)?)))
        .ok_or("write the queue's name and NVIDIA's profile, as in mig=1g.10gb")
}
