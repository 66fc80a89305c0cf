use std::collections::BTreeSet;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, UInt32Type};

use super::IndexFile;
use crate::blob::shard_name;
use crate::{Error, Result};

impl IndexFile {
    /// Every shard that a row with a blob names.
    pub fn shard_names(&self) -> Result<BTreeSet<String>> {
        let column = |name, data_type: DataType| {
            self.fields().find(name).filter(|(_, field)| field.data_type() == &data_type).map(|(position, _)| position)
        };
        let Some(numbers) = column("shard_id", DataType::UInt32) else {
            return Err(Error::corrupt("it lacks the UInt32 column 'shard_id'").at(self.location()));
        };
        let (names, mut found) = (column("shard", DataType::Utf8), BTreeSet::new());
        let is_offset = |at: &usize| {
            self.fields()[*at].name().ends_with("_off") && self.fields()[*at].data_type() == &DataType::Int64
        };
        let offsets: Vec<usize> = (0..self.fields().len()).filter(is_offset).collect();
        if offsets.is_empty() {
            return Ok(found);
        }
        let zones = self.zones(names.unwrap_or(numbers))?;
        let bounds = zones.min.as_string_opt::<i32>().zip(zones.max.as_string_opt::<i32>());
        for (zone, rows) in zones.rows.iter().enumerate() {
            // Most pages lie in one shard, which their statistics tell.
            if let Some((min, max)) = bounds
                && zones.null_count(zone) == Some(0)
                && min.is_valid(zone)
                && min.value(zone) == max.value(zone)
            {
                found.insert(min.value(zone).to_owned());
                continue;
            }
            let arrays = self.read(&[numbers].into_iter().chain(names).collect::<Vec<_>>(), rows.clone())?;
            let (offsets, mut last) = (self.read(&offsets, rows.clone())?, None);
            for (row, &number) in arrays[0].as_primitive::<UInt32Type>().values().iter().enumerate() {
                let name = arrays.get(1).filter(|names| names.is_valid(row)).map(|n| n.as_string::<i32>().value(row));
                if offsets.iter().any(|offsets| offsets.is_valid(row))
                    && last.replace((name, number)) != Some((name, number))
                {
                    found.insert(shard_name(name, number).into_owned());
                }
            }
        }
        Ok(found)
    }
}
