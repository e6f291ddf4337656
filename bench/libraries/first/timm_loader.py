"""timm's own dataset and loader, with mixup, and validation at a larger size."""

import timm
import torch
from timm.data import Mixup, create_dataset, create_loader

loaders = {
    split: create_loader(
        create_dataset("", f"/data/images/{split}"),
        size,
        batch,
        is_training=split == "train",
        num_workers=2,
        use_prefetcher=False,
    )
    for split, size, batch in (("train", (3, 64, 64), 16), ("val", (3, 128, 128), 32))
}
model = timm.create_model("test_resnet", num_classes=4)
optimizer, mixup = torch.optim.AdamW(model.parameters()), Mixup(num_classes=4)
for epoch in range(2):
    for images, labels in loaders["train"]:
        images, labels = mixup(images, labels)
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    with torch.no_grad():
        correct = sum((model(images).argmax(1) == labels).sum() for images, labels in loaders["val"])
    torch.save(model.state_dict(), f"checkpoint-{epoch}.pth")
