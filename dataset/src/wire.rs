//! What the processes of one job tell each other. They run the same release and trust each other, so none of it is
//! stored or checked. A message with a [`location`] holds the credentials for it.

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, ErrorKind, Result};

pub fn pack(message: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(message).map_err(|error| Error::new(ErrorKind::Internal, error))
}

pub fn unpack<T: DeserializeOwned>(message: &[u8]) -> Result<T> {
    // The parser's own error would quote the message.
    serde_json::from_slice(message).map_err(|_| {
        let why = "it may run another release of ferrosql, or lack the settings for a store";
        Error::new(ErrorKind::Unsupported, format_args!("a process of the job cannot read another's message: {why}"))
    })
}

/// For `#[serde(with)]`.
pub mod location {
    use super::*;
    use crate::Location;

    pub fn serialize<S: Serializer>(location: &Location, to: S) -> Result<S::Ok, S::Error> {
        (location.store_recipe(), location.path_in_store()).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Location, D::Error> {
        let (recipe, path) = <(String, String)>::deserialize(from)?;
        Location::of_recipe(&recipe).and_then(|store| store.resolve(&path)).map_err(D::Error::custom)
    }
}

/// For `#[serde(with)]`: a map that keeps its order.
pub mod pairs {
    use super::*;

    pub fn serialize<S: Serializer>(map: impl IntoIterator<Item: Serialize>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(map)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, V: Deserialize<'de>, M: FromIterator<(String, V)>>(
        from: D,
    ) -> Result<M, D::Error> {
        Vec::<(String, V)>::deserialize(from).map(M::from_iter)
    }
}

pub(crate) mod field {
    use arrow::datatypes::{Field, Schema};

    use super::*;
    use crate::manifest::DeclaredColumns;

    pub fn serialize<S: Serializer>(field: &Field, to: S) -> Result<S::Ok, S::Error> {
        DeclaredColumns::new(&Schema::new(vec![field.clone()]), Default::default()).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Field, D::Error> {
        Ok(DeclaredColumns::deserialize(from)?.schema().map_err(D::Error::custom)?.field(0).clone())
    }
}
