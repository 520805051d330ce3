//! The tables of `bhosts -gpu` and `lshosts -gpu`, in which a host is named only on its first row.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::io::BufRead;
use std::sync::Arc;

use foldhash::HashSet;

use crate::model::{Name, shared};
use crate::scheduler::{BadRecord, RecordCounts};
use crate::source::{Lines, SourceError};

/// The longest list of cards that hosts share. A shared list is copied whenever its host reappears in the table.
const MOST_SHARED: usize = 16;

pub struct Row<'a> {
    pub host: &'a Name,
    pub header: &'a [String],
    pub cells: Vec<&'a str>,
}

impl Row<'_> {
    /// Columns are found by name, because fix packs add some.
    pub fn cell(&self, column: &str) -> Option<&str> {
        self.cells.get(self.header.iter().position(|name| name.eq_ignore_ascii_case(column))?).copied()
    }

    pub fn number(&self, column: &str) -> Result<u32, BadRecord> {
        let cell = self.cell(column).unwrap_or_default();
        cell.parse().map_err(|_| BadRecord::field(column, cell))
    }

    /// Early fix packs call `GPU_ID` just `ID`.
    pub fn gpu_index(&self) -> Result<u32, BadRecord> {
        self.number(if self.cell("ID").is_some() { "ID" } else { "GPU_ID" })
    }
}

/// A value for each card, by host and GPU index.
pub type ByCard<T> = BTreeMap<Name, Arc<BTreeMap<u32, T>>>;

/// Hosts whose cards are alike share one list of them.
pub struct CardsBuilder<T> {
    hosts: ByCard<T>,
    distinct: HashSet<Arc<BTreeMap<u32, T>>>,
    last_host: Name,
}

impl<T> Default for CardsBuilder<T> {
    fn default() -> Self {
        Self { hosts: ByCard::new(), distinct: HashSet::default(), last_host: Name::default() }
    }
}

impl<T: Clone + Eq + Hash> CardsBuilder<T> {
    pub fn add(&mut self, row: &Row<'_>, card: T) -> Result<(), BadRecord> {
        let index = row.gpu_index()?;
        if *row.host != self.last_host {
            let host = std::mem::replace(&mut self.last_host, row.host.clone());

            if let Some(cards) = self.hosts.get_mut(&host).filter(|cards| cards.len() <= MOST_SHARED) {
                *cards = shared(&mut self.distinct, Arc::clone(cards));
            }
        }
        Arc::make_mut(self.hosts.entry(row.host.clone()).or_default()).insert(index, card);
        Ok(())
    }

    pub fn finish(self) -> ByCard<T> {
        self.hosts
    }
}

/// Reads `gpu01  0  TeslaT4  564M  0M  1  1  0  0`.
pub fn read_rows(
    program: &'static str,
    input: &mut dyn BufRead,
    counts: &mut RecordCounts,
    mut take: impl FnMut(&Row<'_>) -> Result<(), BadRecord>,
) -> Result<(), SourceError> {
    let mut lines = Lines::new(input);
    let mut header: Option<Vec<String>> = None;
    let mut host = Name::default();
    while let Some(line) = lines.next_line()? {
        let text = String::from_utf8_lossy(line.bytes);
        // Long names shift the columns, so only blanks delimit them.
        let mut cells = text.split_ascii_whitespace().peekable();
        if cells.next_if(|first| first.ends_with("HOST_NAME")).is_some() {
            header = Some(cells.map(str::to_owned).collect());
            continue;
        }
        let Some(header) = &header else { continue };
        if cells.peek().is_none() && line.complete {
            continue;
        }
        if !text.starts_with([' ', '\t']) {
            host = cells.next().unwrap_or_default().into();
        }
        let row = Row { host: &host, header, cells: cells.collect() };
        // A host without GPUs has only dashes.
        if row.cells.iter().all(|cell| *cell == "-") && line.complete {
            continue;
        }
        let taken = match row.cells.len() == header.len() && !host.is_empty() {
            true => take(&row),
            false if !line.complete => return Err(SourceError::CutOff { what: program.to_owned() }),
            false => Err(BadRecord::field("a row that fits the header", text.trim())),
        };
        counts.count(program, || format!("line {} of {program}", line.number), taken);
    }
    header.map(drop).ok_or(SourceError::NoData)
}
