//! Classes of interchangeable devices: those of one kind, in the same partitions.

use foldhash::HashMap;

use crate::ledger::period::kind_matching::{is_alike, same_size};
use crate::ledger::period::steps::{Series, Steps};
use crate::model::{GpuKind, Name};

pub struct DeviceClass {
    pub kind: GpuKind,
    /// The partitions that have these devices. `None` if they are not known, and then any partition counts.
    pub partitions: Option<Vec<Name>>,
    pub capacity: Series,
    pub unavailable: Series,
    pub powered_down: Series,
}

#[derive(Default)]
pub struct DeviceClasses {
    pub all: Vec<DeviceClass>,
    positions: HashMap<(GpuKind, Option<Vec<Name>>), usize>,
}

impl DeviceClasses {
    pub fn find_or_add(&mut self, kind: &GpuKind, partitions: Option<&[Name]>, steps: &mut Steps) -> usize {
        let mut partitions = partitions.map(<[Name]>::to_vec);
        partitions.iter_mut().for_each(|names| names.sort());
        *self.positions.entry((kind.clone(), partitions.clone())).or_insert_with(|| {
            let [capacity, unavailable, powered_down] = [(); 3].map(|()| steps.new_series());
            self.all.push(DeviceClass {
                kind: kind.clone(),
                partitions,
                capacity,
                unavailable,
                powered_down,
            });
            self.all.len() - 1
        })
    }

    pub fn matching(&self, wanted: impl Fn(&DeviceClass) -> bool) -> Vec<usize> {
        (0..self.all.len()).filter(|&position| wanted(&self.all[position])).collect()
    }

    /// The classes of `among` that a job in any of these partitions, as in `gpu,short`, may use.
    pub fn reached(&self, among: &[usize], partitions: &str) -> Vec<usize> {
        let names = |class: &DeviceClass| {
            class.partitions.iter().flatten().any(|name| partitions.split(',').any(|own| own == name))
        };
        // A partition that has gone since may have had any of them.
        let known = self.all.iter().any(names);
        let reaches = |class: &DeviceClass| !known || class.partitions.is_none() || names(class);
        among.iter().copied().filter(|&position| reaches(&self.all[position])).collect()
    }

    /// The classes that a device which accounting calls `kind` may have been in.
    pub fn holding(&self, kind: &GpuKind) -> Vec<usize> {
        let exact = self.matching(|class| class.kind == *kind);
        if !exact.is_empty() && !kind.has_unknown_type() {
            return exact;
        }
        let sized = |class: &DeviceClass| {
            kind.has_unknown_size() || class.kind.has_unknown_size() || same_size(kind, &class.kind)
        };
        if is_nameless(kind) {
            return self.matching(sized);
        }
        let alike = self.matching(|class| is_alike(kind, &class.kind));
        if alike.is_empty() {
            self.matching(|class| class.kind.gpu_type == GpuKind::ANY && sized(class))
        } else {
            alike
        }
    }

    /// The classes that satisfy a request for `kind`. A request without a type takes a MIG instance too.
    pub fn satisfying(&self, kind: &GpuKind) -> Vec<usize> {
        if kind.has_unknown_type() && kind.mig.is_none() {
            self.matching(|_| true)
        } else {
            self.holding(kind)
        }
    }

    /// The row that `kind` is shown in. A type that was not recorded is never guessed.
    pub fn row_for(&self, kind: &GpuKind, holding: &[usize]) -> GpuKind {
        let mut kinds = holding.iter().map(|&position| &self.all[position].kind);
        let only = kinds.next().filter(|first| kinds.all(|other| other == *first));
        let is_certain =
            |only: &&GpuKind| !is_nameless(kind) || only.gpu_type == GpuKind::ANY && kind.mig.is_none();
        only.filter(is_certain).unwrap_or(kind).clone()
    }
}

fn is_nameless(kind: &GpuKind) -> bool {
    kind.has_unknown_type() || kind.gpu_type == GpuKind::UNTYPED
}
