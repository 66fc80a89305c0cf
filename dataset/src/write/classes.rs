use std::collections::BTreeMap;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, Schema};

use crate::Result;
use crate::manifest::SchemaEntry;

/// Above this, `label` is taken for an id and not for a class.
const MAX_CLASSES: usize = 100_000;

/// The name of each class, for the manifest, where the source has `label` and `label_name`.
pub(super) struct Classes {
    /// `None` if the columns are missing, or do not give each number one name.
    names: Option<BTreeMap<i64, String>>,
}

impl Classes {
    pub fn new(schema: &Schema) -> Self {
        let has =
            |name, is_right: fn(&DataType) -> bool| schema.field_with_name(name).is_ok_and(|f| is_right(f.data_type()));
        Self {
            names: (has("label", DataType::is_integer) && has("label_name", DataType::is_string)).then(BTreeMap::new),
        }
    }

    pub fn note(&mut self, batch: &RecordBatch) -> Result<()> {
        let Some(known) = &mut self.names else { return Ok(()) };
        let (labels, names) =
            (cast(&batch["label"], &DataType::Int64)?, cast(&batch["label_name"], &DataType::LargeUtf8)?);
        let pairs = labels.as_primitive::<Int64Type>().iter().zip(names.as_string::<i64>());
        let agrees = pairs.filter_map(|(label, name)| label.zip(name)).all(|(label, name)| {
            known.len() <= MAX_CLASSES && known.entry(label).or_insert_with(|| name.to_owned()) == name
        });
        self.names.take_if(|_| !agrees);
        Ok(())
    }

    pub fn annotate(&self, mut entries: Vec<SchemaEntry>) -> Vec<SchemaEntry> {
        if let Some((names, label)) = self.names.as_ref().zip(entries.iter_mut().find(|entry| entry.name == "label")) {
            let classes = names.iter().map(|(label, name)| (label.to_string(), name.as_str()));
            label.attrs.insert("classes".to_owned(), classes.collect());
        }
        entries
    }
}
