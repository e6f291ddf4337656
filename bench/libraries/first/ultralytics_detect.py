"""A YOLO detector, trained from its YAML."""

import os

os.environ["YOLO_OFFLINE"] = "1"
import ultralytics.data.utils
from ultralytics import YOLO

ultralytics.data.utils.check_font = lambda *_: None  # It would be downloaded.
YOLO("yolo11n.yaml").train(data="/data/yolo/data.yaml", epochs=1, imgsz=64, batch=4, plots=False, amp=False)
