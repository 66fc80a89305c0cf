//! One set of columns for workers whose rows differ in theirs.

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema};
use serde::{Deserialize, Serialize};

use crate::write::fit::{common, fit};
use crate::write::intake::batch_of;
use crate::{Error, Result, is_blob};

#[derive(Clone, Serialize, Deserialize)]
struct Column(#[serde(with = "crate::wire::field")] Field);

/// All but `basename`, in the order in which they were first met.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Columns(Vec<Column>);

impl Columns {
    pub fn add(&mut self, field: &Field) -> Result<()> {
        let (name, given) = (field.name(), field.data_type());
        let field = if is_blob(given) { field.clone().with_data_type(DataType::LargeBinary) } else { field.clone() };
        match self.0.iter_mut().find(|Column(known)| known.name() == name) {
            None if name == "basename" => {}
            None => self.0.push(Column(field.with_nullable(true))),
            Some(Column(known)) if known.data_type().is_null() => *known = field.with_nullable(true),
            Some(Column(known)) if known.data_type() == field.data_type() => {}
            Some(Column(known)) => {
                let had = known.data_type();
                let wider = common(had, field.data_type()).ok_or_else(|| {
                    Error::argument(format_args!(
                        "column '{name}' is {had} in some rows and {given} in others; give it one type first"
                    ))
                })?;
                // An extension type would describe only some of the rows.
                let is_alike = given.is_null() || known.metadata() == field.metadata();
                let metadata = if is_alike { known.metadata().clone() } else { Default::default() };
                *known = Field::new(name, wider, true).with_metadata(metadata);
            }
        }
        Ok(())
    }

    pub fn merge(&mut self, other: Self) -> Result<()> {
        other.0.iter().try_for_each(|Column(field)| self.add(field))
    }

    /// Those of the rows that [`Self::conformed`] gives.
    pub fn schema(&self) -> Schema {
        let others = self.0.iter().map(|Column(field)| field.clone());
        Schema::new(std::iter::once(Field::new("basename", DataType::Utf8, true)).chain(others).collect::<Vec<_>>())
    }

    /// The same values, in these columns. Those that `rows` lack are NULL.
    pub fn conformed(&self, basenames: ArrayRef, rows: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = vec![("basename", basenames)];
        for Column(field) in &self.0 {
            let (name, wanted) = (field.name().as_str(), field.data_type());
            let values = match rows.column_by_name(name).filter(|values| !values.data_type().is_null()) {
                None => new_null_array(wanted, rows.num_rows()),
                Some(values) if values.data_type() == wanted => ArrayRef::clone(values),
                Some(values) => {
                    fit(values, &mut wanted.clone()).map_err(|error| error.at(format_args!("column '{name}'")))?
                }
            };
            columns.push((name, values));
        }
        batch_of(columns.into_iter(), rows.num_rows())
    }
}
