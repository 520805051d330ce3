//! `check`: the health of each source, and then the gaps. It asks what `serve` would, and for the steps of a few
//! jobs. It binds and saves nothing.

use std::io::Write;
use std::process::ExitCode;

use jiff::Timestamp;
use serde::Serialize;

use super::flags::Flags;
use super::output::{json_line, terminal_text};
use super::serve;
use super::table::{self, Column};
use super::why::Format;
use crate::metrics::Figures;
use crate::model::{Gap, Health, Snapshot, Source};
use crate::poller::{Settings, check_once};
use crate::scheduler::{Cluster, RecordCounts, Sampling};

#[derive(Debug, clap::Args)]
#[command(after_help = "Run it as the user, and with the flags and variables, that `serve` will have.
It exits with 1 if a source is down. Gaps do not change the exit status.

Examples:
  hpc-gpu-exporter check
  hpc-gpu-exporter check --web.config.file web.yml
  hpc-gpu-exporter check --format json")]
pub struct CheckArgs {
    /// json is one object
    #[arg(long, default_value = "text")]
    format: Format,
}

/// The names of the fields are a public interface.
#[derive(Serialize)]
struct Findings<'a> {
    scheduler: &'static str,
    version: Option<&'a str>,
    recorded: Option<Timestamp>,
    sources: Vec<SourceRecord<'a>>,
    gaps: Vec<Gap>,
    /// `None` with `--no-accounting`.
    activity: Option<SamplingRecord>,
}

/// Whether `jobs --activity` has anything to go by. Its gaps touch nothing else, so they are kept apart.
#[derive(Serialize)]
struct SamplingRecord {
    /// `None` if nothing speaks against it, and no recent run shows it.
    recorded: Option<bool>,
    gaps: Vec<Gap>,
}

#[derive(Serialize)]
struct SourceRecord<'a> {
    source: Source,
    up: bool,
    hidden: bool,
    problem: Option<&'a str>,
    duration_seconds: Option<f64>,
    rejected_records: u64,
    #[serde(skip)]
    found: Option<String>,
}

pub fn run(args: &CheckArgs, flags: &Flags) -> anyhow::Result<ExitCode> {
    let mut settings = flags.settings(&flags.context()?)?;
    let server = serve::server(flags, &mut settings)?;
    let sources: &[Source] = if settings.accounting { &Source::ALL } else { &Cluster::LIVE_SOURCES };
    let mut figures = check_once(&settings, sources);
    if settings.withholds {
        // A reading of the accounting has done this otherwise.
        if !settings.accounting {
            settings.cluster.read_privacy();
        }
        figures.other_gaps.extend(settings.cluster.privacy().gaps());
    }
    figures.other_gaps.extend(server.open_gap(flags.ignore_private_data));

    let findings =
        Findings::new(&figures, settings.accounting.then(|| SamplingRecord::new(&settings, &figures)));
    let text = match args.format {
        Format::Json => json_line(&findings)?,
        Format::Text => findings.text(table::width()),
    };
    std::io::stdout().lock().write_all(text.as_bytes())?;
    Ok(if findings.down().is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl<'a> Findings<'a> {
    fn new(figures: &'a Figures, activity: Option<SamplingRecord>) -> Self {
        let snapshot = &figures.ledger.snapshot;
        let record = |health: &'a Health| SourceRecord {
            source: health.source,
            up: health.problem.is_none(),
            hidden: health.is_hidden,
            problem: health.problem.as_deref(),
            duration_seconds: health.duration.map(|duration| duration.as_secs_f64()),
            rejected_records: health.rejected_records,
            found: found(snapshot, health.source),
        };
        Self {
            scheduler: figures.scheduler,
            version: snapshot.inventory.as_ref().and_then(|inventory| inventory.scheduler_version.as_deref()),
            recorded: figures.recorded,
            sources: figures.health.iter().map(record).collect(),
            gaps: figures.gaps().collect(),
            activity,
        }
    }

    fn down(&self) -> Vec<&'static str> {
        self.sources.iter().filter(|record| !record.up).map(|record| record.source.word()).collect()
    }

    fn text(&self, width: u16) -> String {
        let columns =
            [Column::Text("SOURCE"), Column::Text("HEALTH"), Column::Number("TOOK"), Column::Prose("FOUND")];
        let mut text = table::render(&columns, self.sources.iter().map(SourceRecord::cells), width);

        // Gaps that differ only in their detail share an entry.
        let is_alike = |one: &Gap, other: &Gap| {
            (one.gap, &one.effect, &one.remedy) == (other.gap, &other.effect, &other.remedy)
        };
        let mut entries = Vec::<(&Gap, Vec<&str>)>::new();
        for gap in &self.gaps {
            match entries.iter_mut().find(|(first, _)| is_alike(first, gap)) {
                Some((_, details)) => details.push(&gap.detail),
                None => entries.push((gap, vec![&gap.detail])),
            }
        }
        for (index, (gap, details)) in entries.iter().enumerate() {
            text += "\n";
            text += &table::paragraphs(&[format!("Gap {}: {}", gap.gap.word(), details.join(", "))], width);
            text += &indented(&gap.effect, width);
            // Entries in a row that have one remedy get it once, at their end.
            let has_remedy = |other: &&(&Gap, _)| other.0.remedy == gap.remedy;
            if let Some(remedy) =
                gap.remedy.as_ref().filter(|_| entries.get(index + 1).filter(has_remedy).is_none())
            {
                text += &match entries[..=index].iter().rev().take_while(has_remedy).count() {
                    1 => indented(&format!("Remedy: {remedy}"), width),
                    count => indented(&format!("Remedy for these {count}: {remedy}"), width),
                };
            }
        }

        text.extend(self.activity.as_ref().map(|activity| activity.text(width)));

        let scheduler = Vec::from_iter([self.scheduler].into_iter().chain(self.version)).join(" ");
        let verdict = match (&self.down()[..], self.gaps.len()) {
            ([], gaps) => format!("Every source is up. Gaps: {gaps}. Scheduler: {scheduler}."),
            (down, gaps) => {
                format!("DOWN: {}. Gaps so far: {gaps}. Scheduler: {scheduler}.", down.join(", "))
            }
        };
        text + "\n" + &table::paragraphs(&[verdict], width)
    }
}

impl SamplingRecord {
    fn new(settings: &Settings, figures: &Figures) -> Self {
        let (cluster, mut counts) = (&settings.cluster, RecordCounts::default());
        let gaps = cluster.history().sampling_gaps();
        let is_down = figures
            .health
            .iter()
            .any(|health| health.source == Source::Accounting && health.problem.is_some());
        if is_down || !gaps.is_empty() {
            return Self { recorded: (!gaps.is_empty()).then_some(false), gaps };
        }
        let runs = cluster.recent_runs(Timestamp::UNIX_EPOCH, &mut counts);
        let Sampling { is_seen, gap } =
            runs.and_then(|runs| cluster.history().try_sampling(runs)).unwrap_or_default();
        Self { recorded: (is_seen || gap.is_some()).then_some(is_seen), gaps: gap.into_iter().collect() }
    }

    fn text(&self, width: u16) -> String {
        let verdict = match self.recorded {
            Some(true) => "recorded",
            Some(false) => "not recorded",
            None => "not known, as no run of the last day shows it",
        };
        let heading = table::paragraphs(&[format!("GPU activity of finished jobs: {verdict}.")], width);
        format!(
            "\n{heading}{}",
            String::from_iter(self.gaps.iter().map(|gap| indented(&gap.to_string(), width)))
        )
    }
}

impl SourceRecord<'_> {
    fn cells(&self) -> Vec<String> {
        let rejected = (self.rejected_records > 0).then(|| format!("{} unreadable", self.rejected_records));
        let found = || table::phrases(self.found.clone().into_iter().chain(rejected));
        vec![
            self.source.word().to_owned(),
            if self.up { "up" } else { "DOWN" }.to_owned(),
            self.duration_seconds.map_or("-".to_owned(), |seconds| format!("{seconds:.1} s")),
            self.problem.map_or_else(found, str::to_owned),
        ]
    }
}

/// Wraps only between words, so that a long list of settings can be copied.
fn indented(sentence: &str, width: u16) -> String {
    let (mut text, mut line) = (String::new(), " ".to_owned());
    for word in terminal_text(sentence).split(' ') {
        if line.len() > 1 && line.chars().count() + word.chars().count() >= width.into() {
            text += &(std::mem::replace(&mut line, " ".to_owned()) + "\n");
        }
        line = line + " " + word;
    }
    text + &line + "\n"
}

/// What a source gave, so that an answer that is empty by mistake stands out.
fn found(Snapshot { inventory, queue, reservations, .. }: &Snapshot, source: Source) -> Option<String> {
    Some(match source {
        Source::Nodes => {
            let with_gpus = inventory.as_ref()?.nodes.iter().filter(|node| !node.devices.is_empty());
            format!("{} with GPUs", with_gpus.count())
        }
        Source::Jobs => {
            let with_gpus = queue.as_ref()?.running.iter().filter(|run| run.uses_gpus());
            format!("{} running with GPUs", with_gpus.count())
        }
        Source::Reservations => reservations.as_ref()?.len().to_string(),
        Source::Accounting => return None,
    })
}
