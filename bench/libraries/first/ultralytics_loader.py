"""Ultralytics' dataset and endless loader, with the workers that it uses on a GPU."""

import os

os.environ["YOLO_OFFLINE"] = "1"
from ultralytics.cfg import get_cfg
from ultralytics.data import build_dataloader, build_yolo_dataset


def loader(split, batch):
    data = {"names": {0: "thing"}, "nc": 1, "channels": 3}
    dataset = build_yolo_dataset(
        get_cfg(overrides={"imgsz": 320}), f"/data/yolo/images/{split}", batch, data, mode=split
    )
    return build_dataloader(dataset, batch, workers=2, shuffle=split == "train")


train, val = loader("train", 4), loader("val", 32)
for _ in range(2):
    for part in (train, val):
        for batch in part:
            batch["img"].float().mean()
