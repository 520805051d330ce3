//! Tables without borders, for `free` and `report`.

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Table, Width, presets};

use super::output::terminal_text;

const DEFAULT_WIDTH: u16 = 80;
const LEAST_PROSE_WIDTH: u16 = 16;

/// Holds the words of a phrase together until the lines are broken.
const GLUE: &str = "\u{a0}";

#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    Text(&'static str),
    Number(&'static str),
    /// The only kind that is wrapped. Names and numbers stay whole, so that they can be copied.
    Prose(&'static str),
}

/// That of the terminal, if the output goes to one.
pub fn width() -> u16 {
    terminal_size::terminal_size_of(std::io::stdout()).map_or(DEFAULT_WIDTH, |(width, _)| width.0)
}

/// A list that is wrapped only between its phrases.
pub fn phrases(phrases: impl IntoIterator<Item = String>) -> String {
    phrases.into_iter().map(|phrase| phrase.replace(' ', GLUE)).collect::<Vec<_>>().join(", ")
}

pub fn render(columns: &[Column], rows: impl IntoIterator<Item = Vec<String>>, width: u16) -> String {
    let mut table = borderless(width);
    let names = columns.iter().map(|(Column::Text(name) | Column::Number(name) | Column::Prose(name))| *name);
    // Beside a heading of two lines, the others stand on the lower one.
    let is_tall = names.clone().any(|name| name.contains('\n'));
    table.set_header(
        names.map(|name| if is_tall && !name.contains('\n') { format!("\n{name}") } else { name.into() }),
    );
    for row in rows {
        table.add_row(row.iter().map(|cell| harmless(cell)));
    }
    let widths = table.column_max_content_widths();
    let fixed = columns.iter().zip(&widths).filter(|(column, _)| !matches!(column, Column::Prose(_)));
    let used = |gap: u16| {
        fixed.clone().fold(0, |used: u16, (_, width)| used.saturating_add(gap).saturating_add(*width))
    };
    let prose = if columns.iter().any(|column| matches!(column, Column::Prose(_))) {
        2 * LEAST_PROSE_WIDTH
    } else {
        0
    };
    let gap = if used(2).saturating_add(prose) <= width { 2 } else { 1 };
    let left = width.saturating_sub(used(gap)).max(LEAST_PROSE_WIDTH);

    for (column, kind) in table.column_iter_mut().zip(columns) {
        match kind {
            Column::Prose(_) => {
                column.set_padding((0, 0)).set_constraint(ColumnConstraint::Absolute(Width::Fixed(left)))
            }
            _ => column.set_padding((0, gap)).set_constraint(ColumnConstraint::ContentWidth),
        };
        if matches!(kind, Column::Number(_)) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    lines(&table)
}

/// Sentences, each wrapped on lines of its own.
pub fn paragraphs(sentences: &[String], width: u16) -> String {
    let mut table = borderless(width);
    table.add_rows(sentences.iter().map(|sentence| [harmless(sentence)]));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 0)));
    lines(&table)
}

fn harmless(text: &str) -> String {
    text.split(GLUE).map(terminal_text).collect::<Vec<_>>().join(GLUE)
}

fn borderless(width: u16) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    table
}

fn lines(table: &Table) -> String {
    table.lines().map(|line| line.trim_end().replace(GLUE, " ") + "\n").collect()
}
