"""Tiny classifiers, saved as users of transformers, timm and ONNX save theirs."""

import warnings

import timm
import torch
import transformers

from support.models import SMALL_VIT, shake

NAMES = ["ox", "cat", "dog"]
TIMM_INPUT = {
    "input_size": (3, 32, 32),
    "mean": (0.2, 0.4, 0.6),
    "std": (0.3, 0.2, 0.1),
    "interpolation": "bilinear",
    "crop_pct": 0.8,
}


def save_vit_classifier(folder, names=NAMES):
    """Return the model and its image processor."""
    torch.manual_seed(0)
    config = transformers.ViTConfig(**SMALL_VIT, id2label=dict(enumerate(names)))
    model = shake(transformers.ViTForImageClassification(config))
    processor = transformers.ViTImageProcessor(size=32, image_mean=[0.2, 0.4, 0.6])
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


def timm_classifier(n_classes=3):
    """Return the model and its transform."""
    torch.manual_seed(0)
    model = shake(timm.create_model("test_convnext", num_classes=n_classes))
    model.pretrained_cfg |= TIMM_INPUT
    return model, timm.data.create_transform(**TIMM_INPUT)


def save_plain_onnx(module, path, shape, is_dynamic=False):
    """Export as most files in use were, by tracing. That is also ten times as quick."""
    with warnings.catch_warnings(action="ignore"):
        axes = {"x": {0: "n"}} if is_dynamic else None
        torch.onnx.export(
            module, torch.zeros(shape), path, input_names=["x"], dynamic_axes=axes, dynamo=False
        )
    return path
