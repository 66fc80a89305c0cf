"""What the tests have Ray's workers run. It imports little, because each new worker imports it."""

import os
import signal
import time
from pathlib import Path


def is_first_to(folder, event):
    """True for one caller in the whole cluster."""
    try:
        Path(folder, event).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def die_once(folder):
    if is_first_to(folder, "died"):
        os.kill(os.getpid(), signal.SIGKILL)


class Model:
    """Logs each time that it is made, and each row that it sees. Files in its folder tell it what to do at a row."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._log("made", [f"{os.getpid()}:{os.environ.get('CUDA_VISIBLE_DEVICES', '')}"])

    def _log(self, name, values):
        with (self._folder / name).open("a") as file:
            file.write("".join(f"{value}\n" for value in values))

    def __call__(self, batch):
        ids = batch["sample_id"].tolist()
        for orders in (self._folder / f"at-{i}" for i in ids):
            if order := orders.exists() and orders.read_text():
                getattr(self, order)()
        self._log("seen", ids)
        means = batch["image"].mean(axis=(2, 3), dtype="float32")
        return {"colour": means, "half": [i / 2 if i % 2 else i // 2 for i in ids]}

    def die(self):
        die_once(self._folder)

    def fail(self):
        raise LookupError("the model has failed")

    def hang(self):
        is_first_to(self._folder, "hanging")
        while not (self._folder / "go-on").exists():
            time.sleep(0.05)


def logged(folder, name):
    return Path(folder, name).read_text().split()
