//! The manual agrees with the program and with itself.

use std::path::{Path, PathBuf};

use crate::support::{in_repository, read};

fn files_in(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let expand = |path: PathBuf| if path.is_dir() { files_in(&path, ending) } else { vec![path] };
    paths.flat_map(expand).filter(|path| path.extension().is_some_and(|found| found == ending)).collect()
}

#[test]
fn every_message_under_troubleshooting_is_in_the_program() {
    let source: String = files_in(&in_repository("src"), "rs").iter().map(read).collect();
    let page = read(in_repository("docs/troubleshooting.md"));
    let messages: Vec<_> =
        page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    assert!(messages.len() > 20);
    let missing: Vec<_> = messages.iter().filter(|message| !source.contains(**message)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn changelog_begins_with_this_version() {
    let changelog = read(in_repository("CHANGELOG.md"));
    assert_eq!(changelog.lines().find_map(|line| line.strip_prefix("## ")), Some(env!("CARGO_PKG_VERSION")));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        heading
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut pages = files_in(&in_repository("docs"), "md");
    pages.extend(["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(in_repository));
    let mut broken = Vec::new();
    for page in &pages {
        let text = read(page);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://") && !link.contains([' ', '\n'])) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let has_heading = || {
                read(&target)
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line.trim_start_matches('#')) == heading)
            };
            if !target.exists() || !heading.is_empty() && !has_heading() {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
