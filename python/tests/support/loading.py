"""Short ways to read what a loader serves."""

import itertools
import json


def ids(batches, name="sample_id"):
    return [value for batch in batches for value in batch[name].tolist()]


def ids_by_batch(batches):
    return [batch["sample_id"].tolist() for batch in batches]


def first(batches, count):
    return list(itertools.islice(batches, count))


def saved(loader):
    """The loader's state, as it comes back from a JSON file."""
    return json.loads(json.dumps(loader.state_dict()))


def resumed(loader, state):
    loader.load_state_dict(state)
    return loader
