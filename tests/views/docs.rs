//! The manual agrees with the program and with itself.
//!
//! To regenerate the output of its examples: `UPDATE_DOCS=1 cargo test --test views docs`

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use regex::Regex;
use snapbox::filter::NormalizeToExpected;

use crate::support::{in_repository, read};

fn files_in(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let expand = |path: PathBuf| if path.is_dir() { files_in(&path, ending) } else { vec![path] };
    paths.flat_map(expand).filter(|path| path.extension().is_some_and(|found| found == ending)).collect()
}

/// Runs an example as a reader would, but in UTC and in an empty folder. The result is its output with the
/// `...` lines and `[..]` parts of `shown` that still match, and then its exit status unless that is 0.
fn transcript(command: &str, shown: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(in_repository("examples"), folder.path().join("examples")).unwrap();
    let bin_dir = Path::new(env!("CARGO_BIN_EXE_hpc-gpu-exporter")).parent().unwrap();
    let output = Command::new("bash")
        .args(["--norc", "-o", "pipefail", "-c", &format!("exec 2>&1; {command}")])
        .current_dir(&folder)
        .env_clear()
        .env("PATH", format!("{}:/usr/bin:/bin", bin_dir.display()))
        .env("TZ", "UTC")
        .output()
        .unwrap();
    // Every example would begin with this notice.
    let notice = Regex::new("(?m)^.*this is a recording from .*\n").unwrap();
    let printed = notice.replace(str::from_utf8(&output.stdout).unwrap(), "").into_owned();
    let pattern = shown.split("[exit status").next().unwrap();
    let text = NormalizeToExpected::new().redact().normalize(printed.into(), &pattern.into());
    let status = if output.status.success() { String::new() } else { format!("[{}]\n", output.status) };
    format!("{text}{status}")
}

#[test]
fn every_example_with_the_demo_prints_what_it_shows() {
    // What follows a prompt: the command, its output, and perhaps a blank line before the next prompt.
    let example = Regex::new(r"\A(hpc-gpu-exporter [a-z](?:.*\\\n)*.*\n)((?:.*\n)*?)(\n?)\z").unwrap();
    let uses_demo = Regex::new(r"(hpc-gpu-exporter|cargo run)(.*\\\n)*.*--demo.*").unwrap();
    let starts_server = Regex::new(r"(hpc-gpu-exporter| --) --demo( +#.*)?$").unwrap();
    let prompt = Regex::new(r"(?m)^\$ ").unwrap();
    let mut pages = files_in(&in_repository("docs"), "md");
    pages.push(in_repository("README.md"));
    let (mut ran, mut problems) = (0, String::new());
    for page in &pages {
        let written = read(page);
        let mut parts: Vec<_> = written.split("```").map(String::from).collect();
        assert!(parts.len() % 2 == 1, "{page:?}: a block is not closed");
        for block in parts.iter_mut().skip(1).step_by(2) {
            let is_console = block.starts_with("console\n");
            let mut steps: Vec<_> = prompt.split(block).map(String::from).collect();
            for step in &mut steps {
                if let Some((_, [command, shown, blank_line])) = example.captures(step).map(|c| c.extract())
                    && is_console
                    && uses_demo.is_match(command)
                {
                    ran += 1;
                    *step = format!("{command}{}{blank_line}", transcript(command, shown));
                } else {
                    for found in uses_demo.find_iter(step).map(|found| found.as_str()) {
                        assert!(
                            starts_server.is_match(found),
                            "{page:?}: write `$ {found}` in a console block"
                        );
                    }
                }
            }
            *block = steps.join("$ ");
        }
        let current = parts.join("```");
        if current != written && env::var_os("UPDATE_DOCS").is_some() {
            fs::write(page, current).unwrap();
        } else if current != written {
            let (old, new) = (written.into(), current.into());
            snapbox::report::write_diff(
                &mut problems,
                &old,
                &new,
                Some(&page.display()),
                None,
                Default::default(),
            )
            .unwrap();
        }
    }
    assert!(ran > 0, "no example was found");
    assert!(problems.is_empty(), "{problems}\nRun UPDATE_DOCS=1 cargo test --test views docs");
}

#[test]
fn every_name_and_message_under_troubleshooting_is_in_the_program() {
    let source: String = files_in(&in_repository("src"), "rs").iter().map(read).collect();
    let page = read(in_repository("docs/troubleshooting.md"));
    let messages: Vec<_> =
        page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    assert!(!messages.is_empty());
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
