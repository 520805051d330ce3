use std::sync::LazyLock;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::fuzz::fuzz;

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = prop::test_runner::RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Random bytes seldom get past a first field, so most inputs are good ones with something broken.
static SAMPLES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let fixtures = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/lsf");
    let files =
        ["cluster", "compat"].into_iter().flat_map(|folder| fixtures.join(folder).read_dir().unwrap());
    let mut paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "txt"));
    paths.sort();
    paths.iter().map(|path| std::fs::read(path).unwrap()).collect()
});

const PIECES: [&str; 22] = [
    "",
    " ",
    "\n",
    "\"",
    "\\",
    ",",
    ":",
    "/",
    "*",
    "{",
    "}",
    "[",
    "]",
    "||",
    "é",
    "0",
    "-1",
    "24",
    "32767",
    "9223372036854775807",
    "-9223372036854775807",
    "18446744073709551615",
];

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn no_damaged_answer_makes_a_parser_panic(
        sample: Index,
        edits in vec((any::<Index>(), select(&PIECES[..]), any::<bool>()), 1..5),
    ) {
        let mut data = sample.get(&SAMPLES).clone();
        for (at, piece, replaces_a_word) in edits {
            let at = at.index(data.len() + 1);
            let word = |bytes: &mut dyn Iterator<Item = &u8>| bytes.take_while(|b| b.is_ascii_alphanumeric()).count();
            let (before, after) = (word(&mut data[..at].iter().rev()), word(&mut data[at..].iter()));
            data.splice(if replaces_a_word { at - before..at + after } else { at..at }, piece.bytes());
        }
        fuzz(&data);
    }

    #[test]
    fn no_bytes_make_a_parser_panic(data in vec(any::<u8>(), 0..200)) {
        fuzz(&data);
    }
}
