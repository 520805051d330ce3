//! The rate card: which rule prices a run's devices at a moment.

use foldhash::HashMap;

use crate::ledger::period::interval::Period;
use crate::ledger::period::kind_matching::looseness;
use crate::model::{Field, GpuKind, Name, Run, ShareKind, has_name};

#[derive(Clone, Copy, PartialEq)]
pub enum Per {
    Device,
    /// A unit of Slurm's billing weight, which is of the whole run.
    Billing,
}

pub struct Rule {
    /// What an item shows of the rule.
    pub text: String,
    /// Empty for any. Shards and MPS are the types `shard` and `mps`.
    pub kinds: Vec<GpuKind>,
    /// A run has to have one of the names of each field.
    pub names: Vec<(Field, Vec<Name>)>,
    pub during: Period,
    pub per: Per,
    /// The price of an hour, in millionths of the currency.
    pub millionths: u64,
    /// Some use has matched the rule, whether or not an earlier rule has priced it.
    pub has_matched: bool,
    pub has_priced: bool,
}

impl Rule {
    /// How loosely the rule names a kind, if it does.
    pub fn looseness(&self, kind: &GpuKind) -> Option<usize> {
        if !self.kinds.is_empty() {
            return self.kinds.iter().filter_map(|listed| looseness(listed, kind)).min();
        }
        // One GPU is a hundred units of MPS, so the price of any device is not that of a share.
        let is_share = ShareKind::ALL.iter().any(|share| kind.gpu_type == share.word());
        (!is_share || self.per == Per::Billing || self.millionths == 0).then_some(0)
    }

    /// Whether the rule applies to this name, as far as that field goes.
    pub fn allows(&self, field: Field, name: &str) -> bool {
        let mut lists = self.names.iter().filter(|(own, _)| *own == field);
        lists.all(|(_, names)| has_name(names, name))
    }
}

pub struct RateCard {
    pub rules: Vec<Rule>,
    /// False for `--price`, where the entry that names a kind most closely wins.
    pub is_ordered: bool,
    /// The fields that any rule names.
    fields: Vec<Field>,
    /// The moments at which a rule begins or ends, in order.
    borders: Vec<i64>,
    /// The rules that fit a kind and the names of `fields`, so that a long card costs no more than a short one.
    fitting: HashMap<(GpuKind, Vec<Option<Name>>), Vec<usize>>,
}

impl RateCard {
    pub fn new(rules: Vec<Rule>, is_ordered: bool) -> Self {
        let mut fields = Vec::from_iter(rules.iter().flat_map(|rule| &rule.names).map(|&(field, _)| field));
        let mut borders = Vec::from_iter(rules.iter().flat_map(|rule| [rule.during.start, rule.during.end]));
        fields.sort_unstable();
        fields.dedup();
        borders.sort_unstable();
        Self { rules, is_ordered, fields, borders, fitting: HashMap::default() }
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The first moment after `second` at which a price may change.
    pub(super) fn next_border(&self, second: i64) -> i64 {
        self.borders.get(self.borders.partition_point(|&border| border <= second)).map_or(i64::MAX, |&at| at)
    }

    /// The index of the first rule that matches, or that may match by a name that is not known.
    pub(super) fn find(&mut self, run: &Run, kind: &GpuKind, second: i64) -> Option<usize> {
        let Self { rules, is_ordered, fields, fitting, .. } = self;
        let key =
            (kind.clone(), Vec::from_iter(fields.iter().map(|&field| run.known_name(field).map(Name::from))));
        let fitting = fitting.entry(key).or_insert_with(|| {
            let fits = |rule: &Rule| {
                rule.looseness(kind).is_some()
                    && fields
                        .iter()
                        .all(|&field| run.known_name(field).is_none_or(|name| rule.allows(field, name)))
            };
            let mut indices = Vec::from_iter((0..rules.len()).filter(|&index| fits(&rules[index])));
            if !*is_ordered {
                indices.sort_by_key(|&index| rules[index].looseness(kind));
            }
            indices
        });
        let mut first = None;
        for &index in fitting.iter() {
            let rule = &mut rules[index];
            if rule.during.contains(&second) {
                rule.has_matched = true;
                rule.has_priced |= *first.get_or_insert(index) == index;
            }
        }
        first
    }
}
