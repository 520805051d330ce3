use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

/// Writes the string by the grammar in docs/gpu-alloc-compat.md.
#[derive(Default)]
struct Encoder {
    /// Added to the length of each host's name, as when a name was shortened afterwards.
    lost_from_names: usize,
    /// What a later fix pack might put at the end of each inner record.
    added: &'static str,
}

fn numbers(numbers: &[i64]) -> String {
    numbers.iter().map(|number| format!("{number},")).collect()
}

fn counted<T>(entries: &[T], write: impl Fn(&T) -> String) -> String {
    format!("{},{}", entries.len(), entries.iter().map(write).collect::<String>())
}

fn settings(settings: &GpuOptions<'_>) -> String {
    counted(&settings.0, |(key, value)| format!("{key}:{value},"))
}

impl Encoder {
    fn record(&self, parts: &[String], lost: usize) -> String {
        let inside = parts.concat() + self.added;
        format!("{}:{inside}", inside.len() + lost)
    }

    fn job(&self, job: &Allocation<'_>) -> String {
        let inside =
            numbers(&job.unknown) + &counted(&job.hosts, |host| self.host(host)) + &settings(&job.settings);
        format!("{}:{inside}", inside.len() + self.lost_from_names * job.hosts.len())
    }

    fn host(&self, host: &HostPart<'_>) -> String {
        let parts = [
            format!("{}:{},", host.host.len() + self.lost_from_names, host.host),
            numbers(&[host.unknown[0], host.gpu_entries, host.memory_reserved]),
            counted(&host.tasks, |task| self.task(task)),
            settings(&host.settings),
        ];
        self.record(&parts, self.lost_from_names)
    }

    fn task(&self, task: &Task<'_>) -> String {
        let gpu = |gpu: &Gpu<'_>| {
            self.record(&[numbers(&[gpu.gpu_index.into()]), self.card(&gpu.card), numbers(&gpu.unknown)], 0)
        };
        let instance = |mig: &Instance<'_>| {
            let packed = |place: Place| place.placement * 256 + i64::from(place.size);
            let [a, b, c, d] = mig.unknown;
            let fields =
                [mig.gpu_index.into(), a, packed(mig.gpu_instance), packed(mig.compute_instance), b, c, d];
            self.record(&[numbers(&fields), self.card(&mig.card)], 0)
        };
        let parts = [
            numbers(&[task.task]),
            counted(&task.gpus, gpu),
            settings(&task.settings),
            counted(&task.mig_instances, instance),
        ];
        self.record(&parts, 0)
    }

    fn card(&self, card: &Option<Card<'_>>) -> String {
        counted(card.as_slice(), |card| {
            let Card {
                memory_mib,
                compute_capability_major,
                compute_capability_minor,
                usable_memory_mib,
                ..
            } = *card;
            let known = [memory_mib, compute_capability_major, compute_capability_minor, usable_memory_mib];
            self.record(&[format!("{},", card.model), numbers(&known), numbers(&card.unknown)], 0)
        })
    }
}

fn one_of<T: Clone + std::fmt::Debug + 'static>(values: &[T]) -> impl Strategy<Value = T> + use<T> {
    prop::sample::select(values.to_vec())
}

fn cards() -> impl Strategy<Value = Option<Card<'static>>> {
    let card =
        (one_of(&["TeslaT4", "NVIDIAA100_PCIE_40GB", "9", "AMD-MI300X"]), 1..300_000i64, any::<[i64; 3]>());
    prop::option::weighted(
        0.9,
        card.prop_map(|(model, memory_mib, unknown)| Card {
            model,
            memory_mib,
            compute_capability_major: 8,
            compute_capability_minor: 6,
            usable_memory_mib: memory_mib - 1,
            unknown,
        }),
    )
}

/// GPUs 0 to 3 are whole, and 4 and 5 are cut up.
fn tasks() -> impl Strategy<Value = Task<'static>> {
    let gpu = (0..4u32, cards()).prop_map(|(gpu_index, card)| Gpu { gpu_index, card, unknown: [0] });
    let place = || (0..7i64, 1..=4u8).prop_map(|(placement, size)| Place { placement, size });
    let instance = (4..6u32, place(), place(), cards(), any::<[i64; 4]>()).prop_map(
        |(gpu_index, gpu_instance, compute_instance, card, unknown)| Instance {
            gpu_index,
            gpu_instance,
            compute_instance,
            card,
            unknown,
        },
    );
    let settings = one_of(&[vec![], vec![("GPU_MEM_RSV", "0")], vec![("GPU_MEM_RSV", "512"), ("NEW", "")]]);
    (0..1000i64, vec(gpu, 0..3), vec(instance, 0..3), settings).prop_map(
        |(task, gpus, mig_instances, settings)| Task {
            task,
            gpus,
            mig_instances,
            settings: GpuOptions(settings),
        },
    )
}

fn allocations() -> impl Strategy<Value = Allocation<'static>> {
    let host = (one_of(&["a", "gpu-01.example.org", "1234", "höst"]), vec(tasks(), 0..4), any::<[i64; 3]>())
        .prop_map(|(host, tasks, [unknown, gpu_entries, memory_reserved])| HostPart {
            host,
            gpu_entries,
            memory_reserved,
            tasks,
            settings: GpuOptions(vec![("HOST_NVIDIA_CNT", "6")]),
            unknown: [unknown],
        });
    let request = one_of(&["num=1:mode=shared", "mps=yes,shared:gvendor=nvidia", "num=2/task:mig=3/2", ""]);
    (vec(host, 1..4), request, 0..2i64).prop_map(|(hosts, request, flag)| Allocation {
        lengths_exact: true,
        hosts,
        settings: GpuOptions(vec![("EFFECTIVE_GPU_REQ", request)]),
        unknown: [flag],
    })
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn allocation_survives_encoding_and_decoding(allocation in allocations()) {
        let text = Encoder::default().job(&allocation);
        prop_assert_eq!(decode(&text), Ok(allocation));
    }

    #[test]
    fn shortened_host_names_change_nothing_else(allocation in allocations(), lost_from_names in 1..30usize) {
        let text = Encoder { lost_from_names, added: "" }.job(&allocation);
        prop_assert_eq!(decode(&text), Ok(Allocation { lengths_exact: false, ..allocation }));
    }

    #[test]
    fn fields_of_a_later_fix_pack_are_skipped(allocation in allocations()) {
        let text = Encoder { lost_from_names: 0, added: "7,new," }.job(&allocation);
        prop_assert_eq!(decode(&text), Ok(allocation));
    }

    #[test]
    fn each_device_counts_once_however_often_it_is_named(allocation in allocations()) {
        let mut distinct = BTreeSet::new();
        for (host, task) in allocation.hosts.iter().flat_map(|part| part.tasks.iter().map(|task| (part.host, task))) {
            distinct.extend(task.gpus.iter().map(|gpu| (host, gpu.gpu_index, None)));
            distinct.extend(task.mig_instances.iter().map(|m| (host, m.gpu_index, Some((m.gpu_instance, m.compute_instance)))));
        }
        let found = devices(&[allocation.clone(), allocation.clone()]).unwrap();
        let found: Vec<_> = found.iter().map(|d| (d.host.as_str(), d.gpu_index, d.mig_profile.is_some())).collect();
        let distinct: Vec<_> = distinct.into_iter().map(|(host, index, places)| (host, index, places.is_some())).collect();
        prop_assert_eq!(found, distinct);
    }

    #[test]
    fn string_cut_before_its_request_is_refused(allocation in allocations(), at: prop::sample::Index) {
        let text = Encoder::default().job(&allocation);
        let end = at.index(text.find("EFFECTIVE_GPU_REQ").unwrap());
        prop_assert!(decode(&String::from_utf8_lossy(&text.as_bytes()[..end])).is_err());
    }
}

#[test]
fn encoder_of_these_tests_writes_what_lsf_does() {
    for text in [
        include_str!("../../../../tests/fixtures/lsf/compat/mig.txt").trim(),
        include_str!("../../../../tests/fixtures/lsf/compat/whole_gpu.txt").trim(),
    ] {
        assert_eq!(Encoder::default().job(&decode(text).unwrap()), text);
    }
}

#[test]
fn mig_size_comes_from_the_request_or_else_from_the_instance() {
    let text = include_str!("../../../../tests/fixtures/lsf/compat/mig.txt").trim();
    let profile = |text: String| devices(&[decode(&text).unwrap()]).unwrap().remove(0).mig_profile.unwrap();
    assert_eq!(profile(text.replace("mig=1/1", "mig=4/2")).name(), "2c.4g");
    assert_eq!(profile(text.replace(":mig=1/1", "").replace("513", "515")).name(), "3g");
}
