//! The table's columns, and where each file has them.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use ferrosql_dataset::{Error, Result};

use super::options::Options;
use crate::formats::names::Names;
use crate::formats::text::quoted;
use crate::formats::widen::{settled, united};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The position among the file's own columns.
    Stored(usize),
    /// The position among the table's labels.
    Label(usize),
    /// The column is NULL in this file.
    Absent,
}

/// The files' columns so far.
#[derive(Default)]
pub(super) struct Columns {
    fields: Fields,
    /// For each kind of file, the name in the table of each stored column that is read.
    kinds: Vec<Vec<Option<String>>>,
}

impl Columns {
    /// Adds a kind of file, and gives its number. Names that differ only in case are spelled as they first were.
    pub fn add(&mut self, stored: &Fields, options: &Options) -> Result<usize> {
        let (mut names, mut own, mut fields) = (Names::default(), Vec::new(), Vec::new());
        for field in stored {
            let Some(wanted) = options.name_of(field.name()) else {
                own.push(None);
                continue;
            };
            let is_rival = |other: &Arc<Field>| {
                other.name() != field.name() && options.name_of(other.name()).is_some_and(|name| name == wanted)
            };
            if wanted != field.name() && stored.iter().any(is_rival) {
                return Err(Error::argument(format_args!("rename gives two columns the name {}", quoted(wanted))));
            }
            let name = names.take(wanted);
            let name = self.find(&name).map_or(name, |known| known.name().clone());
            // Its offsets would overflow at 2 GiB.
            let is_narrow = matches!(field.data_type(), DataType::Binary | DataType::BinaryView);
            let data_type = if is_narrow { DataType::LargeBinary } else { field.data_type().clone() };
            fields.push(field.as_ref().clone().with_name(&name).with_data_type(data_type));
            own.push(Some(name));
        }
        self.fields = united(&self.fields, &fields.into())?;
        self.kinds.push(own);
        Ok(self.kinds.len() - 1)
    }

    pub fn find(&self, name: &str) -> Option<&Field> {
        let exactly = self.fields.find(name).map(|(_, field)| field);
        let lower = name.to_lowercase();
        exactly.or_else(|| self.fields.iter().find(|field| field.name().to_lowercase() == lower)).map(AsRef::as_ref)
    }

    /// The schema, and the origins of its columns in each kind of file. What a file stores goes before a label.
    pub fn finish(mut self, labels: &[(String, ArrayRef)]) -> Result<(SchemaRef, Vec<Arc<[Origin]>>)> {
        let mut label_names = Vec::new();
        for (name, values) in labels {
            let name = self.find(name).map_or(name, |known| known.name()).clone();
            if !self.kinds.iter().all(|own| own.iter().flatten().any(|own| *own == name)) {
                self.fields = united(&self.fields, &vec![Field::new(&name, values.data_type().clone(), true)].into())?;
            }
            label_names.push(name);
        }
        let origins = |own: &Vec<Option<String>>| {
            let origin = |name: &String| {
                let stored = own.iter().position(|own| own.as_ref() == Some(name)).map(Origin::Stored);
                let label = || label_names.iter().position(|label| label == name).map(Origin::Label);
                stored.or_else(label).unwrap_or(Origin::Absent)
            };
            self.fields.iter().map(|field| origin(field.name())).collect()
        };
        let fields: Vec<Field> = self.fields.iter().map(|field| settled(field)).collect();
        Ok((Arc::new(Schema::new(fields)), self.kinds.iter().map(origins).collect()))
    }
}
