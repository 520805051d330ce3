//! Which of the shared flags each command's help shows. Every command accepts them all.

use clap::Command;

use crate::scheduler::Drivers;

/// The shared flags that a command's help shows, apart from those that `Driver::shown_flags` adds. A name that ends in
/// a dot stands for all that begin with it.
fn shown(command: &str) -> &'static str {
    match command {
        "metrics" => {
            "scheduler bin-dir timeout replay demo mig-type no-collector. collector. no-accounting accounting.since"
        }
        "check" => {
            "scheduler bin-dir timeout replay demo no-accounting web.listen-address web.config.file web.public-page web.ignore-private-data"
        }
        "free" | "why" => "scheduler bin-dir demo cpus-per-gpu memory-per-gpu",
        "jobs" => "scheduler bin-dir demo accounting.file",
        "report" => "scheduler bin-dir demo mig-type accounting.file",
        "backfill" => "scheduler bin-dir demo mig-type accounting.file state-dir collector.users",
        "capture" => "scheduler bin-dir timeout replay collector.jobs accounting.file",
        _ => "",
    }
}

pub fn hide_other_flags(cli: Command) -> Command {
    let shared: Vec<_> = cli.get_arguments().filter(|flag| flag.is_global_set()).cloned().collect();
    cli.mut_subcommands(|command| {
        if command.get_name() == "serve" {
            return command;
        }
        let mut names = Vec::from_iter(shown(command.get_name()).split(' '));
        for driver in Drivers::default().all() {
            names.extend(driver.shown_flags(command.get_name()).split(' '));
        }
        let is_shown = |long: &str| {
            names.iter().any(|&name| name == long || name.ends_with('.') && long.starts_with(name))
        };
        // A command's own copy of a flag takes the place of the shared one.
        let copies = shared.iter().map(|flag| {
            flag.clone().hide(!flag.get_long().is_some_and(is_shown)).hide_env(true).help_heading("Cluster")
        });
        let examples = command.get_after_help().map(|examples| format!("{examples}\n\n")).unwrap_or_default();
        command.args(copies).after_help(format!(
            "{examples}`hpc-gpu-exporter serve --help` lists the other flags, which every command accepts."
        ))
    })
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use clap::CommandFactory;

    use super::super::Cli;
    use super::*;

    fn rows<'a>(page: &mut String, heading: &str, flags: impl Iterator<Item = &'a clap::Arg>) {
        let mut flags = flags.filter(|flag| !flag.is_hide_set()).peekable();
        if flags.peek().is_some() {
            write!(page, "\n## {heading}\n\n| Flag | Meaning |\n|---|---|\n").unwrap();
        }
        for flag in flags {
            let takes_values = flag.get_action().takes_values();
            let value = flag.get_value_names().filter(|_| takes_values).map(|names| names[0].to_string());
            let usage: Vec<_> =
                flag.get_long().map(|long| format!("--{long}")).into_iter().chain(value).collect();
            let mut help = flag.get_help().unwrap().to_string();
            let choices: Vec<_> =
                flag.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
            if takes_values && !choices.is_empty() {
                write!(help, " [one of: {}]", choices.join(", ")).unwrap();
            }
            if let [default] = flag.get_default_values() {
                write!(help, " [default: {}]", default.display()).unwrap();
            }
            let cell = |text: &str| text.replace('|', "\\|");
            writeln!(page, "| `{}` | {} |", cell(&usage.join(" ")), cell(&help)).unwrap();
        }
    }

    #[test]
    fn reference_page_of_flags_is_current() {
        let (cli, mut page) = (Cli::command(), String::new());
        let mut headings = Vec::new();
        for heading in cli.get_arguments().filter_map(|flag| flag.get_help_heading()) {
            if !headings.contains(&heading) {
                headings.push(heading);
                rows(
                    &mut page,
                    heading,
                    cli.get_arguments().filter(|flag| flag.get_help_heading() == Some(heading)),
                );
            }
        }
        for command in cli.get_subcommands() {
            rows(&mut page, &format!("Only for `{}`", command.get_name()), command.get_arguments());
        }
        crate::testing::assert_page_ends_with("flags.md", &page);
    }

    #[test]
    fn help_is_short_and_hidden_flags_are_accepted() {
        let mut cli = hide_other_flags(Cli::command());
        let typed = cli.try_get_matches_from_mut(["exporter", "free", "--max-series=7"]).unwrap();
        assert_eq!(typed.get_one("max_series"), Some(&7_usize));
        let help = cli.find_subcommand_mut("free").unwrap().render_long_help().to_string();
        assert!(help.contains("--cpus-per-gpu") && !help.contains("--max-series"), "{help}");
        assert!(help.lines().count() < 90, "{help}");
    }
}
