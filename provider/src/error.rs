use datafusion::error::DataFusionError;
use ferrosql_dataset::{Error, ErrorKind};

pub(crate) fn to_engine(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Our own error, if the engine only carried it, and else the engine's with a kind.
pub fn from_engine(error: DataFusionError) -> Error {
    Error::within(&error).unwrap_or_else(|| {
        let kind = match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => ErrorKind::MemoryLimit,
            DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) => ErrorKind::Storage,
            DataFusionError::ExecutionJoin(_) => ErrorKind::Internal,
            _ => ErrorKind::Query,
        };
        match error.find_root() {
            DataFusionError::SQL(cause, _) => Error::new(kind, cause),
            DataFusionError::Plan(cause) if let Some(name) = unknown_table(cause) => Error::new(
                kind,
                format_args!("no table {name} is registered; a path goes in single quotes, as in FROM '{name}'"),
            ),
            // What stands around it names the engine's own rules.
            cause if kind == ErrorKind::Query => Error::new(kind, cause.strip_backtrace()),
            _ => Error::new(kind, error.strip_backtrace()),
        }
    })
}

fn unknown_table(message: &str) -> Option<&str> {
    message.strip_prefix("table 'datafusion.public.")?.strip_suffix("' not found")
}
