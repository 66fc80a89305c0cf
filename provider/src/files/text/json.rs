use std::sync::Arc;

use encoding_rs::Encoding;
use ferrosql_dataset::{OpenFile, Result};

use super::{Layout, Sample, Surveyed};
use crate::files::pieces::{Emit, Piece, Pieces};
use crate::formats::chunks::Chunks;
use crate::formats::json::{self, Framing, Survey};
use crate::formats::text::quoted;

struct Json {
    rows: json::Layout,
    encoding: Option<&'static Encoding>,
    field: Option<String>,
}

pub(super) fn survey(sample: &Sample<'_>) -> Result<Surveyed> {
    let (options, first, mut survey) = (sample.options, &sample.files[0].location, Survey::default());
    let is_all = sample.each(|file, chunks, more| {
        let (mut framing, file) = (Framing::new(chunks, options.field.as_deref())?, format!("{file}: "));
        while let Some(objects) = framing.next()? {
            survey.add(&objects, &file)?;
            if !more(objects.chunk.bytes.len())? {
                break;
            }
        }
        Ok(())
    })?;
    let expected = sample.expected(is_all);
    let (mut rows, mut warnings) =
        survey.finish(|key| options.name_of(key), &expected).map_err(|error| error.at(first))?;
    rows.is_chosen = options.columns.is_some();
    if let Some(key) = survey.key_of_rows().filter(|_| options.field.is_none() && !rows.is_chosen).map(quoted) {
        warnings
            .push(format!("{first}: it is one object, and so one row; for the rows under {key}, give field => {key}"));
    }
    let (fields, layout) = (rows.fields(), Json { rows, encoding: options.encoding, field: options.field.clone() });
    Ok(Surveyed { fields, layout: Arc::new(layout), warnings })
}

impl Layout for Json {
    fn pieces(self: Arc<Self>, file: &OpenFile, _: &str, columns: Vec<usize>) -> Result<Pieces> {
        let mut framing = Framing::new(Chunks::open(file, self.encoding)?, self.field.as_deref())?;
        Ok(Box::new(std::iter::from_fn(move || framing.next().transpose()).map(move |objects| {
            let (objects, layout, columns) = (objects?, Arc::clone(&self), columns.clone());
            Ok(Box::new(move |emit: Emit<'_>| layout.rows.read(&objects, &columns, emit)) as Piece)
        })))
    }
}
