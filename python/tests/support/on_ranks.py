"""What each rank of a torchrun launch does. Importing torch takes seconds, so one launch serves many tests.

It runs the named checks in order, and writes their results, or their errors, to `<world size>-<rank>.json`.
"""

import json
import os
import sys
from pathlib import Path

import torch
from torch import distributed
from torch.utils.data import DataLoader

import ferrosql as fs
from support.loading import first, ids, ids_by_batch

RANK, WORLD_SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
FILTERED = "SELECT sample_id FROM 'data' WHERE label <> 1"


def loader(source=FILTERED, **options):
    return fs.Loader(source, **{"batch_size": 4, "shuffle": True} | options)


def in_step(batches):
    """A rank with more batches than another would hang here."""
    for batch in batches:
        distributed.all_reduce(torch.ones(1))
        yield batch


# These are older than the process group.
EARLY = {"main": loader(), "fork": loader(), "spawn": loader(), "differing": loader(f"{FILTERED} LIMIT {20 + RANK}")}
LENGTH_ALONE = len(EARLY["main"])


def epochs():
    early = EARLY["main"]
    served = [ids_by_batch(in_step(early)) for _ in range(2)]
    return {"served": served, "lengths": [LENGTH_ALONE, len(early)], "threads": early.stats().threads}


def forked_workers():
    wrapped = DataLoader(EARLY["fork"], batch_size=None, num_workers=2, multiprocessing_context="fork")
    return [ids_by_batch(in_step(wrapped)) for _ in range(2)]


def spawned_workers():
    return ids_by_batch(DataLoader(EARLY["spawn"], batch_size=None, num_workers=1, multiprocessing_context="spawn"))


def unordered_queries():
    texts = [
        "SELECT sample_id FROM 'data' ORDER BY random() LIMIT 30",
        "SELECT min(sample_id) AS sample_id, avg(sqrt(label)) AS mean FROM 'data' GROUP BY sample_id % 50 LIMIT 30",
        "SELECT sample_id FROM 'data' ORDER BY label LIMIT 30",
    ]
    return [ids(in_step(loader(fs.Session(threads=1 + RANK).sql(text)))) for text in texts]


def skipping():
    skips = loader(
        "SELECT sample_id, image FROM 'pictures'", batch_size=1, decode={"image": fs.Image(4)}, on_error="skip"
    )
    return ids(in_step(skips))


def other_rows():
    return ids(loader("SELECT sample_id FROM 'data' ORDER BY uuid() LIMIT 9"))


def other_rows_in_a_worker():
    return ids(DataLoader(EARLY["differing"], batch_size=None, num_workers=1, multiprocessing_context="fork"))


def other_seeds():
    return ids(loader(seed=RANK))


def alone():
    return ids(loader(rank=0, world_size=1)) if RANK == 0 else None


def stop():
    stopped = loader()
    stopped.set_epoch(1)
    return {"served": ids(first(stopped, 3)), "state": stopped.state_dict()}


def resume():
    again = loader(batch_size=3)
    again.load_state_dict(json.loads(Path("2-0.json").read_text())["stop"]["state"])
    return [ids(in_step(again)), ids(in_step(again))]


def accelerate(wrap=lambda inner: inner, **options):
    from accelerate import Accelerator, DataLoaderConfiguration

    accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**options))
    return ids(accelerator.prepare(wrap(loader())))


def accelerate_dispatching():
    return accelerate(lambda inner: DataLoader(inner, batch_size=None))


def accelerate_sharding():
    return accelerate(lambda inner: DataLoader(inner, batch_size=1), dispatch_batches=False)


class Recorder(torch.nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.seen = []

    def forward(self, sample_id):
        self.seen += sample_id.flatten().tolist()
        return {"loss": self.weight.sum() + self.bias.sum()}


def trainer(make=lambda: fs.Dataset(FILTERED)):
    from transformers import Trainer, TrainingArguments

    quiet = {"report_to": [], "save_strategy": "no", "disable_tqdm": True, "use_cpu": True, "ddp_backend": "gloo"}
    model, arguments = (
        Recorder(),
        TrainingArguments("trainer", num_train_epochs=1, per_device_train_batch_size=3, **quiet),
    )
    Trainer(model, arguments, train_dataset=make()).train()
    return model.seen


def trainer_with_a_loader():
    return trainer(loader)


def lightning():
    from support.fitting import fit

    options = {"devices": WORLD_SIZE, "strategy": "ddp", "max_epochs": 2}
    whole = fit(loader(), "lightning", **options)
    return [whole, fit(loader(), "lightning", checkpoint="step=3", **options)]


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    results = {}
    for name in sys.argv[1:]:
        try:
            results[name] = globals()[name]()
        except fs.Error as error:
            results[name] = f"{type(error).__name__}: {error}"
        distributed.barrier()
    Path(f"{WORLD_SIZE}-{RANK}.json").write_text(json.dumps(results))
    distributed.destroy_process_group()
