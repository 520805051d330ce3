//! A job's `--constraint`.

use crate::model::Features;

/// The most operators in a constraint, which also bounds its nesting.
const MAX_OPERATORS: usize = 200;
const OPERATORS: [char; 7] = ['&', ',', '|', '(', ')', '[', ']'];

/// Reads `[a100|h100]&nvlink`. Users may type anything here, so an unreadable constraint excludes no node.
pub fn parse(text: &str) -> Option<Features> {
    if text.matches(OPERATORS).count() > MAX_OPERATORS {
        return None;
    }
    // With counts, as in `[a*2&b*4]`, each node needs only one of the features.
    if text.contains('*') {
        let names =
            text.split(OPERATORS).filter_map(|term| term.split('*').next()).filter(|name| !name.is_empty());
        return Some(Features::Either(names.map(|name| Features::Has(name.into())).collect()));
    }
    let mut rest = text;
    expression(&mut rest).filter(|_| rest.is_empty())
}

/// Slurm goes from left to right, and `&` binds no tighter than `|`.
fn expression(rest: &mut &str) -> Option<Features> {
    let mut left = term(rest)?;
    while let Some(after) = rest.strip_prefix(['&', ',', '|']) {
        let either = rest.starts_with('|');
        *rest = after;
        let both = vec![left, term(rest)?];
        left = if either { Features::Either(both) } else { Features::All(both) };
    }
    Some(left)
}

fn term(rest: &mut &str) -> Option<Features> {
    if let Some(inside) = rest.strip_prefix(['(', '[']) {
        *rest = inside;
        let inner = expression(rest)?;
        *rest = rest.strip_prefix([')', ']'])?;
        return Some(inner);
    }
    let (name, after) = rest.split_at(rest.find(OPERATORS).unwrap_or(rest.len()));
    *rest = after;
    (!name.is_empty()).then(|| Features::Has(name.into()))
}
