use super::Query;
use crate::files::FileTable;

pub struct FilesAbout {
    pub format: &'static str,
    pub count: usize,
    pub bytes: u64,
    /// If the files record them.
    pub rows: Option<u64>,
}

impl Query {
    /// The files under `SELECT * FROM table`, if that is a table of files.
    pub fn files(&self) -> Option<FilesAbout> {
        let table = self.table().ok()?;
        let FileTable { format, files, .. } = table.downcast_ref::<FileTable>()?;
        let (bytes, rows) = (files.iter().map(|file| file.size).sum(), files.iter().map(|file| file.rows).sum());
        Some(FilesAbout { format: format.name(), count: files.len(), bytes, rows })
    }
}
