//! Taking over ferroload's layer files, which its `map` rewrites in place.

use super::layer_entries::rewrite_entry;
use crate::commit::{NewFiles, is_ours};
use crate::manifest::{Adoption, Manifest};
use crate::table::Source;
use crate::{Dataset, Result};

/// The same version, with each of ferroload's layer files replaced by a copy under a unique name.
pub(super) fn adopt(head: Dataset, files: &NewFiles) -> Result<Dataset> {
    if head.manifest.layers.iter().all(|entry| is_ours(&entry.index)) {
        return Ok(head);
    }
    let mut manifest = Manifest::clone(&head.manifest);
    for (position, original) in head.manifest.layers.iter().enumerate().filter(|(_, entry)| !is_ours(&entry.index)) {
        // Row by row, which drops the ids beyond the end that an append would bring to life.
        let copy = rewrite_entry(&head, files, &Source::of_entry(&head, original)?, &[], |_, rows| Ok(rows))?;
        manifest.layers[position] = copy.clone();
        let ours = manifest.extension_mut();
        ours.layers.remove(&original.name);
        ours.adopted.push(Adoption { version: head.version(), original: original.clone(), copy });
    }
    files.settle()?;
    Ok(Dataset::of_manifest(head.root(), manifest, &head.access))
}
