//! A folder of images as a table. Listing reads no image.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use ferrosql_dataset::blob::cells_of_paths;
use ferrosql_dataset::{Error, Result};
use walkdir::{DirEntry, WalkDir};

use crate::fetch::{BlobFetchExec, Fetcher};
use crate::from_engine;

/// Formats that the loader cannot decode are listed too, so that no image is left out unnoticed.
const IMAGE_EXTENSIONS: [&str; 15] =
    ["jpg", "jpeg", "jpe", "jfif", "png", "webp", "gif", "bmp", "tif", "tiff", "avif", "heic", "jxl", "ppm", "pgm"];
const SPLITS: [&str; 9] = ["train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing"];
const IMAGE_COLUMN: usize = 1;

struct File {
    path: String,
    /// The path below the folder, with forward slashes.
    relative: String,
    size: u64,
}

impl File {
    /// The name of the folder `depth` levels down on the way to the file.
    fn folder(&self, depth: usize) -> Option<&str> {
        self.relative.rsplit_once('/')?.0.split('/').nth(depth)
    }

    fn stem(&self) -> &str {
        self.relative.rsplit_once('.').map_or(&self.relative, |(stem, _)| stem)
    }
}

#[derive(Debug)]
pub(crate) struct FolderTable(MemTable);

impl FolderTable {
    pub fn list(folder: &Path) -> Result<Self> {
        let files = image_files(folder)?;
        if files.is_empty() {
            return Err(Error::not_found(format_args!("{} holds no images", folder.display())));
        }
        let batch = rows(&files).map_err(|error| error.at(folder.display()))?;
        let slices =
            (0..batch.num_rows()).step_by(8192).map(|start| batch.slice(start, (batch.num_rows() - start).min(8192)));
        Ok(Self(MemTable::try_new(batch.schema(), vec![slices.collect()]).map_err(from_engine)?))
    }
}

fn is_image(path: &Path) -> bool {
    path.extension().is_some_and(|found| IMAGE_EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX")
}

fn image_files(folder: &Path) -> Result<Vec<File>> {
    let root = folder.canonicalize().map_err(|error| Error::from(error).at(folder.display()))?;
    if !root.is_dir() {
        return Err(Error::argument(format_args!("{} is not a folder", folder.display())));
    }
    // A link to a folder that is reached anyway would list its files twice.
    let mut linked: HashSet<PathBuf> = HashSet::new();
    let mut is_new = |entry: &DirEntry| {
        let is_walked = |target: &Path| target.strip_prefix(&root).is_ok_and(|below| !below.ancestors().any(is_hidden));
        !(entry.path_is_symlink() && entry.file_type().is_dir())
            || entry
                .path()
                .canonicalize()
                .is_ok_and(|target| !is_walked(&target) && !root.starts_with(&target) && linked.insert(target))
    };
    let walk = WalkDir::new(&root).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| !is_hidden(entry.path()) && is_new(entry)) {
        let found = entry.and_then(|entry| {
            let wanted = entry.file_type().is_file() && is_image(entry.path());
            wanted.then(|| Ok((entry.metadata()?.len(), entry.into_path()))).transpose()
        });
        match found {
            Ok(Some((size, path))) => {
                let text = |part: &Path| part.to_str().map(str::to_owned);
                let Some((whole, relative)) = text(&path).zip(path.strip_prefix(&root).ok().and_then(text)) else {
                    return Err(Error::argument(format_args!("{}: its name is not UTF-8; rename it", path.display())));
                };
                files.push(File { path: whole, relative, size });
            }
            Ok(None) => {}
            Err(error) => {
                let path = error.path().unwrap_or(&root).to_owned();
                let is_harmless =
                    error.loop_ancestor().is_some() || is_hidden(&path) || !(is_image(&path) || path.is_dir());
                if let Some(cause) = error.into_io_error().filter(|_| !is_harmless) {
                    return Err(Error::from(cause).at(path.display()));
                }
            }
        }
    }
    Ok(files)
}

fn has_splits(files: &[File]) -> Result<bool> {
    let tops: BTreeSet<&str> = files.iter().filter_map(|file| file.folder(0)).collect();
    let (splits, others): (Vec<&str>, Vec<&str>) =
        tops.iter().partition(|top| SPLITS.iter().any(|split| top.eq_ignore_ascii_case(split)));
    match others.first() {
        None => Ok(!splits.is_empty()),
        // One such name may well be a class, as "train" is among vehicles.
        Some(_) if splits.len() < 2 => Ok(false),
        Some(other) => Err(Error::argument(format_args!(
            "the top folders {splits:?} look like splits, but '{other}' does not; move or rename it, or read each \
             folder by itself"
        ))),
    }
}

fn rows(files: &[File]) -> Result<RecordBatch> {
    let mut stems: HashMap<&str, usize> = HashMap::new();
    files.iter().for_each(|file| *stems.entry(file.stem()).or_default() += 1);
    let basenames = files.iter().map(|file| if stems[file.stem()] > 1 { &file.relative } else { file.stem() });
    let paths = StringArray::from_iter_values(files.iter().map(|file| &file.path));
    let sizes = Int64Array::from_iter_values(files.iter().map(|file| file.size as i64));
    let mut columns: Vec<(&str, ArrayRef)> = vec![
        ("basename", Arc::new(StringArray::from_iter_values(basenames))),
        ("image", Arc::new(cells_of_paths(&paths, &sizes))),
    ];

    let has_splits = has_splits(files)?;
    if has_splits {
        let splits: StringArray = files.iter().map(|file| file.folder(0).map(str::to_lowercase)).collect();
        columns.push(("split", Arc::new(splits)));
    }
    let class_of_each = || files.iter().map(|file| file.folder(usize::from(has_splits)));
    let classes: Vec<&str> = class_of_each().flatten().collect::<BTreeSet<_>>().into_iter().collect();
    if !classes.is_empty() {
        let labels: Int64Array =
            class_of_each().map(|class| Some(classes.binary_search(&class?).ok()? as i64)).collect();
        columns.extend([
            ("label", Arc::new(labels) as ArrayRef),
            ("label_name", Arc::new(class_of_each().collect::<StringArray>())),
        ]);
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}

#[async_trait]
impl TableProvider for FolderTable {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let cells = self.0.scan(state, projection, &[], None).await?;
        let image =
            projection.map_or(Some(IMAGE_COLUMN), |columns| columns.iter().position(|&column| column == IMAGE_COLUMN));
        Ok(match image {
            Some(column) => {
                Arc::new(BlobFetchExec::new(cells, Fetcher { columns: vec![column], blobs: Arc::default() }))
            }
            None => cells,
        })
    }
}
