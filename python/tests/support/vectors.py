"""Datasets with embeddings, and their distances by NumPy."""

import numpy as np
import pyarrow as pa

import ferrosql as fs
from support.datasets import blob


def lists(vectors, missing=None):
    numbers, mask = pa.array(vectors.ravel()), None if missing is None else pa.array(missing)
    return pa.FixedSizeListArray.from_arrays(numbers, vectors.shape[1], mask=mask)


def write_base(path, count, **columns):
    fs.write(pa.table({"image": list(map(blob, range(count))), "label": np.arange(count) % 10, **columns}), path)


def write_layer(path, values, ids=None, mode="create"):
    """Gives the samples `ids`, or all, their rows of `values` as the column `e`."""
    rows = fs.sql("SELECT sample_id, basename FROM read_ferroload(?)", [path]).to_arrow().append_column("e", values)
    fs.write(rows if ids is None else rows.take(ids), path, layer="model", mode=mode)


def distances(vectors, query):
    vectors, query = np.asarray(vectors, np.float64), np.asarray(query, np.float64)
    return 1 - vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query)


def nearest(vectors, query, count, among=True):
    return np.argsort(np.where(among, distances(vectors, query), np.inf), kind="stable")[:count].tolist()
