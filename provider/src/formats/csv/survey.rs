//! The types of columns, from any number of rows and files, in constant memory.
//!
//! A column keeps its first cells as witnesses, and after them each cell that has overturned the verdict so far.

use std::sync::Arc;

use arrow::array::{Array, StringArray};
use arrow::datatypes::Field;
use indexmap::IndexMap;

use super::cells::Cells;
use super::types::{self, Doubt, Reading, Typed, present};
use super::{dates, numbers};
use crate::formats::text::quoted;

const FIRST_WITNESSES: usize = 300;
/// A longer cell is text, whatever follows.
const WITNESS_BYTES: usize = 200;

#[derive(Default)]
struct Column {
    name: String,
    cells: Vec<String>,
    /// The file and the line of each.
    places: Vec<(Arc<str>, usize)>,
    /// The readings that may still hold.
    watched: Vec<Reading>,
}

impl Column {
    fn cells(&self) -> StringArray {
        StringArray::from_iter_values(&self.cells)
    }

    fn keep(&mut self, cell: &str, file: &Arc<str>, line: usize) {
        self.cells.push(cell[..cell.floor_char_boundary(WITNESS_BYTES)].to_owned());
        self.places.push((Arc::clone(file), line));
    }

    fn judge(&mut self, decimal_comma: bool) {
        let cells = self.cells();
        self.watched = match types::infer(&cells, decimal_comma) {
            Ok(reading) => vec![reading],
            Err(None) if present(&cells).next().is_none() => vec![Reading::Nothing],
            Err(doubt) => doubt.map_or_else(Vec::new, |doubt| doubt.between),
        };
    }

    fn told(&self, row: usize, what: std::fmt::Arguments<'_>) -> String {
        let (file, line) = &self.places[row];
        format!("{file}line {line}: column {} {what}", quoted(&self.name))
    }
}

#[derive(Default)]
pub(crate) struct Survey {
    /// By their names in lower case.
    columns: IndexMap<String, Column>,
    decimal_comma: bool,
}

impl Survey {
    /// The position of a column, which is added if it is new.
    pub fn column(&mut self, name: &str) -> usize {
        let entry = self.columns.entry(name.to_lowercase());
        let position = entry.index();
        entry.or_insert_with(|| Column { name: name.to_owned(), ..Column::default() });
        position
    }

    /// `targets` has the position here of each column that `cells` has. Warnings start with `file`.
    pub fn add(&mut self, cells: &Cells, targets: &[Option<usize>], separator: u8, file: &Arc<str>) {
        let pairs = || targets.iter().zip(&cells.columns).filter_map(|(target, own)| target.zip(own.as_ref()));
        for (target, own) in pairs() {
            let column = &mut self.columns[target];
            let room = FIRST_WITNESSES.saturating_sub(column.cells.len());
            if room > 0 {
                for row in (0..own.len()).filter(|&row| own.is_valid(row)).take(room) {
                    column.keep(own.value(row), file, cells.lines[row]);
                }
                self.reconsider(target, separator);
            }
            // Each new witness rules a reading out, so this ends soon. One that was cut short may rule out nothing.
            let mut ruled_out = Vec::new();
            while let Some((reading, row)) = (self.columns[target].watched.iter())
                .filter(|reading| !ruled_out.contains(*reading))
                .find_map(|&reading| Some((reading, reading.read(own).err()?)))
            {
                ruled_out.push(reading);
                self.columns[target].keep(own.value(row), file, cells.lines[row]);
                self.reconsider(target, separator);
            }
        }
    }

    fn reconsider(&mut self, column: usize, separator: u8) {
        if !self.decimal_comma && numbers::has_decimal_commas(&self.columns[column].cells(), separator) {
            self.decimal_comma = true;
            self.columns.values_mut().for_each(|column| column.judge(true));
        }
        self.columns[column].judge(self.decimal_comma);
    }

    /// Each column with its reading. `warnings` gains what was read one way and could have meant another.
    pub fn finish(self, warnings: &mut Vec<String>) -> Vec<(Field, Reading)> {
        let mut finish = |column: Column| {
            let cells = column.cells();
            let typed: Typed = types::infer(&cells, self.decimal_comma);
            match &typed {
                Err(Some(Doubt { row, why, .. })) => {
                    let cell = quoted(cells.value(*row));
                    warnings.push(column.told(*row, format_args!("is kept as text, because {cell} {why}")));
                }
                Ok(Reading::Integers | Reading::Floats { .. }) if dates::are_serials(&column.name, &cells) => {
                    let (cell, advice) = (quoted(cells.value(0)), "if so, save it with dates as in 2024-01-31");
                    let what =
                        format_args!("is kept as numbers, but {cell} may be a spreadsheet's date serial; {advice}");
                    warnings.push(column.told(0, what));
                }
                _ => {}
            }
            let reading = typed.unwrap_or(Reading::Text);
            (Field::new(column.name, reading.data_type(), true), reading)
        };
        self.columns.into_values().map(&mut finish).collect()
    }
}
