//! Sets of nodes, by their positions in the inventory.

use fixedbitset::{Block, FixedBitSet};

pub type NodeSet = FixedBitSet;

const BITS: usize = Block::BITS as usize;

/// Only the words of a `NodeSet` that have nodes in them, by index. Work on a few nodes then takes little time,
/// however large the cluster.
#[derive(Debug, Default)]
pub struct SparseNodeSet(Vec<(usize, Block)>);

impl From<&NodeSet> for SparseNodeSet {
    fn from(set: &NodeSet) -> Self {
        Self(set.as_slice().iter().copied().enumerate().filter(|&(_, word)| word != 0).collect())
    }
}

impl SparseNodeSet {
    /// Positions that are to be counted or listed must come in rising order.
    pub fn push(&mut self, position: usize) {
        let (index, bit) = (position / BITS, 1 << (position % BITS));
        match self.0.last_mut() {
            Some((last, word)) if *last == index => *word |= bit,
            _ => self.0.push((index, bit)),
        }
    }

    pub fn add_to(&self, set: &mut NodeSet) {
        let words = set.as_mut_slice();
        self.0.iter().for_each(|&(index, word)| words[index] |= word);
    }

    pub fn meets(&self, set: &NodeSet) -> bool {
        self.0.iter().any(|&(index, word)| word & set.as_slice()[index] != 0)
    }

    /// How many of its nodes are in `set`.
    pub fn count_in(&self, set: &NodeSet) -> usize {
        self.0.iter().map(|&(index, word)| (word & set.as_slice()[index]).count_ones() as usize).sum()
    }

    /// Adds to `sum` those of its nodes that are in `set`.
    pub fn add_intersection_to(&self, set: &NodeSet, sum: &mut NodeSet) {
        let (set, sum) = (set.as_slice(), sum.as_mut_slice());
        self.0.iter().for_each(|&(index, word)| sum[index] |= word & set[index]);
    }

    /// Its nodes that are in `set`.
    pub fn intersection(&self, set: &NodeSet) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|&(index, word)| {
            let left = |word: Block| (word != 0).then_some(word);
            std::iter::successors(left(word & set.as_slice()[index]), move |word| left(word & (word - 1)))
                .map(move |word| index * BITS + word.trailing_zeros() as usize)
        })
    }

    /// Removes its nodes from `set`, in order, until `takes` refuses one. Says whether it took them all.
    pub fn take_from(&self, set: &mut NodeSet, mut takes: impl FnMut(usize) -> bool) -> bool {
        let words = set.as_mut_slice();
        for &(index, word) in &self.0 {
            while words[index] & word != 0 {
                let bit = (words[index] & word).trailing_zeros();
                if !takes(index * BITS + bit as usize) {
                    return false;
                }
                words[index] &= !(1 << bit);
            }
        }
        true
    }
}

#[test]
fn sparse_set_agrees_with_the_full_one() {
    let mut random = fastrand::Rng::with_seed(1);
    for size in 1..300 {
        let [some, others] = [(); 2].map(|()| {
            let (mut set, one_in) = (NodeSet::with_capacity(size), random.usize(1..100));
            set.extend((0..size).filter(|_| random.usize(..one_in) == 0));
            set
        });
        let mut sparse = SparseNodeSet::default();
        some.ones().for_each(|position| sparse.push(position));
        assert_eq!(sparse.0, SparseNodeSet::from(&some).0);
        assert_eq!(sparse.meets(&others), !some.is_disjoint(&others));
        assert_eq!(sparse.count_in(&others), some.intersection_count(&others));
        assert!(sparse.intersection(&others).eq(some.intersection(&others)));
        let mut common = NodeSet::with_capacity(size);
        sparse.add_intersection_to(&others, &mut common);
        assert_eq!(common, &some & &others);

        let mut changed = others.clone();
        sparse.add_to(&mut changed);
        assert_eq!(changed, &some | &others);
        let took_all = sparse.take_from(&mut changed, |position| position < 100);
        assert_eq!(took_all, some.maximum() < Some(100));
        assert!(
            changed.ones().eq((&some | &others).ones().filter(|&left| left >= 100 || !some.contains(left)))
        );
    }
}
