//! Devices that any job would take for one another: those of one kind, in the same partitions.

use foldhash::HashMap;

use crate::ledger::period::kind_matching::{is_alike, same_size};
use crate::ledger::period::steps::{Series, Steps};
use crate::model::{GpuKind, Name};

pub struct Pool {
    pub kind: GpuKind,
    /// `None` where any partition reaches it, as far as is known.
    pub partitions: Option<Vec<Name>>,
    pub capacity: Series,
    pub unavailable: Series,
    pub powered_down: Series,
}

#[derive(Default)]
pub struct Pools {
    pub all: Vec<Pool>,
    positions: HashMap<(GpuKind, Option<Vec<Name>>), usize>,
}

impl Pools {
    pub fn find_or_add(&mut self, kind: &GpuKind, partitions: Option<&[Name]>, steps: &mut Steps) -> usize {
        let mut partitions = partitions.map(<[Name]>::to_vec);
        partitions.iter_mut().for_each(|names| names.sort());
        *self.positions.entry((kind.clone(), partitions.clone())).or_insert_with(|| {
            let [capacity, unavailable, powered_down] = [(); 3].map(|()| steps.new_series());
            self.all.push(Pool { kind: kind.clone(), partitions, capacity, unavailable, powered_down });
            self.all.len() - 1
        })
    }

    pub fn matching(&self, wanted: impl Fn(&Pool) -> bool) -> Vec<usize> {
        (0..self.all.len()).filter(|&position| wanted(&self.all[position])).collect()
    }

    /// Those of `among` that a job in any of these partitions, as in `gpu,short`, may use.
    pub fn reached(&self, among: &[usize], partitions: &str) -> Vec<usize> {
        let names = |pool: &Pool| {
            pool.partitions.iter().flatten().any(|name| partitions.split(',').any(|own| own == name))
        };
        // A partition that has gone since may have had any of them.
        let known = self.all.iter().any(names);
        let reaches = |pool: &Pool| !known || pool.partitions.is_none() || names(pool);
        among.iter().copied().filter(|&position| reaches(&self.all[position])).collect()
    }

    /// Those that a device which accounting calls `kind` may have been in.
    pub fn holding(&self, kind: &GpuKind) -> Vec<usize> {
        let exact = self.matching(|pool| pool.kind == *kind);
        if !exact.is_empty() && !kind.has_unknown_type() {
            return exact;
        }
        let sized = |pool: &Pool| {
            kind.has_unknown_size() || pool.kind.has_unknown_size() || same_size(kind, &pool.kind)
        };
        if is_nameless(kind) {
            return self.matching(sized);
        }
        let alike = self.matching(|pool| is_alike(kind, &pool.kind));
        if alike.is_empty() {
            self.matching(|pool| pool.kind.gpu_type == GpuKind::ANY && sized(pool))
        } else {
            alike
        }
    }

    /// Those that would satisfy a request for `kind`. One that names nothing takes a MIG instance too.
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
