//! Sets of nodes, by their positions in the inventory.

use fixedbitset::{Block, FixedBitSet};

const BITS: usize = Block::BITS as usize;

/// A bit for every node of the cluster.
pub type NodeBits = FixedBitSet;

/// A sparse `NodeBits`: words without nodes may be left out, and the others are sorted by index. Work on a few nodes
/// then takes little time, however large the cluster.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NodeSet(Vec<(usize, Block)>);

impl FromIterator<usize> for NodeSet {
    fn from_iter<I: IntoIterator<Item = usize>>(positions: I) -> Self {
        Self::of_words(
            positions.into_iter().map(|position| (position / BITS, 1 << (position % BITS))).collect(),
        )
    }
}

impl NodeSet {
    /// The words may come in any order, and repeat an index.
    fn of_words(mut words: Vec<(usize, Block)>) -> Self {
        words.sort_by_key(|&(index, _)| index);
        words.dedup_by(|(index, word), (kept_index, kept)| {
            *kept |= if index == kept_index { *word } else { 0 };
            index == kept_index
        });
        Self(words)
    }

    pub fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sets = Vec::from_iter(sets);
        sets.sort_unstable_by_key(|set| set.0.len());
        let (mut words, mut new) = (sets.pop().cloned().unwrap_or_default().0, Vec::new());
        for &(index, word) in sets.into_iter().flat_map(|set| &set.0) {
            match words.binary_search_by_key(&index, |&(index, _)| index) {
                Ok(at) => words[at].1 |= word,
                Err(_) => new.push((index, word)),
            }
        }
        if new.is_empty() { Self(words) } else { Self::of_words([words, new].concat()) }
    }

    /// Adds a node. `position` must be higher than every position in the set.
    pub fn push(&mut self, position: usize) {
        let (index, bit) = (position / BITS, 1 << (position % BITS));
        match self.0.last_mut() {
            Some((last, word)) if *last == index => *word |= bit,
            _ => self.0.push((index, bit)),
        }
    }

    pub fn remove(&mut self, position: usize) {
        if let Ok(at) = self.0.binary_search_by_key(&(position / BITS), |&(index, _)| index) {
            self.0[at].1 &= !(1 << (position % BITS));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|&(index, word)| positions(index, word))
    }

    /// Walks the shorter set, and searches the longer one.
    fn common_words<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (usize, Block)> {
        let (short, mut long) =
            if self.0.len() < other.0.len() { (&self.0, &other.0[..]) } else { (&other.0, &self.0[..]) };
        short.iter().filter_map(move |&(index, word)| {
            if long.first()?.0 < index {
                // Indices rise by at least 1 a word, which bounds how far ahead the wanted word can be.
                let near = &long[..long.len().min(index - long[0].0)];
                long = &long[near.partition_point(|&(other, _)| other < index)..];
            }
            let &(_, other) = long.first().filter(|&&(other, _)| other == index)?;
            long = &long[1..];
            (word & other != 0).then_some((index, word & other))
        })
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let (short, long) =
            if self.0.len() < other.0.len() { (&self.0, &other.0) } else { (&other.0, &self.0) };
        match long[..] {
            // A large partition mostly lacks no word, and then needs no search.
            [(first, _), .., (last, _)] if last - first + 1 == long.len() => {
                let of_long = |index: usize| long.get(index.wrapping_sub(first)).map_or(0, |&(_, word)| word);
                Self(short.iter().map(|&(index, word)| (index, word & of_long(index))).collect())
            }
            _ => Self(self.common_words(other).collect()),
        }
    }

    pub fn meets(&self, other: &Self) -> bool {
        self.common_words(other).next().is_some()
    }

    pub fn count_common(&self, other: &Self) -> usize {
        self.common_words(other).map(|(_, word)| word.count_ones() as usize).sum()
    }

    pub fn add_to(&self, bits: &mut NodeBits) {
        let words = bits.as_mut_slice();
        self.0.iter().for_each(|&(index, word)| words[index] |= word);
    }

    /// The nodes of this set that are also in `bits`.
    pub fn among(&self, bits: &NodeBits) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|&(index, word)| positions(index, word & bits.as_slice()[index]))
    }

    /// Adds to `sum` the nodes of this set that are also in `bits`.
    pub fn add_among_to(&self, bits: &NodeBits, sum: &mut NodeBits) {
        let (bits, sum) = (bits.as_slice(), sum.as_mut_slice());
        self.0.iter().for_each(|&(index, word)| sum[index] |= word & bits[index]);
    }

    /// Removes this set's nodes from `bits`, in order, until `takes` refuses one. Returns true if none was refused.
    pub fn take_from(&self, bits: &mut NodeBits, mut takes: impl FnMut(usize) -> bool) -> bool {
        let words = bits.as_mut_slice();
        for &(index, word) in &self.0 {
            for position in positions(index, words[index] & word) {
                if !takes(position) {
                    return false;
                }
                words[index] &= !(1 << (position % BITS));
            }
        }
        true
    }
}

fn positions(index: usize, mut word: Block) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(index * BITS + bit)
    })
}

#[test]
fn set_agrees_with_a_bit_for_every_node() {
    let mut random = fastrand::Rng::with_seed(1);
    for size in (1..3000).step_by(7) {
        let [some, others] = [(); 2].map(|()| {
            let (mut bits, one_in) = (NodeBits::with_capacity(size), 1 << random.usize(..10));
            bits.extend((0..size).filter(|_| random.usize(..one_in) == 0));
            bits
        });
        let (mut set, other) = (NodeSet::default(), NodeSet::from_iter(others.ones().rev()));
        some.ones().for_each(|position| set.push(position));
        assert_eq!(set.meets(&other), !some.is_disjoint(&others));
        assert_eq!(set.count_common(&other), some.intersection_count(&others));
        assert!(set.intersection(&other).iter().eq(some.intersection(&others)));
        assert!(set.among(&others).eq(some.intersection(&others)));
        assert!(NodeSet::union([&set, &other]).iter().eq((&some | &others).ones()));
        let mut common = NodeBits::with_capacity(size);
        set.add_among_to(&others, &mut common);
        assert_eq!(common, &some & &others);

        let mut changed = others.clone();
        set.add_to(&mut changed);
        assert_eq!(changed, &some | &others);
        assert_eq!(set.take_from(&mut changed, |position| position < 100), some.maximum() < Some(100));
        assert!(
            changed.ones().eq((&some | &others).ones().filter(|&left| left >= 100 || !some.contains(left)))
        );
        others.ones().for_each(|position| set.remove(position));
        assert!(set.iter().eq(some.difference(&others)));
    }
}
