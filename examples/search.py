"""Embeds a folder of photos with DINOv2, and finds those that are most like another photo.

The embeddings are a layer of the dataset, so a second run only searches, and a killed one goes on where it was.
"""

import argparse
from pathlib import Path

import pyarrow as pa
import torch
from transformers import AutoModel

import ferrosql as fs

MODEL = "facebook/dinov2-small"
# As the model's own image processor prepares a photo.
PIXELS = fs.Image(
    224, crop="center", resize=256, interpolation="bicubic", mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)
)
NEAREST = """
    SELECT basename, cosine_distance(embedding, $like) AS distance
    FROM read_ferroload($dataset)
    ORDER BY distance
    LIMIT $count
"""


def main(options: argparse.Namespace) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = AutoModel.from_pretrained(MODEL).to(device)

    @torch.inference_mode()
    def embed(batch: dict) -> dict:
        return {"embedding": model(batch["image"].to(device)).pooler_output}

    # With the same commit_id, a second run finds the dataset written.
    fs.write(fs.read_folder(options.photos), options.dataset, commit_id="import")
    readable = "image IS NOT NULL AND image_error(image) IS NULL"
    fs.add_layer(options.dataset, "dinov2", embed, columns="image", where=readable, decode={"image": PIXELS}, key=MODEL)

    (photo,) = fs.Loader(pa.table({"image": [options.like.read_bytes()]}), decode={"image": PIXELS})
    params = {"dataset": options.dataset, "like": embed(photo)["embedding"][0], "count": options.count}
    for row in fs.sql(NEAREST, params).rows():
        if row["distance"] is not None:  # A broken image has no embedding, and sorts last.
            print(f"{row['distance']:.3f}  {row['basename']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of images")
    parser.add_argument("dataset", type=Path, help="where to keep them, with their embeddings")
    parser.add_argument("like", type=Path, help="the image to look for")
    parser.add_argument("--count", type=int, default=5)
    try:
        main(parser.parse_args())
    except (fs.Error, OSError) as error:
        raise SystemExit(f"error: {error}") from None
