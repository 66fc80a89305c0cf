"""Random sequences of every operation, against a model in plain Python."""

import pyarrow as pa
import pytest

import ferrosql as fs
from support.random_writes import DRIFTING, Player
from support.writing import assert_holds, history, layers, read, select

# Each sequence is a shuffle of these, so the common operations meet each other more than once.
MOVES = [
    *["append", "update", "write_layer", "append_to_layer", "add_layer", "delete", "map_with_ferroload"] * 2,
    *["append_links", "overwrite", "overwrite_from_itself", "drop_layer", "restore", "restore", "tag", "vacuum"],
]


def check(player, previous):
    state = player.state
    assert_holds(state.rows, drifting=DRIFTING)
    schema = select().schema
    types = {name: pa.large_binary() if kind == pa.binary() else kind for name, kind in state.types.items()}
    made_afresh = [name for name in schema.names if name in ("sample_id", "basename") or name.endswith("_len")]
    assert {field.name: field.type for field in schema if field.name not in made_afresh} == types
    # A link may add layers of its own.
    assert layers().items() >= {name: len(layer.covered) for name, layer in state.layers.items()}.items()
    assert history() == sorted(player.versions)
    for version, earlier in player.versions.items():
        assert read(version=version) == earlier.rows, f"version {version}"
    old, new = ({row["basename"] for row in rows} for rows in (player.versions[previous].rows, state.rows))
    difference = fs.diff("data", previous)
    assert (difference.rows_added, difference.rows_removed) == (len(new - old), len(old - new))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("origin", ["ferrosql", "ferroload"])
def test_every_version_matches_the_model(origin, seed):
    player = Player(f"{origin} {seed}")
    getattr(player, f"begin_with_{origin}")()
    check(player, 1)
    for move in player.rng.sample(MOVES, len(MOVES)):
        previous = max(player.versions)
        # Shown if the test fails.
        print(move, "on version", previous)
        getattr(player, move)()
        check(player, previous)
    assert [fs.verify("data", version=version) for version in player.versions] == [[]] * len(player.versions)
