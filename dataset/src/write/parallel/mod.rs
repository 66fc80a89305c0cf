//! One write by many processes, in two rounds and one commit.
//!
//! 1. Each worker copies its blobs into shards, and stages the rest of its rows in a file ([`Stager`]).
//! 2. Only now are the ids, the types and the numbers of new classes known. Workers turn runs of staged files into
//!    index files ([`write_index`]), with the writer that a single process uses.
//!
//! Every attempt at a task writes under names of its own, and counts only if its receipt is handed in. So a retry adds
//! no row twice, and what the failed attempt left is for a vacuum.

mod columns;
mod groups;
mod index;
mod stage;
mod staged_file;

use std::collections::BTreeSet;

use self::columns::Columns;
pub use self::index::write_index;
use self::index::{IndexReceipt, IndexTask, Indexed};
pub use self::stage::Stager;
use self::stage::{Orders, Stage, StageReceipt};
use self::staged_file::StagedRows;
use super::classes::Numbering;
use super::rows::Before;
use super::{Mode, WriteOptions, begin, updater};
use crate::commit::{Pins, Transaction};
use crate::manifest::SHARDS_DIR;
use crate::{Error, Location, Result, Table, wire};

/// The driver's side. It holds no rows. Dropped before its commit, it removes the files of the receipts that it has.
pub struct ParallelWrite {
    transaction: Transaction,
    options: WriteOptions,
    numbering: Numbering,
    columns: Columns,
    stages: Vec<Stage>,
    indexed: Option<Indexed>,
}

impl ParallelWrite {
    pub fn start(root: &Location, options: WriteOptions) -> Result<Self> {
        options.check()?;
        let transaction = begin(root, &options)?;
        let appended_to = (options.mode == Mode::Append && options.layer.is_none()).then(|| transaction.start.clone());
        let numbering = Numbering::new(appended_to.map(|start| Table::new(start, None)).transpose()?)?;
        Ok(Self { transaction, options, numbering, columns: Columns::default(), stages: Vec::new(), indexed: None })
    }

    pub fn root(&self) -> &Location {
        self.transaction.start.root()
    }

    /// What each [`Stager`] is made from.
    pub fn orders(&self) -> Result<Vec<u8>> {
        let (links, is_by_id) = (self.options.link, self.options.is_by_id());
        wire::pack(&Orders { root: self.root().to_string(), links, is_by_id, classes: self.numbering.known_names() })
    }

    /// Takes what a [`Stager`] has finished with. The rows get their ids in the order of these calls.
    pub fn add_stage(&mut self, receipt: &[u8]) -> Result<()> {
        let StageReceipt { stage, columns, new_classes, digests } = wire::unpack(receipt)?;
        let first_file = digests.keys().next().filter(|_| !self.root().is_remote()).cloned();
        self.transaction.files.take_over(digests);
        if first_file.map(|path| self.root().resolve(&path)?.exists()).transpose()? == Some(false) {
            let why =
                "a worker has written to a disk of its own; use an object store, or a folder that all nodes mount";
            return Err(Error::argument(why).at(format_args!("dataset {}", self.root())));
        }
        self.columns.merge(columns)?;
        self.numbering.number_new(&new_classes)?;
        self.stages.extend((stage.rows > 0).then_some(stage));
        Ok(())
    }

    /// Ends the first round. Each of these is for [`write_index`]. An update has none.
    pub fn index_tasks(&mut self) -> Result<Vec<Vec<u8>>> {
        let has_name_hashes = self.options.link || self.stages.iter().any(|stage| stage.has_made_names);
        let root = self.root().to_string();
        let groups = match (&self.options.layer, self.options.mode) {
            (_, Mode::Update) => return Ok(Vec::new()),
            (Some(_), _) => groups::by_id(&mut self.stages),
            (None, _) => groups::in_order(&self.stages),
        };
        let (mut tasks, mut rows, mut shards) = (Vec::new(), 0, 0);
        for stages in groups {
            tasks.push(wire::pack(&IndexTask {
                root: root.clone(),
                version: self.transaction.start.version(),
                mode: self.options.mode,
                layer: self.options.layer.clone(),
                columns: self.columns.clone(),
                has_name_hashes,
                before: Before { rows, shards, classes: self.numbering.new_classes() },
                stages: stages.to_vec(),
            })?);
            rows += stages.iter().map(|stage| stage.rows).sum::<u64>();
            shards += stages.iter().map(|stage| stage.shards.len() as u32).sum::<u32>();
        }
        Ok(tasks)
    }

    /// Takes what [`write_index`] has given, in the order of the tasks.
    pub fn add_index(&mut self, receipt: &[u8]) -> Result<()> {
        let IndexReceipt { indexed, digests } = wire::unpack(receipt)?;
        self.transaction.files.take_over(digests);
        match (&mut self.indexed, indexed) {
            (Some(Indexed::Rows(rows)), Indexed::Rows(next)) => rows.extend(next),
            (Some(Indexed::Layer(entries)), Indexed::Layer(next)) => entries.extend(next),
            (none, first) => *none = Some(first),
        }
        Ok(())
    }

    /// Makes the rows visible, and returns the version's number.
    pub fn commit(self) -> Result<u64> {
        let (transaction, options) = (&self.transaction, &self.options);
        let linked: BTreeSet<&String> =
            self.stages.iter().flat_map(|stage| &stage.shards).filter(|_| options.link).collect();
        let folder = self.root().resolve(SHARDS_DIR)?;
        let linked = linked.into_iter().map(|name| folder.resolve(name)).collect::<Result<Vec<_>>>()?;
        let pins = Pins::new(transaction, linked.iter(), options.pin)?;
        match (&self.indexed, &options.layer) {
            (Some(Indexed::Rows(rows)), _) => rows.commit(transaction, options, &pins),
            (Some(Indexed::Layer(entries)), Some(name)) => entries.commit(transaction, name, options, &pins),
            _ if options.mode == Mode::Update => self.update(),
            _ => Err(Error::argument("the write's index has not been written")),
        }
    }

    /// It changes only small columns, in files that others' rows share, so the driver does it.
    fn update(&self) -> Result<u64> {
        let mut job = updater(&self.transaction.start, &self.columns.schema(), &self.options)?;
        StagedRows { root: self.root(), stages: &self.stages, columns: &self.columns }
            .read(0, |rows| job.write(&self.transaction, rows))?;
        job.commit(&self.transaction)
    }
}
