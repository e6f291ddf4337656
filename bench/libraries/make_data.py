"""Writes the synthetic files that the scripts read, under /data."""

import io
import json
import pathlib
import random
import tarfile

import numpy as np
from PIL import Image

random.seed(0)
DATA = pathlib.Path("/data")


def write(path: str, content: bytes) -> None:
    (DATA / path).parent.mkdir(parents=True, exist_ok=True)
    (DATA / path).write_bytes(content)


def jpeg(width: int, height: int) -> bytes:
    file = io.BytesIO()
    Image.new("RGB", (width, height), (width % 256, height % 256, 90)).save(file, "JPEG")
    return file.getvalue()


PICTURES = [jpeg(random.randint(120, 240), random.randint(120, 200)) for _ in range(50)]
for split, count in (("train", 2400), ("val", 600)):
    for index in range(count):
        write(f"images/{split}/class{index % 4}/{index}.jpg", PICTURES[index % 50])
    for index in range(count // 6):
        write(f"yolo/images/{split}/{index}.jpg", PICTURES[index % 50])
        write(f"yolo/labels/{split}/{index}.txt", b"0 0.5 0.5 0.3 0.3\n" * random.randint(1, 5))
write("yolo/data.yaml", b"path: /data/yolo\ntrain: images/train\nval: images/val\nnames: {0: thing}\n")

for shard in range(4):
    with tarfile.open(DATA / f"shard-{shard}.tar", "w") as archive:
        for index in range(800):
            for suffix, content in (("jpg", PICTURES[index % 50]), ("cls", b"%d" % (index % 4))):
                member = tarfile.TarInfo(f"{shard}_{index}.{suffix}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))

lengths = [min(500, int(random.lognormvariate(4, 0.7)) + 1) for _ in range(6000)]
lines = [json.dumps({"text": "word " * length, "label": length % 2}) for length in lengths]
write("text.jsonl", "\n".join(lines).encode())
write("tokens.bin", np.zeros(20_000_000, np.uint16).tobytes())
vocabulary = {"type": "WordLevel", "vocab": {"[PAD]": 0, "[UNK]": 1, "word": 2}, "unk_token": "[UNK]"}
write(
    "tokenizer.json",
    json.dumps({"model": vocabulary, "pre_tokenizer": {"type": "Whitespace"}, "added_tokens": []}).encode(),
)
