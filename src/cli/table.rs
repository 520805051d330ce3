//! Tables without borders, and wrapped sentences.

use std::io::{self, Write};
use std::iter::repeat_n;

use comfy_table::{ColumnConstraint, Table, Width, presets};
use unicode_width::UnicodeWidthStr;

use super::output::terminal_text;

const DEFAULT_WIDTH: u16 = 80;
const LEAST_PROSE_WIDTH: usize = 16;

/// A no-break space, which holds the words of a phrase together until the lines are broken.
pub const NO_BREAK: &str = "\u{a0}";

#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    Text(&'static str),
    Number(&'static str),
    /// The last column, and the only one that is wrapped. Names and numbers stay whole, so that they can be copied.
    Prose(&'static str),
}

impl Column {
    pub fn heading(self) -> &'static str {
        let (Self::Text(heading) | Self::Number(heading) | Self::Prose(heading)) = self;
        heading
    }
}

/// A column of a table whose rows are printed before the widest is known. A long cell pushes its row along.
#[derive(Clone, Copy)]
pub struct FixedColumn {
    pub column: Column,
    pub width: usize,
    /// The spaces between this column and the next.
    pub gap: usize,
}

/// The width of the terminal, if the output goes to one.
pub fn width() -> u16 {
    terminal_size::terminal_size_of(io::stdout()).map_or(DEFAULT_WIDTH, |(width, _)| width.0)
}

/// A list that is wrapped only between its phrases.
pub fn phrases(phrases: impl IntoIterator<Item = String>) -> String {
    phrases.into_iter().map(|phrase| phrase.replace(' ', NO_BREAK)).collect::<Vec<_>>().join(", ")
}

pub fn write_fixed<'a>(
    out: &mut impl Write,
    columns: &[FixedColumn],
    cells: impl Iterator<Item = &'a str>,
) -> io::Result<()> {
    let mut line = String::with_capacity(128);
    for (index, (fixed, cell)) in columns.iter().zip(cells.map(terminal_text)).enumerate() {
        if index + 1 == columns.len() {
            line += &cell;
        } else {
            let padding = fixed.width.saturating_sub(cell.chars().count());
            push_cell(&mut line, fixed.column, &cell, padding, fixed.gap);
        }
    }
    line.push('\n');
    out.write_all(line.as_bytes())
}

pub fn render(columns: &[Column], rows: impl IntoIterator<Item = Vec<String>>, width: u16) -> String {
    lines(columns, Vec::from_iter(rows).iter().cloned(), width).collect()
}

/// The text of each row of a table in which each column is as wide as its widest cell. Prose gets what is left of
/// `width`. The rows are gone through twice, so that none has to be kept.
pub fn lines(
    columns: &[Column],
    rows: impl Iterator<Item = Vec<String>> + Clone,
    width: u16,
) -> impl Iterator<Item = String> {
    let escape = |row: Vec<String>| row.iter().map(|cell| terminal_text(cell).into_owned()).collect();
    let rows = heading_rows(columns).chain(rows.map(escape));
    let has_prose = matches!(columns.last(), Some(Column::Prose(_)));
    let mut widths = vec![1; columns.len() - usize::from(has_prose)];
    for row in rows.clone() {
        widths.iter_mut().zip(row).for_each(|(widest, cell)| *widest = cell.width().max(*widest));
    }

    let used = |gap: usize| widths.iter().map(|width| width + gap).sum::<usize>();
    let wanted_for_prose = if has_prose { 2 * LEAST_PROSE_WIDTH } else { 0 };
    let gap = if used(2) + wanted_for_prose <= width.into() { 2 } else { 1 };
    let indent = used(gap);
    let prose_width = usize::from(width).saturating_sub(indent).max(LEAST_PROSE_WIDTH);

    rows.map(move |row| {
        let (mut text, mut line) = (String::new(), String::new());
        for ((&column, width), cell) in columns.iter().zip(&widths).zip(&row) {
            push_cell(&mut line, column, cell, width - cell.width(), gap);
        }
        for prose in wrap(row.get(widths.len()).map_or("", String::as_str), prose_width) {
            line += &prose;
            text += line.trim_end();
            text.push('\n');
            line = " ".repeat(indent);
        }
        text.replace(NO_BREAK, " ")
    })
}

/// Sentences, each wrapped on lines of its own.
pub fn paragraphs(sentences: &[String], width: u16) -> String {
    let lines = sentences.iter().flat_map(|sentence| wrap(&terminal_text(sentence), width.into()));
    lines.map(|line| line.trim_end().replace(NO_BREAK, " ") + "\n").collect()
}

/// The one or two heading rows. If any heading has two lines, one-line headings go in the lower row.
fn heading_rows(columns: &[Column]) -> impl Iterator<Item = Vec<String>> + Clone {
    let split = |heading: &'static str| heading.split_once('\n').unwrap_or(("", heading));
    let (upper, lower): (Vec<String>, Vec<String>) = (columns.iter().map(|column| split(column.heading())))
        .map(|(upper, lower)| (upper.to_owned(), lower.to_owned()))
        .unzip();
    upper.iter().any(|heading| !heading.is_empty()).then_some(upper).into_iter().chain([lower])
}

fn push_cell(line: &mut String, column: Column, cell: &str, padding: usize, gap: usize) {
    let before = if matches!(column, Column::Number(_)) { padding } else { 0 };
    line.extend(repeat_n(' ', before));
    line.push_str(cell);
    line.extend(repeat_n(' ', padding - before + gap));
}

/// comfy-table only wraps text here, as its layout of a whole table is slow for thousands of rows.
fn wrap(text: &str, width: usize) -> Vec<String> {
    if text.width() <= width {
        return vec![text.to_owned()];
    }
    let width = ColumnConstraint::Absolute(Width::Fixed(width.try_into().unwrap_or(u16::MAX)));
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_row([text]);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 0)).set_constraint(width));
    table.lines().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_letters_and_wrapped_prose_keep_the_columns_straight() {
        let columns = [Column::Text("USER"), Column::Number("FREE\nGPUS"), Column::Prose("WHY")];
        let why = phrases(["2 in use", "4 powered down"].map(String::from));
        let rows = [["山田太郎", "12", &why], ["a\tb", "3", ""]].map(|row| row.map(String::from).into());
        let expected = [
            "         FREE",
            "USER     GPUS WHY",
            "山田太郎   12 2 in use,",
            "              4 powered down",
            "a\\tb        3",
        ];
        assert_eq!(render(&columns, rows, 30), expected.join("\n") + "\n");
    }
}
