//! The `ferrosql` extension for DuckDB.
//!
//! A dataset expands to a `SELECT` over `read_parquet` of its index, so DuckDB does the pruning and the threading
//! itself. Columns that the parts store alike are read there. Every other column (blobs, layers, types that drift) is
//! a scalar function of the row's position, which `ferrosql_dataset` answers. DuckDB calls such a function only if the
//! query uses the column, and as late as its optimiser can. In a store, every column but `sample_id` is.
//!
//! `COPY` hands a query's batches to the writer of `ferrosql_dataset`, and the functions on media are those that
//! `ferrosql_media` lists.

mod copy;
mod functions;
mod host;
mod macros;
mod sandbox;
mod scan;
mod settings;
mod signals;
mod sql;
mod state;
mod stores;
mod survey;
