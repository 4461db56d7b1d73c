"""Fine-tuning as the tutorials of PyTorch and Ray write it: timm, ImageFolder and a DataLoader."""

import os
from pathlib import Path

import pandas as pd
import timm
import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
CORES = len(os.sched_getaffinity(0))


def as_folders(table: Path, root: Path) -> Path:
    """Link a table's photos into `root/SPLIT/LABEL/`, under their row numbers."""
    for number, row in enumerate(pd.read_csv(table, dtype=str).itertuples()):
        link = root / row.split / row.label / f"{number}{Path(row.path).suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to((table.parent / row.path).absolute())
    return root


def loader(root: Path, split: str, batch_size: int = 32) -> DataLoader:
    """With no split, of all photos."""
    steps = [transforms.Resize(224), transforms.CenterCrop(224)]
    if split == "train":
        steps = [transforms.RandomResizedCrop(224, (0.5, 1)), transforms.RandomHorizontalFlip()]
    scale = transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    return DataLoader(
        ImageFolder(root / split, transforms.Compose([*steps, transforms.ToTensor(), scale])),
        batch_size,
        shuffle=split == "train",
        num_workers=min(8, CORES),
        pin_memory=DEVICE.type == "cuda",
        persistent_workers=True,
    )


def model_for(name: str, root: Path, pretrained: bool = True, trains: str = "") -> nn.Module:
    """With `trains`, only the module of that name and those after it learn."""
    model = timm.create_model(name, pretrained, num_classes=len(list(root.glob("train/*"))))
    learns = not trains
    for key, parameter in model.named_parameters():
        learns = learns or key.startswith(trains)
        parameter.requires_grad_(learns)
    return model.to(DEVICE)


def _mixed() -> torch.autocast:
    return torch.autocast("cuda", torch.bfloat16, enabled=DEVICE.type == "cuda")


def train(
    model: nn.Module, batches: DataLoader, epochs: int, lr: float, decay: float, norms: bool = True
):
    """Yields after each epoch. `norms` says whether batch norms update their statistics."""
    optimizer = torch.optim.AdamW(
        [p for p in model.parameters() if p.requires_grad], lr, weight_decay=decay
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, lr, epochs * len(batches), pct_start=0.1
    )
    for epoch in range(1, epochs + 1):
        model.train(norms)
        for images, labels in batches:
            with _mixed():
                logits = model(images.to(DEVICE, non_blocking=True))
                loss = nn.functional.cross_entropy(logits, labels.to(DEVICE, non_blocking=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        yield epoch


@torch.no_grad()
def classify(model: nn.Module, batches: DataLoader) -> torch.Tensor:
    model.eval()
    with _mixed():
        return torch.cat([model(images.to(DEVICE)).argmax(1) for images, _ in batches]).cpu()


def accuracy(model: nn.Module, batches: DataLoader) -> float:
    return float((classify(model, batches) == torch.tensor(batches.dataset.targets)).float().mean())
