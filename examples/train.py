"""Imports a folder of photos, with one folder per class, queries it, and trains a small network on it."""

import argparse
import tempfile
import time
from pathlib import Path

import torch
from torch import nn

import ferrosql as fs

SIDE = 64
COLOURS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def sample_photos(folder: Path) -> Path:
    """Cuts scikit-image's sample photos into tiles. A tile's class is the photo that it came from."""
    from skimage import data, io

    for name in ("astronaut", "cat", "coffee", "rocket"):
        photo = getattr(data, name)()
        (folder / name).mkdir(parents=True)
        for top in range(0, photo.shape[0] - 160, 28):
            for left in range(0, photo.shape[1] - 160, 28):
                tile = photo[top : top + 160, left : left + 160]
                io.imsave(folder / name / f"{top}-{left}.jpg", tile, check_contrast=False)
    return folder


def network(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 64), (64, 64)):
        layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


def train(model: nn.Module, loader: fs.Loader, epochs: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=epochs * len(loader))
    for epoch in range(1, epochs + 1):
        started, images, total_loss = time.perf_counter(), 0, 0.0
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            images += len(batch["label"])
            total_loss += loss.item() * len(batch["label"])
        rate = images / (time.perf_counter() - started)
        print(f"epoch {epoch:2}  loss {total_loss / images:.3f}  {rate:,.0f} images/s")


@torch.no_grad()
def accuracy(model: nn.Module, loader: fs.Loader) -> float:
    model.eval()
    hits = [model(batch["image"]).argmax(1) == batch["label"] for batch in loader]
    return torch.cat(hits).float().mean().item()


def main(photos: Path, dataset: Path, epochs: int) -> None:
    folder = fs.read_folder(photos)
    if "label" not in folder.schema.names:
        raise SystemExit(f"{photos} needs a folder of images for each class")
    fs.write(folder, dataset)
    session = fs.Session()
    session.register("photos", dataset)

    summary = """SELECT label, label_name, count(*) AS photos, avg(image_len) / 1000 AS kb
                 FROM photos WHERE label IS NOT NULL GROUP BY label, label_name ORDER BY label"""
    classes = list(session.sql(summary).rows())
    for row in classes:
        print("class {label}  {label_name:<16} {photos:>7,} photos of {kb:.0f} KB".format(**row))

    rows = "SELECT image, label FROM photos WHERE label IS NOT NULL AND (sample_id % 5 = 0) = $held_out"
    training = fs.Loader(
        session.sql(rows, {"held_out": False}),
        batch_size=32,
        shuffle=True,
        decode={"image": fs.Image(SIDE, crop="random", flip=True, **COLOURS)},
    )
    held_out = fs.Loader(
        session.sql(rows, {"held_out": True}),
        batch_size=128,
        decode={"image": fs.Image(SIDE, crop="center", **COLOURS)},
    )

    started = time.perf_counter()
    images = sum(len(batch["label"]) for batch in training)
    print(f"the loader alone: {images / (time.perf_counter() - started):,.0f} images/s")

    torch.manual_seed(0)
    model = network(len(classes))
    train(model, training, epochs)
    print(f"accuracy on the held-out fifth: {accuracy(model, held_out):.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="?", type=Path, help="by default, tiles of scikit-image's sample photos")
    parser.add_argument("--epochs", type=int, default=12)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            photos = arguments.photos or sample_photos(Path(scratch, "photos"))
            main(photos, Path(scratch, "dataset"), arguments.epochs)
        except fs.Error as error:
            raise SystemExit(f"error: {error}") from None
