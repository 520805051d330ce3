//! Writes rows as a table, CSV or JSON lines, for every command that has `--format csv`.

use std::io::{self, BufWriter, StdoutLock, Write};

use serde::Serialize;

use super::output::{Format, json_line, terminal_text};
use super::table::{self, Column, FixedColumn};

/// One row of output. JSON uses its `Serialize` form. The cells are plain text, which the writer escapes.
pub trait Row: Serialize {
    fn table_cells(&self) -> Vec<String>;
    fn csv_cells(&self) -> Vec<String>;
}

pub enum TableLayout {
    /// Each column is as wide as its widest cell, so nothing is written before the last row.
    Fitted { columns: Vec<Column>, width: u16 },
    /// Each row is written as it comes.
    Fixed(Vec<FixedColumn>),
}

pub enum RowWriter<W: Write> {
    FittedTable { out: W, columns: Vec<Column>, width: u16, rows: Vec<Vec<String>> },
    FixedTable { out: W, columns: Vec<FixedColumn> },
    Csv(Box<csv::Writer<W>>),
    Json(W),
}

pub type Stdout = BufWriter<StdoutLock<'static>>;

pub fn stdout() -> Stdout {
    BufWriter::with_capacity(1 << 16, io::stdout().lock())
}

impl<W: Write> RowWriter<W> {
    pub fn new(out: W, format: Format, layout: TableLayout, csv_header: &[&str]) -> anyhow::Result<Self> {
        match format {
            Format::Table => Self::table(out, layout),
            Format::Csv => Self::csv(out, csv_header),
            Format::Json => Ok(Self::Json(out)),
        }
    }

    pub fn table(mut out: W, layout: TableLayout) -> anyhow::Result<Self> {
        Ok(match layout {
            TableLayout::Fitted { columns, width } => {
                Self::FittedTable { out, columns, width, rows: Vec::new() }
            }
            TableLayout::Fixed(columns) => {
                let headings = columns.iter().map(|fixed| fixed.column.heading());
                table::write_fixed(&mut out, &columns, headings)?;
                Self::FixedTable { out, columns }
            }
        })
    }

    pub fn csv(out: W, header: &[impl AsRef<[u8]>]) -> anyhow::Result<Self> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(header)?;
        Ok(Self::Csv(Box::new(csv)))
    }

    pub fn write(&mut self, row: &impl Row) -> anyhow::Result<()> {
        match self {
            Self::FittedTable { rows, .. } => rows.push(row.table_cells()),
            Self::FixedTable { out, columns } => {
                table::write_fixed(out, columns, row.table_cells().iter().map(String::as_str))?
            }
            Self::Csv(csv) => csv.write_record(row.csv_cells().into_iter().map(spreadsheet_text))?,
            Self::Json(out) => out.write_all(json_line(row)?.as_bytes())?,
        }
        Ok(())
    }

    pub fn write_all(mut self, rows: impl IntoIterator<Item = impl Row>) -> anyhow::Result<()> {
        rows.into_iter().try_for_each(|row| self.write(&row))?;
        self.finish()
    }

    pub fn finish(self) -> anyhow::Result<()> {
        match self {
            Self::FittedTable { mut out, columns, width, rows } => {
                out.write_all(table::render(&columns, rows, width).as_bytes())?;
                out.flush()?
            }
            Self::FixedTable { mut out, .. } | Self::Json(mut out) => out.flush()?,
            Self::Csv(mut csv) => csv.flush()?,
        }
        Ok(())
    }
}

/// Text that a spreadsheet shows as text, and does not run as a formula.
fn spreadsheet_text(cell: String) -> String {
    let text = if cell.contains(char::is_control) { terminal_text(&cell).into_owned() } else { cell };
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}
