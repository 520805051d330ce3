//! What unit tests in several folders share.

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// The end of a page in `docs` is generated, after a comment that says how.
pub fn assert_page_ends_with(name: &str, generated: &str) {
    const MARK: &str = "UPDATE_DOCS=1 cargo test reference_page -->\n";
    let path = format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(&path).unwrap();
    let current = format!("{}{MARK}{generated}", page.split_once(MARK).unwrap().0);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, current).unwrap();
    }
    assert!(page == current, "docs/{name} is stale; run UPDATE_DOCS=1 cargo test reference_page");
}
