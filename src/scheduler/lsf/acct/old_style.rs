//! The text in which LSF recorded GPUs before `GPU_ALLOC_COMPAT`. It says nothing of MIG.

use crate::model::Device;

/// Reads `GPU_ALLOC="hostA{0[0:0][1:1]}"GPU_MODELS="TeslaT4-15360{0[0,1]}"`, where `[1:0]` is task 1 on GPU 0.
pub fn devices(text: &str) -> Option<Vec<Device>> {
    // The samples do not show which GPU has which model, so a model is used only if it is the only one.
    let models: Vec<_> = groups(text, "GPU_MODELS").map(|(model, _)| model).collect();
    let card = if let [only] = models[..] { only.rsplit_once('-') } else { None };
    let mut places = Vec::new();
    for (host, tasks) in groups(text, "GPU_ALLOC") {
        for task in tasks.split('[').skip(1) {
            for index in task.split_once(']')?.0.split_once(':')?.1.split(',') {
                places.push((host, index.parse().ok()?));
            }
        }
    }
    places.sort_unstable();
    places.dedup();
    let device = |(host, gpu_index): (&str, u32)| Device {
        host: host.into(),
        gpu_index,
        model: card.map(|(model, _)| model.into()),
        card_memory_mib: card.and_then(|(_, memory)| memory.parse().ok()),
        mig_profile: None,
    };
    (!places.is_empty()).then(|| places.into_iter().map(device).collect())
}

/// The `name{inside}` groups of `KEY="..."`.
pub fn groups<'a>(text: &'a str, key: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let value = text.split_once(&format!("{key}=\"")).and_then(|(_, rest)| rest.split('"').next());
    let groups = value.unwrap_or_default().split('}').filter_map(|group| group.split_once('{'));
    groups.map(|(name, inside)| (name.trim_start_matches([',', ';', ' ']), inside))
}
