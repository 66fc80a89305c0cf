//! ClassLabel columns: numbers whose names are in the file's metadata.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, ListArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use ferrosql_dataset::{Error, Result};
use indexmap::IndexSet;
use serde_json::Value;

/// The class names of each column that is a ClassLabel or a list of them.
pub(super) fn declared(schema: &Schema) -> Result<HashMap<String, Vec<String>>> {
    let Some(text) = schema.metadata().get("huggingface") else { return Ok(HashMap::new()) };
    let about: Value =
        serde_json::from_str(text).map_err(|error| Error::corrupt(error).at("its Hugging Face metadata"))?;
    let names = |(column, feature): (&String, &Value)| {
        let label = [&feature["feature"], &feature[0], feature].into_iter().find(|at| at["_type"] == "ClassLabel")?;
        let name = |name: &Value| name.as_str().map_or_else(|| name.to_string(), str::to_owned);
        Some((column.clone(), label["names"].as_array()?.iter().map(name).collect()))
    };
    Ok(about["info"]["features"].as_object().into_iter().flatten().filter_map(names).collect())
}

/// The classes of one column in all files. The first file's keep their numbers, and new names take new ones.
#[derive(Default)]
pub(super) struct Classes {
    /// A list may hold a name twice, as ImageNet's does "crane", so each comes with how often it came before.
    names: IndexSet<(String, usize)>,
}

impl Classes {
    /// Gives the number here of each of a file's own numbers.
    pub fn add(&mut self, names: Vec<String>) -> Vec<i64> {
        let mut seen: HashMap<String, usize> = HashMap::new();
        let number = |name: String| {
            let before = *seen.entry(name.clone()).and_modify(|count| *count += 1).or_default();
            self.names.insert_full((name, before)).0 as i64
        };
        names.into_iter().map(number).collect()
    }

    /// The type of the column of numbers or of names, if `stored` is one that holds classes.
    pub fn data_type(stored: &DataType, of_one: DataType) -> Option<DataType> {
        match stored {
            DataType::List(item) | DataType::LargeList(item) if item.data_type().is_integer() => {
                Some(DataType::new_list(of_one, true))
            }
            other => other.is_integer().then_some(of_one),
        }
    }

    /// Numbers or names. A file without a list of its own has ours, and -1 is Hugging Face's word for no class.
    pub fn column(&self, stored: &ArrayRef, own: Option<&[i64]>, as_names: bool) -> Result<ArrayRef> {
        if stored.data_type().is_nested() {
            let lists = cast(stored, &DataType::new_list(DataType::Int64, true))?;
            let (_, offsets, items, nulls) = lists.as_list::<i32>().clone().into_parts();
            let items = self.column(&items, own, as_names)?;
            let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            return Ok(Arc::new(ListArray::try_new(item, offsets, items, nulls)?));
        }
        let count = own.map_or(self.names.len(), <[_]>::len);
        let number = |stored: Option<i64>| match stored {
            None | Some(-1) => Ok(None),
            Some(class) if (0..count as i64).contains(&class) => Ok(Some(own.map_or(class, |own| own[class as usize]))),
            Some(class) => Err(Error::corrupt(format_args!("it holds the class {class}, and has {count} names"))),
        };
        let stored = cast(stored, &DataType::Int64)?;
        let numbers: Int64Array = stored.as_primitive::<Int64Type>().iter().map(number).collect::<Result<_>>()?;
        let names = || numbers.iter().map(|number| Some(&self.names[number? as usize].0)).collect::<StringArray>();
        Ok(if as_names { Arc::new(names()) } else { Arc::new(numbers.clone()) })
    }
}
