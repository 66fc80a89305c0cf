//! A dataset's columns, and where each of them lives.

use std::collections::BTreeMap;

use arrow::datatypes::{Field, Schema};
use serde::{Deserialize, Serialize};

use super::fit::reconciled;
use super::types::stored_type;
use crate::commit::conflict;
use crate::manifest::{DeclaredColumns, LayerFacts, Manifest, SchemaEntry};
use crate::table::Content;
use crate::{Dataset, Result, Table, is_blob};

/// The layer that something is stored in, or `None` for the base.
pub(super) type Home<'a> = Option<&'a str>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Column {
    /// As queries see it. It has a suffix where the field's name clashes with another.
    pub shown_name: String,
    #[serde(with = "crate::wire::field")]
    pub field: Field,
    pub stored_name: String,
    pub layer: Option<String>,
}

impl Column {
    pub fn home(&self) -> Home<'_> {
        self.layer.as_deref()
    }

    pub fn is_blob(&self) -> bool {
        is_blob(self.field.data_type())
    }

    pub fn stored_field(&self) -> Result<Field> {
        Ok(Field::new(&self.stored_name, stored_type(&self.field)?, true))
    }

    /// Whether the two are one column of the table, wherever they live.
    pub fn is(&self, other: &Self) -> bool {
        (self.field.name(), &self.stored_name, self.is_blob())
            == (other.field.name(), &other.stored_name, other.is_blob())
    }

    /// Takes in the same column as another worker of the write has widened it.
    pub fn widen_to(&mut self, other: &Self) {
        let wider = reconciled(self.field.data_type(), other.field.data_type());
        self.field.set_data_type(wider.expect("both began with one type, which widens in one way"));
    }

    pub fn place(&self) -> String {
        self.layer.as_ref().map_or("the base".to_owned(), |layer| format!("layer '{layer}'"))
    }
}

/// A column that has several homes is listed for each, in the order of their precedence.
#[derive(Clone, Debug, Default)]
pub(super) struct Catalog(pub Vec<Column>);

impl Catalog {
    pub fn of(table: &Table) -> Self {
        let mut columns: Vec<Column> = Vec::new();
        for column in &table.columns {
            let (Content::Blob { modality: stored_name, .. } | Content::Value { stored_name }) = &column.content else {
                continue;
            };
            let first = columns.len();
            for &source in &column.sources {
                let layer = table.sources[source].entry().map(|entry| entry.name.clone());
                if columns[first..].iter().all(|listed| listed.layer != layer) {
                    let field = column.field.clone().with_name(&column.given_name);
                    columns.push(Column {
                        shown_name: column.field.name().clone(),
                        field,
                        stored_name: stored_name.clone(),
                        layer,
                    });
                }
            }
        }
        Self(columns)
    }

    pub fn at<'a>(&'a self, home: Home<'a>) -> impl Iterator<Item = &'a Column> {
        self.0.iter().filter(move |column| column.home() == home)
    }

    pub fn forget(&mut self, layer: &str) {
        self.0.retain(|column| column.home() != Some(layer));
    }

    /// Takes in the columns that a write has added or widened. `head` may be later than the version that it began on.
    pub fn absorb<'a>(&mut self, written: impl Iterator<Item = &'a Column>, head: &Dataset) -> Result<()> {
        let mut added = Vec::new();
        for column in written {
            let clash = || conflict(head, format_args!("column '{}' was added or changed", column.shown_name));
            let is_retyped =
                |known: &Column| known.field.data_type().is_null() && known.field.name() == column.field.name();
            match self.0.iter().position(|known| known.layer == column.layer && (known.is(column) || is_retyped(known)))
            {
                Some(position) => {
                    let known = &mut self.0[position];
                    let data_type = reconciled(known.field.data_type(), column.field.data_type()).ok_or_else(clash)?;
                    known.field.set_data_type(data_type);
                    known.stored_name.clone_from(&column.stored_name);
                }
                None if self
                    .0
                    .iter()
                    .any(|known| known.shown_name.to_lowercase() == column.shown_name.to_lowercase()) =>
                {
                    return Err(clash());
                }
                None => added.push(column.clone()),
            }
        }
        self.0.extend(added);
        Ok(())
    }

    /// Records the columns of one home, so that their types no longer depend on what its files happen to hold.
    pub fn declare(&self, home: Home<'_>, manifest: &mut Manifest) -> Result<()> {
        let renamed = self.at(home).filter(|column| &column.stored_name != column.field.name());
        let stored_as: BTreeMap<_, _> =
            renamed.map(|column| (column.field.name().clone(), column.stored_name.clone())).collect();
        let schema = Schema::new(self.at(home).map(|column| column.field.clone()).collect::<Vec<_>>());
        let columns = DeclaredColumns::new(&schema, stored_as);
        if let Some(layer) = home {
            let facts = &mut manifest.extension_mut().layers;
            let key = facts.remove(layer).and_then(|facts| facts.key);
            facts.insert(layer.to_owned(), LayerFacts { columns, key });
            return Ok(());
        }
        manifest.extension_mut().columns = Some(columns);
        for column in self.at(None) {
            if column.is_blob() {
                manifest.modalities.entry(column.stored_name.clone()).or_default();
                continue;
            }
            let (name, dtype) = (column.stored_name.clone(), stored_type(&column.field)?.to_string().to_lowercase());
            match manifest.schema.iter_mut().find(|entry| entry.name == name) {
                Some(entry) => entry.dtype = dtype,
                None => manifest.schema.push(SchemaEntry { name, dtype, ..SchemaEntry::default() }),
            }
        }
        Ok(())
    }
}
