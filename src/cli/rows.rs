//! Writes rows as a table, CSV or JSON lines.

use std::io::{self, BufWriter, StdoutLock, Write};

use serde::Serialize;

use super::output::{Format, terminal_text, write_json_line};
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
    pub fn new(mut out: W, format: Format, layout: TableLayout, csv_header: &[&str]) -> anyhow::Result<Self> {
        Ok(match (format, layout) {
            (Format::Table, TableLayout::Fitted { columns, width }) => {
                Self::FittedTable { out, columns, width, rows: Vec::new() }
            }
            (Format::Table, TableLayout::Fixed(columns)) => {
                let headings = columns.iter().map(|fixed| fixed.column.heading());
                table::write_fixed(&mut out, &columns, headings)?;
                Self::FixedTable { out, columns }
            }
            (Format::Csv, _) => {
                let mut csv = csv::Writer::from_writer(out);
                csv.write_record(csv_header)?;
                Self::Csv(Box::new(csv))
            }
            (Format::Json, _) => Self::Json(out),
        })
    }

    pub fn write(&mut self, row: &impl Row) -> anyhow::Result<()> {
        match self {
            Self::FittedTable { rows, .. } => rows.push(row.table_cells()),
            Self::FixedTable { out, columns } => {
                table::write_fixed(out, columns, row.table_cells().iter().map(String::as_str))?
            }
            Self::Csv(csv) => write_csv(csv, row.csv_cells())?,
            Self::Json(out) => write_json_line(out, row)?,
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

pub fn write_csv(csv: &mut csv::Writer<impl Write>, cells: Vec<String>) -> csv::Result<()> {
    csv.write_record(cells.into_iter().map(spreadsheet_text))
}

/// Text that a spreadsheet shows as text, and does not run as a formula.
fn spreadsheet_text(cell: String) -> String {
    let text = if cell.contains(char::is_control) { terminal_text(&cell).into_owned() } else { cell };
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}
