use std::collections::BTreeMap;

use super::gres::{self, Resource};
use super::ranges::Tasks;
use super::tres::Tres;
use super::{features, hostlist};
use crate::model::Features::{All, Either, Has};

/// As `a100=3;=1`, or `-` for none.
fn gpus(text: &str) -> String {
    let gpus = gres::parse(text).filter(|gres| gres.resource == Resource::Gpu);
    spell(gpus.map(|gres| (gres.type_name, gres.count)))
}

fn spell<'a>(counts: impl Iterator<Item = (&'a str, u64)>) -> String {
    let counts: Vec<_> = counts.map(|(name, count)| format!("{name}={count}")).collect();
    if counts.is_empty() { "-".to_owned() } else { counts.join(";") }
}

#[test]
fn gres_is_read_in_every_spelling() {
    for (text, expected) in [
        ("gpu:a100:5(IDX:0-1,4-6),gpu:v100:2(S:0,1)", "a100=5;v100=2"),
        ("gpu:3,shard:8(3/4,0/4),mps:1K", "=3"),
        ("gpu:(null):2(IDX:0-1)", "=2"),
        ("gpu(IDX:1,4-5)", "=3"),
        ("gres:gpu:h100:2", "h100=2"),
        ("cpu=2,gres/gpu:h100=1", "h100=1"),
        ("gres/gpu", "=1"),
        ("gres/gpu:1k", "=1024"),
        ("gres/gpu:1g.10gb", "1g.10gb=1"),
        ("gres/gpu:2080ti", "2080ti=1"),
        ("gpu:1080:4", "1080=4"),
        ("gres/gpumem:4,gpu:vis:no_consume:1,gpufoo:2", "-"),
        ("(null)", "-"),
    ] {
        assert_eq!(gpus(text), expected, "{text}");
    }
}

#[test]
fn tres_that_is_cut_off_is_unknown() {
    for text in ["cpu=2,node=", "cpu=2,gres/gp", "gres/gpu=x", "gres/gpu:a100="] {
        assert!(Tres::parse(text).is_err(), "{text}");
    }
    let tres = Tres::parse("cpu=2,mem=1.50G,gres/gpu:a100=2,gres/gpu=5,gres/gpumem=8M").unwrap();
    assert_eq!((tres.typed_gpus.as_slice(), tres.other_gpus()), (&[("a100", 2)][..], 3));
}

#[test]
fn array_tasks_are_counted_with_steps_and_throttle() {
    for (text, count, throttle) in
        [("7", 1, None), ("3-10%2", 8, Some(2)), ("0-18:3%4", 7, Some(4)), ("1,4,7-9", 5, None)]
    {
        let tasks = Tasks::parse(text).unwrap();
        assert_eq!((tasks.ids.count(), tasks.throttle), (count, throttle), "{text}");
    }
    for text in ["1,4,...", "9-3", "0-9:0", "0-99999999999", "0-18446744073709551615", ""] {
        assert_eq!(Tasks::parse(text), None, "{text}");
    }
}

#[test]
fn host_lists_keep_their_padding() {
    let expand = |text| hostlist::expand(text).unwrap().join(" ");
    assert_eq!(expand("g[08-10,7],h1"), "g08 g09 g10 g7 h1");
    assert_eq!(expand("r[1-2]n[9-10]-ib"), "r1n9-ib r1n10-ib r2n9-ib r2n10-ib");
    assert_eq!(expand("None assigned"), "");
}

#[test]
fn host_lists_past_the_limit_are_refused() {
    for text in
        ["n[0-99999999999]", "n[0-999][0-999]", "n[0-18446744073709551615]", "a[1-200000],b[1-200000]"]
    {
        assert!(hostlist::expand(text).unwrap_err().to_string().contains("more than 250000"), "{text}");
    }
    for text in ["n[1-", "n]", "n[3-1]", "n[a]", &format!("{}[1-200000]", "n".repeat(1000))] {
        assert!(hostlist::expand(text).is_err(), "{text}");
    }
}

#[test]
fn features_go_from_left_to_right() {
    let has = |name: &str| Has(name.into());
    assert_eq!(features::parse("a|b&c"), Some(All(vec![Either(vec![has("a"), has("b")]), has("c")])));
    assert_eq!(features::parse("a&[b|c]"), Some(All(vec![has("a"), Either(vec![has("b"), has("c")])])));
    assert_eq!(features::parse("[a*2&b*4]"), Some(Either(vec![has("a"), has("b")])));
    for text in ["a&", "(a", "a)b", &"(".repeat(100_000)] {
        assert_eq!(features::parse(text), None);
    }
}

#[test]
#[ignore = "reads ../shared"]
fn public_strings_give_their_expected_gpus() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/captures/slurm-public/strings.tsv");
    let table = std::fs::read_to_string(path).unwrap();
    let mut fields = BTreeMap::<_, u32>::new();
    for line in table.lines().skip(1) {
        let [field, text, expected, ..] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let found = match (field, Tres::parse(text)) {
            ("tres", Ok(tres)) => {
                let other = Some(("", tres.other_gpus())).filter(|&(_, count)| count > 0);
                spell(tres.typed_gpus.iter().copied().chain(other))
            }
            ("tres", Err(_)) => "unknown".to_owned(),
            _ => gpus(text),
        };
        assert_eq!(found, expected, "{text}");
        *fields.entry(field).or_default() += 1;
    }
    assert_eq!(fields.len(), 6, "{fields:?}");
}
