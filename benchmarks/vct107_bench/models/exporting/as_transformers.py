"""Writing a model of `fit`, or an adapter, as a folder that transformers loads by itself."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import AutoModelForImageClassification

from vct107.encoder.backbone import load_pretrained
from vct107.utils.errors import InputError
from vct107_bench.models.classifier import EmbeddingClassifier
from vct107_bench.models.exporting.heads import linear_form
from vct107_bench.models.exporting.unit_length import add_scaling_block, can_scale
from vct107_bench.models.finetuning.adapter import AdapterClassifier
from vct107_bench.models.outside.outputs import trial_images
from vct107_peft import find_head

USE_ONNX = "Export it with --format onnx."


def write_fitted(classifier: EmbeddingClassifier, folder: Path) -> None:
    """Write the backbone with the learner as its linear head."""
    saved, spec = classifier.saved, classifier.encoder_spec
    if (form := linear_form(saved.learner)) is None:
        raise InputError(
            f"The learner {saved.metadata.learner} is not linear, as a head of transformers is. {USE_ONNX}"
        )
    head_options: Any = {"num_labels": len(classifier.labels), "ignore_mismatched_sizes": True}
    loaded = load_pretrained(
        classifier.backbone_source(), spec.revision, AutoModelForImageClassification, **head_options
    )
    model = loaded.network.eval().requires_grad_(False)
    if form.has_unit_length:
        if not can_scale(model):
            raise InputError(
                f"The learner {saved.metadata.learner} scales embeddings to unit length, which a classifier "
                f"of transformers on {spec.model} cannot. {USE_ONNX}"
            )
        form = add_scaling_block(model, form, saved.reference.embeddings)
    head = model.get_submodule(
        find_head(model, dict(loaded.processor(trial_images()[0], return_tensors="pt")))
    )
    width = form.weight.shape[1]
    if not isinstance(head, nn.Linear) or head.bias is None or head.in_features < width:
        raise InputError(f"The head that transformers gives {spec.model} cannot hold the learner. {USE_ONNX}")
    head.weight.zero_()  # DINOv2's also reads the mean of the patches, after the CLS token.
    head.weight[:, :width] = torch.from_numpy(form.weight)
    head.bias[:] = torch.from_numpy(form.bias)
    _save(model, loaded.processor, classifier.labels, folder)


def write_adapter(classifier: AdapterClassifier, folder: Path) -> None:
    """Write the backbone with the adapter merged into it."""
    model: Any = copy.deepcopy(classifier.network.model).cpu()
    side_px, processor = classifier.pretrained.side_px, classifier.pretrained.processor
    if classifier.pretrained.options:
        _resize_position_embeddings(model, side_px)
    if model.config.model_type == "timm_wrapper":  # timm reads its preprocessing from the config.
        stated = {key: value for key, value in model.config.pretrained_cfg.items() if "test_" not in key}
        squeezed = {"crop_pct": 1.0, "crop_mode": "squash", "interpolation": "bicubic"}
        model.config.pretrained_cfg = stated | squeezed | {"input_size": [3, side_px, side_px]}
    _save(model, processor, classifier.labels, folder)


@torch.no_grad()
def _resize_position_embeddings(model: Any, side_px: int) -> None:
    """Interpolate them once, so that no caller has to pass `interpolate_pos_encoding`."""
    embeddings: Any = getattr(model.base_model, "embeddings", None)
    positions = getattr(embeddings, "position_embeddings", None)
    if not isinstance(positions, nn.Parameter) or not hasattr(embeddings, "interpolate_pos_encoding"):
        return
    tokens = embeddings(torch.zeros(1, 3, side_px, side_px), interpolate_pos_encoding=True)
    positions.data = embeddings.interpolate_pos_encoding(tokens, side_px, side_px).contiguous()
    model.config.image_size = side_px


def _save(model: Any, processor: Any, labels: list[str], folder: Path) -> None:
    model.config.id2label = dict(enumerate(labels))
    model.config.label2id = {label: index for index, label in enumerate(labels)}
    model.config.problem_type = "single_label_classification"
    if model.config.model_type == "timm_wrapper":  # It would save those of the head that it was loaded with.
        model.config.label_names, model.config.label_descriptions = labels, None
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
