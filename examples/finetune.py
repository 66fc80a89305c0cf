"""Fine-tunes timm's ResNet-18 on a query. Kill it at any moment and run it again: it reaches the same weights."""

import argparse
from pathlib import Path

import timm
import torch
from torch import nn

import ferrosql as fs

MODEL = "resnet18.a1_in1k"
COLOURS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def save(parts: dict, path: Path) -> None:
    """A kill in the middle of this leaves the previous checkpoint."""
    unfinished = path.with_suffix(".unfinished")
    torch.save({name: part.state_dict() for name, part in parts.items()}, unfinished)
    unfinished.replace(path)


def train(model: nn.Module, loader: fs.Loader, epochs: int, checkpoint: Path, save_every: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / (epochs * len(loader)))
    parts = {"loader": loader, "model": model, "optimizer": optimizer, "schedule": schedule}
    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)
        print(f"resuming after step {schedule.last_epoch}", flush=True)

    device = next(model.parameters()).device
    for epoch in range(loader.epoch, epochs):
        for batch in loader:
            images, labels = (batch[name].to(device, non_blocking=True) for name in ("image", "label"))
            loss = nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            if schedule.last_epoch % save_every == 0:
                save(parts, checkpoint)
                print(f"epoch {epoch + 1}  step {schedule.last_epoch}  loss {loss.item():.3f}", flush=True)
    save(parts, checkpoint)


@torch.no_grad()
def accuracy(model: nn.Module, loader: fs.Loader) -> float:
    device = next(model.eval().parameters()).device
    hits = [model(batch["image"].to(device)).argmax(1).cpu() == batch["label"] for batch in loader]
    return torch.cat(hits).float().mean().item()


def main(options: argparse.Namespace) -> None:
    dataset = options.run / "dataset"
    folder = fs.read_folder(options.photos)
    if "label" not in folder.schema.names:
        raise SystemExit(f"{options.photos} needs a folder of images for each class")
    # With the same commit_id, a second run finds the dataset written.
    fs.write(folder, dataset, commit_id="import")
    (totals,) = fs.sql("SELECT max(label) + 1 AS classes FROM read_ferroload(?)", [dataset]).rows()
    photos = fs.sql("SELECT image, label FROM read_ferroload(?) WHERE label IS NOT NULL", [dataset])
    training, held_out = photos.split(0.2, stratify="label")

    augmented = fs.Image(options.size, crop="random", flip=True, scale=(0.3, 1), **COLOURS)
    centred = fs.Image(options.size, crop="center", resize=options.size * 8 // 7, **COLOURS)
    loader = fs.Loader(training, 32, decode={"image": augmented}, shuffle=True, drop_last=True, seed=options.seed)

    torch.manual_seed(options.seed)
    torch.backends.cudnn.deterministic = True
    model = timm.create_model(MODEL, pretrained=not options.untrained, num_classes=totals["classes"])
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    train(model, loader, options.epochs, options.run / "checkpoint.pt", options.save_every)
    print(f"accuracy on the held-out fifth: {accuracy(model, fs.Loader(held_out, 64, decode={'image': centred})):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with a folder of images for each class")
    parser.add_argument("run", type=Path, help="a folder for the dataset and the checkpoint")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--size", type=int, default=224, help="the side of the images")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save-every", type=int, default=10, metavar="STEPS")
    parser.add_argument("--untrained", action="store_true", help="start from random weights, with no download")
    try:
        main(parser.parse_args())
    except fs.Error as error:
        raise SystemExit(f"error: {error}") from None
