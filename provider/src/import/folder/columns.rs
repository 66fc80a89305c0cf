//! The folder's table: what the folders say and what the files say, side by side, with no silent clash.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, UInt64Array};
use arrow::compute::kernels::cmp::not_distinct;
use arrow::compute::{cast, concat, take};
use arrow::datatypes::{DataType, Field, Schema};
use ferrosql_dataset::Result;

use super::metadata::Columns;
use super::samples::Row;
use super::{Listing, labels};
use crate::formats::names::Names;
use crate::formats::text::quoted;
use crate::import::fields::Part;
use crate::import::layout::Layout;
use crate::import::table::BATCH_ROWS;
use crate::paths::stem_and_extension;

pub(super) fn table(
    listing: &Listing,
    layout: &Layout,
    samples: Vec<Vec<Part>>,
    warnings: &mut Vec<String>,
) -> Result<RecordBatch> {
    let (blobs, mut stated): (Columns, Columns) =
        of_fields(layout, samples)?.into_iter().partition(|(field, _)| field.data_type() == &DataType::LargeBinary);
    let entries: UInt64Array = listing.rows.iter().map(|row| Some(row.entry? as u64)).collect();
    for (field, values) in listing.metadata.iter().flat_map(|metadata| &metadata.columns) {
        // The folder takes every large binary column for cells.
        let data_type =
            if field.data_type() == &DataType::LargeBinary { &DataType::BinaryView } else { field.data_type() };
        stated
            .push((field.clone().with_data_type(data_type.clone()), cast(&take(values, &entries, None)?, data_type)?));
    }
    let mut notes = Notes { listing, warnings };
    notes.tidy_classes(&mut stated)?;
    let of_folders = notes.of_folders(&mut stated)?;

    let name = |row: &Row| {
        let path = listing.tree.files[row.file].as_str();
        if row.keeps_extension { path } else { stem_and_extension(path).0 }
    };
    let basenames = column("basename", Arc::new(StringArray::from_iter_values(listing.rows.iter().map(name))));
    let (mut names, mut fields, mut arrays) = (Names::for_import(), Vec::new(), Vec::new());
    for (field, values) in [basenames].into_iter().chain(blobs).chain(of_folders).chain(stated) {
        let wanted = field.name();
        let name = if field.data_type().is_binary() { names.take_for_blob(wanted) } else { names.take(wanted) };
        if &name != wanted {
            let (root, wanted) = (&listing.tree.location, quoted(wanted));
            notes.warnings.push(format!("{root}: the name {wanted} is taken, so that column is {}", quoted(&name)));
        }
        fields.push(field.with_name(name));
        arrays.push(values);
    }
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
}

fn column(name: &str, values: ArrayRef) -> (Field, ArrayRef) {
    (Field::new(name, values.data_type().clone(), true), values)
}

/// The blobs and the sidecars.
fn of_fields(layout: &Layout, samples: Vec<Vec<Part>>) -> Result<Columns> {
    let all = || 0..layout.columns.len();
    let chunks = samples.chunks(BATCH_ROWS).map(|chunk| layout.arrays(all(), chunk)).collect::<Result<Vec<_>>>()?;
    drop(samples);
    let whole = |position: usize| {
        let values = concat(&chunks.iter().map(|chunk| chunk[position].as_ref()).collect::<Vec<_>>())?;
        Ok((layout.columns[position].field.clone(), values))
    };
    all().map(whole).collect()
}

struct Notes<'a> {
    listing: &'a Listing,
    warnings: &'a mut Vec<String>,
}

impl Notes<'_> {
    fn warn(&mut self, row: usize, message: impl std::fmt::Display) {
        let file = self.listing.tree.path(self.listing.rows[row].file);
        self.warnings.push(format!("{}: {message}", file.display()));
    }

    fn tidy_classes(&mut self, stated: &mut Columns) -> Result<()> {
        let is_class = |field: &Field| ["label", "label_name"].contains(&field.name().as_str());
        for (field, values) in stated.iter_mut().filter(|(field, _)| is_class(field) && field.data_type().is_string()) {
            (*field, *values) = column(field.name(), labels::tidied(cast(values, &DataType::Utf8)?.as_string()));
            if let Some((row, message)) = labels::near_twin(values.as_string()) {
                self.warn(row, format_args!("in column {}, {message}", field.name()));
            }
        }
        // pandas saves the numbers of classes as floats once one is missing.
        for (field, values) in stated.iter_mut().filter(|(field, _)| is_class(field) && field.data_type().is_floating())
        {
            let whole = cast(values, &DataType::Int64)?;
            if &cast(&whole, values.data_type())? == values {
                (*field, *values) = column(field.name(), whole);
            }
        }
        Ok(())
    }

    /// `split`, `label` and `label_name`. A stated column that only repeats them is dropped. One that differs keeps its
    /// name, and the folders' columns make way.
    fn of_folders(&mut self, stated: &mut Columns) -> Result<Columns> {
        let paths: Vec<&str> = self.listing.rows.iter().map(|row| self.listing.tree.files[row.file].as_str()).collect();
        let splits = labels::splits(&paths)?;
        // Beside a metadata file, a lone folder is where the files are kept, as `images` is, and no class.
        let least = if self.listing.metadata.is_some() { 2 } else { 1 };
        let classes = labels::classes(&paths, usize::from(splits.is_some()), least);
        let groups = [
            splits.map(|splits| vec![column("split", splits)]),
            classes.map(|[numbers, names]| vec![column("label", numbers), column("label_name", names)]),
        ];
        let mut columns = Vec::new();
        for group in groups.into_iter().flatten() {
            let is_namesake =
                |field: &Field| group.iter().any(|(own, _)| own.name().eq_ignore_ascii_case(field.name()));
            let mut namesakes = stated.iter().filter(|(field, _)| is_namesake(field));
            let Some((name, row)) =
                namesakes.find_map(|(field, values)| Some((field.name(), differs(values, &group)?)))
            else {
                stated.retain(|(field, _)| !is_namesake(field));
                columns.extend(group);
                continue;
            };
            let renamed = group.into_iter().map(|(field, values)| column(&format!("folder_{}", field.name()), values));
            let first = columns.len();
            columns.extend(renamed);
            let names: Vec<&str> = columns[first..].iter().map(|(field, _)| field.name().as_str()).collect();
            let names = names.join(" and ");
            self.warn(row, format_args!("its {name} is not that of its folder, so what the folders say is in {names}"));
        }
        Ok(columns)
    }
}

/// The first row with a value that the folders do not give. Text is held against names, and integers against numbers.
fn differs(values: &ArrayRef, of_folders: &Columns) -> Option<usize> {
    let is_like = |own: &&ArrayRef| match own.data_type() {
        DataType::Int64 => values.data_type().is_integer(),
        _ => values.data_type().is_string(),
    };
    let own = of_folders.iter().map(|(_, own)| own).find(is_like);
    let same = own.and_then(|own| not_distinct(&cast(values, own.data_type()).ok()?, own).ok());
    (0..values.len()).find(|&row| values.is_valid(row) && !same.as_ref().is_some_and(|same| same.value(row)))
}
