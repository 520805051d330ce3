//! What goes to standard error: a log for administrators, or plain notes for people.

use std::fmt::Debug;
use std::io::{self, IsTerminal};

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::flags::{Flags, LogFormat};
use super::output::say;
use crate::source::ADMIN_LOG;

const QUEUED_LINES: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// A server drops lines rather than wait for standard error, where a full pipe would freeze its figures.
    Server,
    Administrator,
    Person,
}

pub fn start(flags: &Flags, audience: Audience) -> Option<WorkerGuard> {
    let wants_log = flags.log_level == Level::DEBUG || matches!(flags.log_format, LogFormat::Json);
    if audience == Audience::Person && !wants_log {
        tracing_subscriber::registry().with(PlainNotes(flags.log_level)).init();
        return None;
    }
    let queued = || NonBlockingBuilder::default().buffered_lines_limit(QUEUED_LINES).finish(io::stderr());
    let (queue, flush) = (audience == Audience::Server).then(queued).unzip();
    let colour =
        io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let log = tracing_subscriber::fmt()
        .with_max_level(flags.log_level)
        .with_writer(queue.map_or(BoxMakeWriter::new(io::stderr), BoxMakeWriter::new))
        .log_internal_errors(false)
        .with_target(false)
        .with_ansi(colour);
    match flags.log_format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    flush
}

/// Prints each message with no time and no level.
struct PlainNotes(Level);

impl<S: Subscriber> Layer<S> for PlainNotes {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if *event.metadata().level() > self.0 || event.metadata().target() == ADMIN_LOG {
            return;
        }
        let (mut source, mut message) = (String::new(), String::new());
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "source" => source = format!("{value:?}: ").replace('"', ""),
            "message" => message = format!("{value:?}"),
            _ => {}
        });
        say(&(source + &message));
    }
}
