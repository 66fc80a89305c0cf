//! What importing and exporting ask of a place: which files are there, and to take a new one.

use std::io::{self, BufWriter, Write};

use object_store::PutMode;

use super::folder::{draft_on_disk, publish_on_disk};
use super::remote::Parts;
use super::{Listed, Location};
use crate::{Error, ErrorKind, Result};

const WRITE_BUFFER_BYTES: usize = 256 << 10;

impl Location {
    pub fn require_listable(&self) -> Result<()> {
        let why = "files on the web and at hf:// cannot be listed; name each one, in a list or with a brace range \
                   such as {000..009}";
        if self.is_on_the_web() { Err(Error::new(ErrorKind::Unsupported, why).at(self)) } else { Ok(()) }
    }

    /// Up to `most` of the files at any depth, sorted folder by folder as a walk of a disk gives them.
    pub fn files_below(&self, most: usize) -> Result<Vec<Listed>> {
        self.require_listable()?;
        let mut files = self.list(|_| true, most)?;
        files.sort_unstable_by(|a, b| a.path.split('/').cmp(b.path.split('/')));
        // An empty object that only marks a folder gives way to the first file in it.
        files.dedup_by(|next, mark| {
            let is_mark = mark.size == 0 && next.path.strip_prefix(&mark.path).is_some_and(|end| end.starts_with('/'));
            if is_mark {
                std::mem::swap(next, mark);
            }
            is_mark
        });
        Ok(files)
    }

    /// The sorted names directly in this folder, each with its size if it is a file's.
    pub fn entries(&self) -> Result<Vec<(String, Option<u64>)>> {
        self.require_listable()?;
        let key = self.key().clone();
        let found = self.ask(|store| Box::pin(async move { store.list_with_delimiter(Some(&key)).await }))?;
        let files = found.objects.iter().filter(|file| &file.location != self.key());
        let all = files.map(|file| (&file.location, Some(file.size)));
        let all = all.chain(found.common_prefixes.iter().map(|folder| (folder, None)));
        let mut entries: Vec<_> = all.filter_map(|(path, size)| Some((path.filename()?.to_owned(), size))).collect();
        entries.sort_unstable();
        Ok(entries)
    }

    /// Streams what `write` gives into this file. An older one is replaced only once the new one is whole.
    pub fn replace<T>(&self, write: impl FnOnce(&mut (dyn Write + Send)) -> Result<T>) -> Result<T> {
        self.require_writable()?;
        let fill = |draft: &mut (dyn Write + Send)| {
            let mut output = BufWriter::with_capacity(WRITE_BUFFER_BYTES, draft);
            let outcome = write(&mut output)?;
            output.flush().map(|()| outcome).map_err(|error| self.blame(error))
        };
        let Some(path) = self.local_path() else {
            let mut draft = Draft { parts: Parts::new(self), size: 0 };
            let outcome = fill(&mut draft)?;
            return draft.parts.finish(draft.size).map(|()| outcome).map_err(|error| self.blame(error));
        };
        let mut draft = draft_on_disk(&path).map_err(|error| self.blame(error))?;
        let outcome = fill(draft.as_file_mut())?;
        publish_on_disk(draft, &path, &PutMode::Overwrite).map(|()| outcome).map_err(|error| self.blame(error))
    }
}

struct Draft {
    parts: Parts,
    size: u64,
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A large write would put all its parts in flight at once.
        let bytes = &bytes[..bytes.len().min(WRITE_BUFFER_BYTES)];
        self.parts.write(bytes).map_err(io::Error::other)?;
        self.size += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
