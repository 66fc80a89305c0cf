use std::fmt;
use std::io;

use arrow::error::ArrowError;
use parquet::errors::ParquetError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in the terms that a caller acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    NotFound,
    Access,
    Exists,
    /// Another commit changed what a write had relied on.
    Conflict,
    /// An option or an input value that cannot be used.
    Argument,
    /// SQL that cannot be planned or evaluated.
    Query,
    /// Stored files that contradict the format or each other.
    Corrupt,
    /// A blob that is not the media it was asked to be.
    Decode,
    Unsupported,
    Storage,
    MemoryLimit,
    Interrupted,
    Internal,
}

/// A kind, and a message that runs from the outermost place to the cause.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn argument(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Argument, message)
    }

    pub fn corrupt(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    pub fn not_found(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn exists(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Exists, message)
    }

    /// Of a file that a query was planned on.
    pub fn changed() -> Self {
        Self::corrupt("it has changed since the query was planned; run the query again")
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Puts the place where it happened in front of the message.
    #[must_use]
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self::new(self.kind, format_args!("{place}: {}", self.message))
    }

    /// Runs `work`, and reports a panic in it as an error, so that none crosses into a host program.
    pub fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(Self::new(ErrorKind::Internal, format_args!("internal error: {}", text.unwrap_or("a panic"))))
        })
    }

    /// As [`Self::catching`], around the decoders of Parquet and Arrow, which panic on some damage.
    pub fn decoding<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        Self::catching(work).map_err(|error| match error.kind {
            ErrorKind::Internal => Self::corrupt(format_args!("it is damaged: {error}")),
            _ => error,
        })
    }

    /// The error of ours that a library wrapped on its way up, if there is one.
    pub fn within(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |error| error.source()).find_map(|error| {
            // `io::Error::source` skips the error that it wraps.
            let wrapped = error.downcast_ref::<io::Error>().and_then(|error| error.get_ref()?.downcast_ref());
            error.downcast_ref::<Self>().or(wrapped).cloned()
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub(crate) fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn io_kind(error: &io::Error) -> ErrorKind {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ErrorKind::NotFound,
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => ErrorKind::Access,
        io::ErrorKind::AlreadyExists => ErrorKind::Exists,
        _ => ErrorKind::Storage,
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::within(&error).unwrap_or_else(|| Self::new(io_kind(&error), error))
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        use object_store::Error as Store;
        let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        if let Some(cause) = chain.filter_map(|error| error.downcast_ref::<io::Error>()).last() {
            return Self::new(io_kind(cause), cause);
        }
        // Their own text has the request's URL and the reply, which may hold a signature or a key.
        match error {
            Store::NotFound { .. } => Self::not_found("it does not exist"),
            Store::AlreadyExists { .. } | Store::Precondition { .. } => Self::exists("it exists already"),
            Store::PermissionDenied { .. } | Store::Unauthenticated { .. } => {
                Self::new(ErrorKind::Access, "it is refused")
            }
            Store::NotSupported { .. } | Store::NotImplemented { .. } => Self::new(ErrorKind::Unsupported, error),
            _ => Self::new(ErrorKind::Storage, error),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match Self::within(&error) {
            Some(ours) => ours,
            None => match error {
                ArrowError::IoError(_, cause) => cause.into(),
                ArrowError::ParquetError(cause) => Self::corrupt(cause),
                other => Self::argument(other),
            },
        }
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::within(&error).unwrap_or_else(|| Self::corrupt(error))
    }
}
