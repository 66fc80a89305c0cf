//! Which column of the dataset each column of a source goes into.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type, Schema};

use super::catalog::{Catalog, Column, Home};
use super::fit::{completed, fit};
use crate::arrays::{is_blob, undictionaried};
use crate::table::{STRUCTURAL_NAMES, free_name};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Given {
    pub position: usize,
    /// Its type widens if values come that need it.
    pub column: Column,
}

impl Given {
    /// Blobs as they are, and other values as they are stored.
    pub fn take(&mut self, batch: &RecordBatch) -> Result<ArrayRef> {
        let (values, mut data_type) = (batch.column(self.position), self.column.field.data_type().clone());
        if self.column.is_blob() {
            return Ok(ArrayRef::clone(values));
        }
        let stored = self.column.stored_field()?;
        let values = fit(values, &mut data_type).and_then(|values| Ok(cast(&values, stored.data_type())?));
        if &data_type != self.column.field.data_type() && self.column.field.extension_type_name().is_some() {
            let (name, had) = (&self.column.shown_name, self.column.field.data_type());
            return Err(Error::argument(format_args!(
                "column '{name}' is an extension type on {had}, which cannot hold these values"
            )));
        }
        self.column.field.set_data_type(data_type);
        values.map_err(|error| error.at(format_args!("column '{}'", self.column.shown_name)))
    }
}

pub(super) fn check_names(schema: &Schema) -> Result<()> {
    let mut names = HashSet::new();
    if let Some(repeated) = schema.fields().iter().find(|field| !names.insert(field.name())) {
        return Err(Error::argument(format_args!("two columns are named '{}'; rename one", repeated.name())));
    }
    if schema.field_with_name("sample_id").is_ok_and(|ids| !ids.data_type().is_numeric() && !ids.data_type().is_null())
    {
        return Err(Error::argument("column 'sample_id' is for row numbers; rename it, as to basename"));
    }
    Ok(())
}

/// A blob's `_len` is made afresh, which must not cost the user a column that is something else, such as a duration.
pub(super) fn check_lengths(rows: &RecordBatch) -> Result<()> {
    let schema = rows.schema_ref();
    let is_a_blob = |name: &str| schema.field_with_name(name).is_ok_and(|field| is_blob(field.data_type()));
    for (field, values) in schema.fields().iter().zip(rows.columns()) {
        let (name, kind) = (field.name(), field.data_type());
        let Some(blob) = name.strip_suffix("_len").filter(|stem| is_a_blob(stem)) else { continue };
        if kind.is_integer() || is_blob(kind) || values.logical_null_count() == values.len() {
            continue;
        }
        // pandas turns sizes into floats where one is missing.
        let numbers = kind.is_numeric().then(|| cast(values, &DataType::Float64)).transpose()?;
        let is_size = |number: f64| number.is_nan() || number.fract() == 0.0;
        if !numbers.is_some_and(|numbers| numbers.as_primitive::<Float64Type>().iter().flatten().all(is_size)) {
            return Err(Error::argument(format_args!("column '{name}' is for the bytes of '{blob}'; rename it")));
        }
    }
    Ok(())
}

/// Matches the columns by name, and gives those that are new to `home`. `allow` may refuse either.
pub(super) fn assign(
    schema: &Schema,
    catalog: &Catalog,
    home: Home<'_>,
    allow: impl Fn(&Field, Option<&Column>) -> Result<()>,
) -> Result<Vec<Given>> {
    let own_blobs = schema.fields().iter().filter(|field| is_blob(field.data_type())).map(|field| field.name());
    let known_blobs = catalog.0.iter().filter(|column| column.is_blob());
    let blobs: HashSet<&str> =
        own_blobs.chain(known_blobs.map(|column| &column.shown_name)).map(String::as_str).collect();
    let is_made_afresh = |field: &Field| {
        let is_length = field.name().strip_suffix("_len").is_some_and(|stem| blobs.contains(stem));
        matches!(field.name().as_str(), "sample_id" | "basename") || (is_length && !is_blob(field.data_type()))
    };
    let positions: Vec<usize> = (0..schema.fields().len()).filter(|&at| !is_made_afresh(schema.field(at))).collect();

    let mut givens = Vec::new();
    for (&position, known) in positions.iter().zip(match_names(schema, &positions, catalog, home)) {
        let field = schema.field(position);
        allow(field, known)?;
        let column = match known {
            Some(known) => retyped(known, field)?,
            None => new_column(field, schema, &blobs, catalog, home)?,
        };
        if !column.is_blob() {
            column.stored_field()?;
        }
        givens.push(Given { position, column });
    }
    Ok(givens)
}

/// Exact names come first, so that columns which differ only in case each find their own.
fn match_names<'a>(
    schema: &Schema,
    positions: &[usize],
    catalog: &'a Catalog,
    home: Home<'_>,
) -> Vec<Option<&'a Column>> {
    let rules: [fn(&Column) -> String; 3] = [
        |column| column.shown_name.clone(),
        |column| column.field.name().clone(),
        |column| column.shown_name.to_lowercase(),
    ];
    let mut matches: Vec<Option<&Column>> = vec![None; positions.len()];
    let mut claimed = HashSet::new();
    for (rule, name_of) in rules.iter().enumerate() {
        let names: Vec<String> = catalog.0.iter().map(name_of).collect();
        for (slot, &position) in matches.iter_mut().zip(positions).filter(|(slot, _)| slot.is_none()) {
            let name = schema.field(position).name();
            let name = if rule == 2 { name.to_lowercase() } else { name.clone() };
            let namesakes = catalog.0.iter().zip(&names).filter(|(_, known)| **known == name).map(|(column, _)| column);
            let free = namesakes.filter(|column| !claimed.contains(&column.shown_name));
            *slot = free.min_by_key(|column| home.is_some() && column.home() != home);
            claimed.extend(slot.map(|column| &column.shown_name));
        }
    }
    matches
}

fn retyped(known: &Column, field: &Field) -> Result<Column> {
    let (had, given) = (known.field.data_type(), field.data_type());
    let stays_a_blob_or_value = had.is_null() || given.is_null() || is_blob(had) == is_blob(given);
    let Some(data_type) = completed(had, given).filter(|_| stays_a_blob_or_value) else {
        let name = &known.shown_name;
        return Err(Error::argument(format_args!(
            "column '{name}' is {had}, and the source has {given}; give it that type first"
        )));
    };
    let mut column = Column { field: known.field.clone().with_data_type(data_type), ..known.clone() };
    if column.is_blob() && !known.is_blob() {
        column.field.set_data_type(DataType::LargeBinary);
        column.stored_name.clone_from(known.field.name());
    }
    Ok(column)
}

fn new_column(
    field: &Field,
    schema: &Schema,
    blobs: &HashSet<&str>,
    catalog: &Catalog,
    home: Home<'_>,
) -> Result<Column> {
    let name = field.name();
    let is_stored = |name: &str| catalog.0.iter().any(|column| column.stored_name == name);
    let is_given = |name: &str| schema.fields().find(name).is_some();
    let (data_type, stored_name) = if is_blob(field.data_type()) {
        if let Some(taken) = ["off", "len"].map(|end| format!("{name}_{end}")).iter().find(|name| is_stored(name)) {
            return Err(Error::argument(format_args!(
                "the blob column '{name}' needs the name '{taken}', which a column has; rename it"
            )));
        }
        (&DataType::LargeBinary, name.clone())
    } else {
        // ferroload takes any `x_off` beside an `x_len` for a blob.
        let looks_structural = |name: &str| {
            let has_length = |stem: &str| {
                blobs.contains(stem) || is_given(&format!("{stem}_len")) || is_stored(&format!("{stem}_len"))
            };
            STRUCTURAL_NAMES.contains(&name)
                || name.strip_suffix("_off").is_some_and(has_length)
                || name.strip_suffix("_len").is_some_and(|stem| is_stored(&format!("{stem}_off")))
        };
        let is_free = |free: &str| !looks_structural(free) && !is_stored(free) && (free == name || !is_given(free));
        (undictionaried(field.data_type()), free_name(name, is_free))
    };
    let field = Field::new(name, data_type.clone(), true).with_metadata(field.metadata().clone());
    Ok(Column { shown_name: name.clone(), field, stored_name, layer: home.map(str::to_owned) })
}
