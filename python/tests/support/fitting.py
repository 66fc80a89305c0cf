"""A Lightning run that records its rows, and saves a checkpoint after each step and each epoch."""

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.seen = []

    def training_step(self, batch):
        self.seen.append([self.current_epoch, batch["sample_id"].tolist()])
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def fit(loader, folder, checkpoint=None, **options):
    """Returns the epoch and the ids of each step."""
    savers = [
        ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=1),
        ModelCheckpoint(folder, "{epoch}", save_top_k=-1, save_on_train_epoch_end=True),
    ]
    model, quiet = Recorder(), {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    callbacks = [] if checkpoint else savers
    trainer = lightning.Trainer(
        accelerator="cpu", callbacks=callbacks, enable_checkpointing=not checkpoint, **quiet, **options
    )
    trainer.fit(model, loader, ckpt_path=checkpoint and f"{folder}/{checkpoint}.ckpt")
    return model.seen
