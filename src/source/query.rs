//! How a scheduler declares each of its queries, and the one place that judges whether an answer succeeded.

use std::io::{BufRead, Read};

use super::capture::Capture;
use super::command::{Environment, Invocation};
use super::{Backend, Exit, SourceError, lossy, read_text};

/// How much of an answer without data is looked at, and quoted.
const BEGINNING_BYTES: u64 = 1024;

/// Declares each query as a constant, and `ALL` as the table that anonymizing and fuzzing go by. A row is
/// `NAME = (name, command, empty, anonymize), other_field: value;`.
macro_rules! queries {
    ($anonymizer:ty, $environment:expr; $(
        $(#[$doc:meta])*
        $constant:ident = ($name:expr, $command:expr, $empty:expr, $anonymize:expr) $(, $field:ident: $value:expr)*;
    )+) => {
        pub type Query = $crate::source::Query<$anonymizer>;
        pub const ALL: &[Query] = &[$($constant),+];
        $($(#[$doc])* pub const $constant: Query =
            Query { $($field: $value,)* ..Query::new($environment, ($name, $command), $empty, $anonymize) };)+
    };
}
pub(crate) use queries;

/// One query to a scheduler. `A` is the state that the scheduler's `anonymize` functions share.
pub struct Query<A> {
    /// The name of the answer in captures, so it must never change.
    pub name: &'static str,
    /// The program and its first arguments. Empty for what no command prints, such as a file.
    pub command: &'static str,
    pub environment: &'static Environment,
    pub empty: Empty,
    /// Rewrites an answer with aliases for names, and drops what it cannot parse. A broken answer has to stay broken.
    pub anonymize: fn(&mut A, &str) -> String,
    /// Accept a failing exit status if the output parses. The command fails when an item that was asked for has just
    /// gone, but prints the rest.
    pub may_fail: bool,
    /// Recognizes the error messages that have a remedy of their own, even where the command succeeds.
    pub explain: fn(&str) -> Option<SourceError>,
    /// Removes from an answer the text that must never be saved in a capture.
    pub redact: Option<fn(&str) -> String>,
}

/// What it means when a command prints no record.
#[derive(Clone, Copy, PartialEq)]
pub enum Empty {
    NoRecords,
    /// An overloaded master has been seen to answer with nothing, and exit status 0.
    Failure,
    /// An empty answer is a failure unless the command prints one of these messages, with any exit status.
    Says(&'static [&'static str]),
}

impl<A> Query<A> {
    pub const fn new(
        environment: &'static Environment,
        (name, command): (&'static str, &'static str),
        empty: Empty,
        anonymize: fn(&mut A, &str) -> String,
    ) -> Self {
        Self {
            name,
            command,
            environment,
            empty,
            anonymize,
            may_fail: false,
            explain: |_| None,
            redact: None,
        }
    }

    pub fn program(&self) -> &'static str {
        self.command.split(' ').next().unwrap_or_default()
    }

    /// Whether the command, or its recorded answer, exists. Runs nothing.
    pub fn can_be_asked(&self, backend: &Backend) -> bool {
        backend.has_answer(self.name, |runner| runner.has_program(self.program()))
    }

    /// Streams the answer to `parse`, which gives `SourceError::NoData` for one with no sign of records.
    /// The result of `parse` is used only if the command succeeded. An `Empty::Says` message gives `T::default()`.
    pub fn read<T: Default>(
        &self,
        backend: &Backend,
        args: &[&str],
        parse: impl FnOnce(&mut dyn BufRead) -> Result<T, SourceError>,
    ) -> Result<T, SourceError> {
        self.read_with(backend, None, args, parse)
    }

    /// Like `read`, with an `option` that goes before all other arguments.
    pub fn read_with<T: Default>(
        &self,
        backend: &Backend,
        option: Option<&str>,
        args: &[&str],
        parse: impl FnOnce(&mut dyn BufRead) -> Result<T, SourceError>,
    ) -> Result<T, SourceError> {
        let (program, mut beginning) = (self.program(), Vec::new());
        let args =
            option.into_iter().chain(self.command.split(' ').skip(1)).chain(args.iter().copied()).collect();
        let invocation = Invocation { program, args, environment: self.environment };
        let (parsed, mut exit) = backend.run(self.name, &invocation, self.redact, |output| {
            output.take(BEGINNING_BYTES).read_to_end(&mut beginning)?;
            match self.empty {
                Empty::Failure | Empty::Says(_) if beginning.trim_ascii().is_empty() => {
                    Err(SourceError::NoData)
                }
                _ => parse(&mut beginning.as_slice().chain(output)),
            }
        })?;
        let has_no_data = matches!(parsed, Err(SourceError::NoData));
        if has_no_data {
            // LSF prints its errors on either stream.
            exit.stderr.insert_str(0, &lossy(&beginning));
        }
        match (exit.status, (self.explain)(&exit.stderr)) {
            (Some(_), _) if self.says_empty(&exit.stderr).is_some() => Ok(T::default()),
            (_, Some(error)) => Err(error),
            (Some(status), _) if has_no_data && (status == 0 || !beginning.is_empty()) => Err(
                SourceError::unusable(format!("{program} gave no data ({exit})"), self.environment.remedy),
            ),
            (Some(status), _) if status == 0 || self.may_fail && parsed.is_ok() => parsed,
            _ => Err(SourceError::Failed { program: program.to_owned(), exit }),
        }
    }

    /// The whole answer as text, for short answers.
    pub fn text(&self, backend: &Backend, args: &[&str]) -> Result<String, SourceError> {
        self.read(backend, args, |output| read_text(output, self.program()))
    }

    fn says_empty(&self, text: &str) -> Option<&'static str> {
        let Empty::Says(messages) = self.empty else { return None };
        messages.iter().copied().find(|message| text.contains(message))
    }
}

/// An anonymized copy of `capture`. Answers that belong to none of `queries` are left out.
pub fn anonymize<'a, A: 'a>(
    capture: &Capture,
    queries: impl IntoIterator<Item = &'a Query<A>>,
    anonymizer: &mut A,
) -> Capture {
    let mut anonymized = capture.without_answers();
    for query in queries {
        let Ok((stdout, exit)) = capture.answer(query.name) else { continue };
        let said = |text: &str| query.says_empty(text).map_or_else(String::new, |words| format!("{words}\n"));
        let stdout = lossy(stdout);
        let kept = Some((query.anonymize)(anonymizer, &stdout)).filter(|kept| !kept.is_empty());
        // Standard error can name hosts and users, so only what it meant is kept.
        let status = if (query.explain)(&exit.stderr).is_some() { Some(1) } else { exit.status };
        let exit = Exit { status, stderr: said(&exit.stderr) };
        anonymized.insert(query.name, kept.unwrap_or_else(|| said(&stdout)).into_bytes(), exit);
    }
    anonymized
}
