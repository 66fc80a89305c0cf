//! From a name in a metadata file to a file of the listing. No other file can be named, and so none can be read.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::Path;

use icu_normalizer::ComposingNormalizerBorrowed;

/// One spelling of an accented letter. macOS stores the letter and the accent apart.
pub(super) fn composed(text: &str) -> Cow<'_, str> {
    ComposingNormalizerBorrowed::new_nfc().normalize(text)
}

pub(super) struct Lookup<'a> {
    root: &'a Path,
    files: &'a [String],
    exact: HashMap<&'a str, usize>,
    /// By names as Windows and macOS compare them. `None` where two files have one such name.
    folded: OnceCell<HashMap<String, Option<usize>>>,
}

impl<'a> Lookup<'a> {
    pub fn new(root: &'a Path, files: &'a [String]) -> Self {
        Self { root, files, exact: files.iter().map(String::as_str).zip(0..).collect(), folded: OnceCell::new() }
    }

    /// `name` counts from `folder`, or else from the root.
    pub fn find(&self, folder: &str, name: &str) -> Option<usize> {
        let exactly = |path: &String| self.exact.get(path.as_str()).copied();
        self.below_root(folder, name).as_ref().and_then(exactly).or_else(|| {
            let name = name.trim().replace('\\', "/");
            let paths = [folder, ""].map(|folder| self.below_root(folder, &name));
            paths.iter().flatten().find_map(|path| exactly(path).or_else(|| self.loosely(path)))
        })
    }

    fn below_root(&self, folder: &str, name: &str) -> Option<String> {
        if name.starts_with('/') {
            let (folder, name) = (Path::new(name).parent()?.canonicalize().ok()?, Path::new(name).file_name()?);
            return folder.strip_prefix(self.root).ok()?.join(name).into_os_string().into_string().ok();
        }
        // What an absolute path is on a disk, a whole URL is in a store.
        if let Ok(below) = Path::new(name).strip_prefix(self.root) {
            return below.to_str().map(str::to_owned);
        }
        let mut parts = Vec::new();
        for part in folder.split('/').chain(name.split('/')) {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()?),
                part => parts.push(part),
            }
        }
        Some(parts.join("/"))
    }

    fn loosely(&self, path: &str) -> Option<usize> {
        let fold = |path: &str| composed(path).to_lowercase();
        let folded = self.folded.get_or_init(|| {
            let mut folded = HashMap::new();
            for (position, file) in self.files.iter().enumerate() {
                folded.entry(fold(file)).and_modify(|known| *known = None).or_insert(Some(position));
            }
            folded
        });
        *folded.get(&fold(path))?
    }
}
