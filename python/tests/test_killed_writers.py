"""A writer that is killed or interrupted loses only its own work, and running it again finishes it."""

import signal

import pytest

import ferrosql as fs
from support.pausing import LARGE_ROWS, large_writer, resume
from support.processes import expect_line, finish, run, start
from support.queries import column
from support.writing import assert_holds, begin, begin_with_notes, either_origin, history, layers, read

# Stops in the batch that starts at the id given, and prints the ids that it computed.
LAYER_JOB = """
    import time

    stop_at, seconds, computed = int(sys.argv[1]), float(sys.argv[2]), []

    def mirror(batch):
        if batch["sample_id"][0] == stop_at:
            print("paused")
            while True:
                time.sleep(0.01)
        time.sleep(0.02)
        computed.extend(batch["sample_id"].tolist())
        return {"mirror": [image[::-1] for image in batch["image"]], "twice": batch["sample_id"] * 2}

    try:
        fs.add_layer("data", "mirrors", mirror, batch_size=4, output="numpy", key="mirror", checkpoint_seconds=seconds)
    except KeyboardInterrupt:
        print("interrupted")
    else:
        print(computed)
"""


def mirrored(rows):
    return [row | {"mirror": row["image"][::-1], "twice": 2 * i} for i, row in enumerate(rows)]


@pytest.mark.parametrize(("mode", "origin", "kept"), [("append", "ours", 6), ("overwrite", "ferroload", 0)])
def test_a_killed_write(mode, origin, kept):
    old = begin_with_notes(origin)
    with large_writer(mode) as process:
        process.kill()
        process.wait()
    assert history() == [1, 2]
    assert_holds(old)
    with large_writer(mode) as process:
        resume(process)
        assert finish(process) == "3"
    assert column("SELECT count(*) FROM 'data'") == [kept + LARGE_ROWS]
    assert (read(version=2), fs.verify("data")) == (old, [])


@either_origin
def test_a_killed_layer_job_resumes_from_its_last_checkpoint(origin):
    old = begin(origin, count=40)
    with start(LAYER_JOB, 24, 0.01) as process:
        expect_line(process, "paused")
        process.kill()
        process.wait()
    done = layers()["mirrors"]
    assert done in (16, 20, 24)
    assert_holds(mirrored(old[:done]) + old[done:])
    assert run(LAYER_JOB, -1, 3600) == str(list(range(done, 40)))
    assert_holds(mirrored(old))


def test_ctrl_c_keeps_the_finished_batches_of_a_layer_job():
    old = begin(count=20)
    with start(LAYER_JOB, 8, 3600) as process:
        expect_line(process, "paused")
        assert history() == [1]
        process.send_signal(signal.SIGINT)
        assert finish(process) == "interrupted"
    assert_holds(mirrored(old[:8]) + old[8:])
