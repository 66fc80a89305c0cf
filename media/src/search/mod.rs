//! Which samples are alike: the distance between embeddings, and clusters of hashes.

mod buckets;
mod clustering;
mod cosine;
mod forest;
mod masks;
mod simd;
mod vectors;

pub use self::buckets::Buckets;
pub use self::clustering::{Clustering, Clusters};
pub use self::cosine::{COSINE_DISTANCE, cosine_distances};
pub use self::vectors::is_vector;
