//! A file that someone saved from `sacct -P`, with its header and any choice of columns.
//!
//! A newline in free text splits a row, so lines are joined here. The rows go to `merge` in a first reading, and become
//! runs in a second.

mod header;
mod merge;
mod readings;
mod row;
mod step_window;
mod times;

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use crate::model::Run;
use crate::scheduler::slurm::steps::Steps;
use crate::scheduler::{BadRecord, Context, LogParser, RecordResult};
use crate::source::{MAX_LINE_BYTES, lossy};
use header::{FREE_TEXT, Header};
use merge::{Survey, Verdicts};
use row::{Line, RowReader};
use step_window::StepWindow;

/// What the files of one command share.
#[derive(Default)]
pub struct AllDumps {
    /// Only the rows of these clusters count, unless it is empty.
    clusters: Vec<String>,
    survey: RefCell<Survey>,
    verdicts: OnceCell<Verdicts>,
    steps: RefCell<Steps>,
}

impl AllDumps {
    /// `clusters` is a list, or `all`.
    pub fn new(clusters: Option<String>) -> Rc<Self> {
        let names = clusters.iter().filter(|list| *list != "all").flat_map(|list| list.split(','));
        Rc::new(Self { clusters: names.map(String::from).collect(), ..Self::default() })
    }
}

pub struct Dump {
    reader: RowReader,
    all: Rc<AllDumps>,
    /// The numbers of this file's rows among those of all files. The second reading counts them off.
    rows: Range<u32>,
    is_second_reading: bool,
    /// `None` after a header that cannot be used.
    header: Option<Header>,
    /// One for each header, and how many of those this reading has passed.
    windows: Vec<StepWindow>,
    headers: usize,
    /// Nothing has been read yet.
    is_new: bool,
    /// The beginning of a row that a newline in free text has split.
    unfinished: String,
    met: Met,
}

#[derive(Default)]
struct Met {
    started_runs: bool,
    gpus: bool,
    steps: bool,
    jobs: bool,
    other_clusters: bool,
    repeats: u64,
    running: bool,
    another_zone: bool,
}

impl Dump {
    pub fn recognise(line: &[u8], context: &Context, all: &Rc<AllDumps>) -> Option<Self> {
        let (line, host) = (lossy(line), &context.backend);
        (Header::parse(&line).is_some() || header::other_form(&line).is_some()).then(|| Self {
            reader: RowReader {
                names: context.type_names.clone(),
                zone: host.time_zone(),
                now: host.now(),
                reads_samples: context.reads_samples,
            },
            all: Rc::clone(all),
            rows: all.survey.borrow().rows..all.survey.borrow().rows,
            is_second_reading: false,
            header: None,
            windows: Vec::new(),
            headers: 0,
            is_new: true,
            unfinished: String::new(),
            met: Met::default(),
        })
    }

    fn add(&mut self, Line { row, step }: Line, runs: &mut Vec<Run>) {
        let Some(window) = self.windows[..self.headers].last_mut() else { return };
        if let Some(step) = step.filter(|_| !self.is_second_reading) {
            window.add(&step);
            self.all.steps.borrow_mut().add(&step);
        }
        self.met.steps |= row.is_none();
        let Some(row) = row else { return };
        let (run, wanted) = (&row.run, &self.all.clusters);
        if run.cluster.as_ref().is_some_and(|own| !wanted.is_empty() && wanted.iter().all(|name| name != own))
        {
            self.met.other_clusters = true;
        } else if self.is_second_reading {
            let verdicts = self.all.verdicts.get_or_init(|| {
                self.all.steps.borrow_mut().sort();
                self.all.survey.take().settle(&self.reader.zone)
            });
            let job_key = row.job_key;
            let mut run = verdicts.apply(self.rows.start, row, self.reader.now);
            if let Some((run, job_key)) = run.as_mut().filter(|run| run.uses_gpus()).zip(job_key) {
                window.sample(run, job_key, &self.all.steps.borrow(), &self.reader.zone);
            }
            self.rows.start = self.rows.start.saturating_add(1);
            self.met.repeats += u64::from(run.is_none());
            self.met.running |=
                run.iter().any(|run| run.uses_gpus() && run.start.is_some() && run.end.is_none());
            runs.extend(run);
        } else {
            self.met.jobs = true;
            self.met.started_runs |= run.start.is_some();
            self.met.gpus |= run.uses_gpus();
            self.met.another_zone |= row.is_from_another_zone;
            self.all.survey.borrow_mut().add(&row);
            self.rows.end = self.rows.end.saturating_add(1);
        }
    }

    /// Fails if a row has begun and not ended.
    fn end_row(&mut self) -> RecordResult {
        let stump = std::mem::take(&mut self.unfinished);
        if stump.is_empty() {
            Ok(())
        } else {
            Err(BadRecord::field("the row before, which is cut off,", &stump))
        }
    }
}

impl LogParser for Dump {
    fn parse(&mut self, line: &[u8], runs: &mut Vec<Run>) -> RecordResult {
        let (line, is_new) = (lossy(line), std::mem::take(&mut self.is_new));
        if let Some(read) =
            Header::parse(&line).or_else(|| is_new.then(|| header::other_form(&line).map(Err))?)
        {
            self.header = None;
            self.header = Some(read?);
            self.all.survey.borrow_mut().begin_section();
            self.headers += 1;
            self.windows.resize_with(self.windows.len().max(self.headers), StepWindow::default);
            return self.end_row();
        }
        let Some(header) = &self.header else { return Ok(()) };
        let fields = header.split(&line);
        let alone = readings::read(&self.reader, header, &fields);
        if alone.is_ok() || fields.iter().all(|field| field.is_empty()) && self.unfinished.is_empty() {
            alone.into_iter().for_each(|row| self.add(row, runs));
            return self.end_row();
        }
        let joined = format!("{}{line}", self.unfinished);
        let (fields, last_column) =
            (header.split(&joined), header.columns.iter().rposition(|name| !name.is_empty()));
        let begins_a_row =
            fields[0].starts_with(|letter: char| letter.is_ascii_digit()) && !fields[0].contains(' ');
        if !begins_a_row
            && header.is_free_text(last_column.unwrap_or(0))
            && fields.len() < header.columns.len()
        {
            // The line continues the free text in the previous row's last column.
            return Ok(());
        }
        let may_go_on = (0..fields.len()).any(|column| header.is_free_text(column))
            && (joined.len() as u64) < MAX_LINE_BYTES >> 8;
        let read = readings::read(&self.reader, header, &fields);
        if read.is_err() && may_go_on && fields.len() < header.columns.len() {
            self.unfinished = joined + " ";
            return Ok(());
        }
        self.unfinished.clear();
        read.map(|row| self.add(row, runs))
    }

    fn finish(&mut self) -> RecordResult {
        let Met { steps, jobs, other_clusters, .. } = self.met;
        let cause = if self.is_second_reading {
            (self.rows.start != self.rows.end)
                .then_some("it changed while it was read; wait until it is saved")
        } else if other_clusters && !jobs {
            Some(
                "it has no row of the cluster that --slurm.cluster or SLURM_CLUSTERS names; give another, or `all`",
            )
        } else {
            self.end_row()?;
            (steps && !jobs)
                .then_some("it has only steps; if an id such as 7 has become 7.0, save the ids as text")
        };
        cause.map_or(Ok(()), |cause| Err(BadRecord::new(cause)))
    }

    fn reads_twice(&self) -> bool {
        true
    }

    fn restart(&mut self) {
        (self.is_second_reading, self.is_new, self.header, self.headers) = (true, true, None, 0);
        self.unfinished.clear();
    }

    fn repeats(&self) -> u64 {
        self.met.repeats
    }

    fn advice(&self) -> Vec<String> {
        let Met { started_runs, gpus, other_clusters, running, another_zone, .. } = self.met;
        let advice = [
            (
                other_clusters,
                "the rows of other clusters than --slurm.cluster or SLURM_CLUSTERS names are left out",
            ),
            (
                running,
                "some jobs were still running when the file was saved; they count for their Elapsed time",
            ),
            (
                another_zone,
                "the file seems to be from another time zone: Elapsed is counted, but the times may be off; set TZ to the zone in which it was saved",
            ),
            (
                started_runs && !gpus,
                "no job of a file has a GPU; check that AccountingStorageTRES has gres/gpu, give --slurm.gres if the GRES has another name, and under select/linear add ReqTRES to sacct's --format",
            ),
        ];
        let forgeable = FREE_TEXT[..7]
            .iter()
            .find(|name| self.header.iter().any(|header| header.position(name).is_some()));
        let forgeable = forgeable.map(|name| {
            format!(
                "users can forge rows through the column {name}; leave it out of a file that you bill from"
            )
        });
        advice
            .into_iter()
            .filter(|&(applies, _)| applies)
            .map(|(_, text)| text.to_owned())
            .chain(forgeable)
            .collect()
    }
}
