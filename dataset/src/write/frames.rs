//! From a source's rows to the rows of one home's index, with their blobs copied or linked on the way.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray, UInt32Array};
use arrow::compute::{cast, filter_record_batch, is_not_null};
use arrow::datatypes::DataType;

use super::catalog::{Column, Home};
use super::content::Content;
use super::given::Given;
use super::links::{Links, not_in_a_tar};
use super::shape::Shape;
use super::shard::Shards;
use crate::blob::Cell;
use crate::commit::Transaction;
use crate::manifest::Modality;
use crate::{BlobReader, Location, Result};

#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Among the shards of its write.
    pub shard: u32,
    pub offset: i64,
    pub length: i64,
    /// `None` where the member is named after the row's basename.
    pub name_hash: Option<u32>,
}

/// One modality's, for each row.
type Places = Vec<Option<Place>>;

pub(super) struct Placing {
    /// The reader of the cells that are to be linked, or `None` to copy.
    pub links: Option<Arc<BlobReader>>,
    /// Whether a member may be named otherwise than its row.
    pub has_name_hashes: bool,
    pub shard_bytes: u64,
}

enum Store {
    Copies(Shards),
    Links(Links),
}

pub(super) struct Frames {
    pub rows: RecordBatch,
    /// A row has one shard. These are, by modality, the rows whose linked blob lies in another.
    pub strays: Vec<(String, RecordBatch)>,
}

pub(super) struct Framer {
    pub shape: Shape,
    blobs: Vec<Given>,
    /// In the shape's order.
    values: Vec<Given>,
    /// Per modality, what its first blob with any bytes turned out to be.
    contents: Vec<Option<Content>>,
    store: Store,
    first_shard_id: u32,
}

impl Framer {
    pub fn new(givens: Vec<Given>, placing: &Placing, first_shard_id: u32) -> Result<Self> {
        let shape = Shape::of_columns(givens.iter().map(|given| &given.column), placing.has_name_hashes)?;
        let (blobs, mut values): (Vec<_>, Vec<_>) = givens.into_iter().partition(|given| given.column.is_blob());
        values.sort_by_cached_key(|given| shape.position(&given.column.stored_name));
        let store = match &placing.links {
            Some(reader) => Store::Links(Links::new(Arc::clone(reader))),
            None => Store::Copies(Shards::new(placing.shard_bytes)),
        };
        Ok(Self { shape, contents: vec![None; blobs.len()], blobs, values, store, first_shard_id })
    }

    /// In the source's order.
    pub fn columns(&self) -> Vec<&Column> {
        let mut givens: Vec<&Given> = self.blobs.iter().chain(&self.values).collect();
        givens.sort_by_key(|given| given.position);
        givens.into_iter().map(|given| &given.column).collect()
    }

    pub fn home(&self) -> Home<'_> {
        self.blobs.iter().chain(&self.values).next().and_then(|given| given.column.home())
    }

    pub fn modalities(&self) -> BTreeMap<String, Modality> {
        self.shape
            .modalities
            .iter()
            .cloned()
            .zip(self.contents.iter().map(|content| content.unwrap_or_default().into()))
            .collect()
    }

    pub fn shard_names(&self) -> &[String] {
        match &self.store {
            Store::Copies(shards) => &shards.names,
            Store::Links(links) => &links.names,
        }
    }

    pub fn linked_shards(&self) -> &[Location] {
        if let Store::Links(links) = &self.store { &links.shards } else { &[] }
    }

    pub fn frames(
        &mut self,
        transaction: &Transaction,
        ids: &ArrayRef,
        basenames: &StringArray,
        batch: &RecordBatch,
    ) -> Result<Frames> {
        let values = self.values.iter_mut().map(|given| given.take(batch)).collect::<Result<_>>()?;
        let mut places = self.place(transaction, basenames, batch)?;
        let mut strays = Vec::new();
        for modality in 1..places.len() {
            let (earlier, own) = places.split_at_mut(modality);
            let stray = |(row, place): (usize, &mut Option<Place>)| {
                place.take_if(|place| shard_of(earlier, row).is_some_and(|shard| shard != place.shard))
            };
            let elsewhere: Places = own[0].iter_mut().enumerate().map(stray).collect();
            if elsewhere.iter().any(Option::is_some) {
                let name = self.shape.modalities[modality].clone();
                let shape = Shape::new(vec![name.clone()], true, Vec::new());
                let rows = self.frame(&shape, ids, basenames, &[elsewhere], Vec::new())?;
                strays.push((name, filter_record_batch(&rows, &is_not_null(&rows["shard"])?)?));
            }
        }
        Ok(Frames { rows: self.frame(&self.shape, ids, basenames, &places, values)?, strays })
    }

    pub fn finish(&mut self, transaction: &Transaction) -> Result<()> {
        if let Store::Copies(shards) = &mut self.store { shards.finish(transaction) } else { Ok(()) }
    }

    fn place(
        &mut self,
        transaction: &Transaction,
        basenames: &StringArray,
        batch: &RecordBatch,
    ) -> Result<Vec<Places>> {
        let arrays: Vec<ArrayRef> =
            self.blobs.iter_mut().map(|given| plain(given.take(batch)?)).collect::<Result<_>>()?;
        let mut blobs: Vec<_> = arrays.iter().map(blobs_of).collect();
        let mut places: Vec<Places> = blobs.iter().map(|_| Vec::with_capacity(batch.num_rows())).collect();
        for basename in basenames.iter().flatten() {
            for (modality, name) in self.shape.modalities.iter().enumerate() {
                let known = &mut self.contents[modality];
                places[modality].push(match (blobs[modality].next().flatten(), &mut self.store) {
                    (None, _) => None,
                    (Some(blob), Store::Copies(shards)) => {
                        let (content, qualifier) = (Content::of(blob), (arrays.len() > 1).then_some(name.as_str()));
                        *known = known.or(content);
                        Some(shards.append(transaction, basename, qualifier, content, blob)?)
                    }
                    (Some(cell), Store::Links(links)) => {
                        let Cell::Member(member) = Cell::unpack(cell) else { return Err(not_in_a_tar(name)) };
                        if known.is_none() {
                            *known = links.content(&member)?;
                        }
                        Some(links.place(transaction.start.root(), basename, &member)?)
                    }
                });
            }
            if let Store::Copies(shards) = &mut self.store {
                shards.end_row(transaction)?;
            }
        }
        Ok(places)
    }

    fn frame(
        &self,
        shape: &Shape,
        ids: &ArrayRef,
        basenames: &StringArray,
        places: &[Places],
        values: Vec<ArrayRef>,
    ) -> Result<RecordBatch> {
        let (names, shards) = (self.shard_names(), (0..ids.len()).map(|row| shard_of(places, row)));
        let mut arrays: Vec<ArrayRef> = vec![
            Arc::clone(ids),
            Arc::new(UInt32Array::from_iter_values(
                shards.clone().map(|shard| self.first_shard_id + shard.unwrap_or(0)),
            )),
            Arc::new(basenames.clone()),
            Arc::new(shards.map(|shard| Some(&names[shard? as usize])).collect::<StringArray>()),
        ];
        for places in places {
            let numbers =
                |of: fn(&Place) -> i64| places.iter().map(|place| place.as_ref().map(of)).collect::<Int64Array>();
            arrays.extend(
                [numbers(|place| place.offset), numbers(|place| place.length)].map(|array| Arc::new(array) as ArrayRef),
            );
            if shape.has_name_hashes {
                arrays.push(Arc::new(places.iter().map(|place| place.as_ref()?.name_hash).collect::<UInt32Array>()));
            }
        }
        arrays.extend(values);
        Ok(RecordBatch::try_new(Arc::clone(&shape.schema), arrays)?)
    }
}

/// That of the row's first blob.
fn shard_of(places: &[Places], row: usize) -> Option<u32> {
    places.iter().find_map(|places| places[row]).map(|place| place.shard)
}

/// In a type that `blobs_of` takes, with no blob copied.
pub(super) fn plain(blobs: ArrayRef) -> Result<ArrayRef> {
    Ok(match blobs.data_type() {
        DataType::Binary | DataType::LargeBinary => blobs,
        _ => cast(&blobs, &DataType::BinaryView)?,
    })
}

pub(super) fn blobs_of(blobs: &ArrayRef) -> Box<dyn Iterator<Item = Option<&[u8]>> + '_> {
    match blobs.data_type() {
        DataType::Binary => Box::new(blobs.as_binary::<i32>().iter()),
        DataType::LargeBinary => Box::new(blobs.as_binary::<i64>().iter()),
        _ => Box::new(blobs.as_binary_view().iter()),
    }
}
