//! CSV files, each with a separator and a header of its own.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::{DataType, Field, Schema};
use ferrosql_dataset::{Error, OpenFile, Result, batch_with_rows};

use super::{Layout, Sample, Surveyed};
use crate::files::format::extension;
use crate::files::options::Options;
use crate::files::pieces::{Emit, Piece, Pieces};
use crate::formats::INFER_ALL;
use crate::formats::chunks::{Chunk, Chunks};
use crate::formats::csv::{Header, Known, Reading, Survey};
use crate::formats::text::quoted;

/// Thousands of files may have the same title.
const MAX_WARNINGS: usize = 5;

struct Csv {
    columns: Vec<(Field, Reading)>,
    options: Options,
    /// Whether the user has been told that some rows lack their last cells. Else such a row is likely cut off.
    has_short_rows: bool,
}

fn header(chunks: &mut Chunks, name: &str, options: &Options) -> Result<Option<Header>> {
    let likely = match &*extension(name) {
        "tsv" | "tab" => b'\t',
        "psv" => b'|',
        _ => b',',
    };
    let Options { separator, header: has_header, skip: lines_above, all_text: keeps_spaces, .. } = *options;
    Header::read(chunks, &Known { separator, likely: Some(likely), has_header, lines_above, keeps_spaces, key: None })
}

/// The name in the table of each of the header's columns that is read.
fn names<'a>(header: &'a Header, options: &'a Options) -> Result<Vec<Option<&'a str>>> {
    let (names, mut seen): (Vec<_>, _) =
        (header.names.iter().map(|name| options.name_of(name)).collect(), HashSet::new());
    match names.iter().flatten().find(|name| !seen.insert(name.to_lowercase())) {
        Some(name) => Err(Error::argument(format_args!("rename gives two columns the name {}", quoted(name)))),
        None => Ok(names),
    }
}

pub(super) fn survey(sample: &Sample<'_>) -> Result<Surveyed> {
    let (options, mut survey, mut titled) = (sample.options, Survey::default(), HashSet::new());
    let (mut warnings, mut short_row, mut is_empty) = (Vec::new(), None, true);
    let is_all = sample.each(|file, mut chunks, more| {
        let Some(header) = header(&mut chunks, file.name(), options)? else { return Ok(()) };
        let file: Arc<str> = format!("{file}: ").into();
        let targets: Vec<_> = names(&header, options)?.into_iter().map(|name| Some(survey.column(name?))).collect();
        let is_wanted: Vec<bool> = targets.iter().map(Option::is_some).collect();
        titled.extend((0..targets.len()).filter(|&at| header.is_titled(at)).filter_map(|at| targets[at]));
        warnings.extend(header.warnings.iter().map(|warning| format!("{file}{warning}")));
        warnings.truncate(MAX_WARNINGS);
        is_empty = false;
        let mut total_row = None;
        while let Some(chunk) = header.next_chunk(&mut chunks)? {
            header.cells(&chunk, &is_wanted, |cells| {
                survey.add(&cells, &targets, header.separator, &file);
                total_row = cells.total_row();
                short_row = short_row.take().or(cells.short_row.map(|row| format!("{file}{row}; the others are NULL")));
                Ok(())
            })?;
            if !more(chunk.bytes.len())? {
                break;
            }
        }
        warnings.extend(total_row.map(|row| format!("{file}{row}")));
        Ok(())
    })?;
    if is_empty {
        return Err(Error::corrupt("it is empty").at(&sample.files[0].location));
    }
    titled.extend(sample.expected(is_all).into_iter().filter_map(|name| Some(survey.column(options.name_of(name)?))));
    let mut doubts = Vec::new();
    let columns = survey.finish(&mut doubts).into_iter().enumerate();
    // A separator at the end of each line makes no column.
    let columns = columns.filter(|(at, (_, reading))| *reading != Reading::Nothing || titled.contains(at));
    let settled = |(_, (field, reading)): (_, (Field, _))| match reading {
        _ if options.all_text || reading == Reading::Nothing => (field.with_data_type(DataType::Utf8), Reading::Text),
        _ => (field, reading),
    };
    let layout =
        Csv { columns: columns.map(settled).collect(), options: options.clone(), has_short_rows: short_row.is_some() };
    warnings.extend(short_row.into_iter().chain(doubts.into_iter().filter(|_| !options.all_text)));
    let fields = layout.columns.iter().map(|(field, _)| field.clone()).collect();
    Ok(Surveyed { fields, layout: Arc::new(layout), warnings })
}

/// One file, for one scan.
struct Opened {
    layout: Arc<Csv>,
    header: Header,
    /// Each wanted column of the table, with its position in the header if it is there.
    sources: Vec<(usize, Option<usize>)>,
    /// Columns of the header without a title, which the table lacks because they were empty so far.
    blank: Vec<usize>,
}

impl Layout for Csv {
    fn pieces(self: Arc<Self>, file: &OpenFile, name: &str, columns: Vec<usize>) -> Result<Pieces> {
        let mut chunks = Chunks::open(file, self.options.encoding)?;
        let Some(header) = header(&mut chunks, name, &self.options)? else { return Ok(Box::new(std::iter::empty())) };
        let known: Vec<String> = self.columns.iter().map(|(field, _)| field.name().to_lowercase()).collect();
        let own: Vec<_> = names(&header, &self.options)?.into_iter().map(|name| name.map(str::to_lowercase)).collect();
        let is_new = |at: &usize| !columns.is_empty() && own[*at].as_ref().is_some_and(|name| !known.contains(name));
        let blank: Vec<usize> = (0..own.len()).filter(is_new).collect();
        if let Some(&new) = blank.iter().find(|&&at| header.is_titled(at)) {
            let (line, name) = (header.line, quoted(&header.names[new]));
            return Err(Error::argument(format_args!("line {line}: the column {name} is new here; {INFER_ALL}")));
        }
        let source = |column: usize| (column, own.iter().position(|name| name.as_ref() == Some(&known[column])));
        let opened =
            Arc::new(Opened { sources: columns.iter().copied().map(source).collect(), layout: self, header, blank });
        Ok(Box::new(std::iter::from_fn(move || {
            let (chunk, opened) = (opened.header.next_chunk(&mut chunks).transpose()?, Arc::clone(&opened));
            Some(chunk.map(|chunk| Box::new(move |emit: Emit<'_>| opened.read(&chunk, emit)) as Piece))
        })))
    }
}

impl Opened {
    fn read(&self, chunk: &Chunk, emit: Emit<'_>) -> Result<()> {
        let Self { layout, header, sources, blank } = self;
        let mut is_wanted = vec![false; header.names.len()];
        sources.iter().filter_map(|(_, own)| own.as_ref()).chain(blank).for_each(|&own| is_wanted[own] = true);
        let fields: Vec<Field> = sources.iter().map(|&(column, _)| layout.columns[column].0.clone()).collect();
        let schema = Arc::new(Schema::new(fields));
        header.cells(chunk, &is_wanted, |cells| {
            if let Some(row) = cells.short_row.as_ref().filter(|_| !layout.has_short_rows) {
                let advice = "if the others are to be NULL, read it with infer_all => true";
                return Err(Error::corrupt(format_args!("{row}, as if it were cut off; {advice}")));
            }
            blank.iter().try_for_each(|&own| cells.read(own, &header.names[own], Reading::Nothing).map(drop))?;
            let column = |&(column, own): &(usize, Option<usize>)| {
                let (field, reading) = &layout.columns[column];
                let absent = || Ok(new_null_array(field.data_type(), cells.lines.len()));
                own.map_or_else(absent, |own| cells.read(own, field.name(), *reading))
            };
            let columns = sources.iter().map(column).collect::<Result<_>>()?;
            emit(batch_with_rows(Arc::clone(&schema), columns, cells.lines.len())?)
        })
    }
}
