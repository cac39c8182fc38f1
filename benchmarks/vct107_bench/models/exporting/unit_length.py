"""Making a plain ViT of transformers scale its embedding to unit length.

A probe reads x / |x|, and no classifier of transformers divides by |x|. Leaving that out would change labels,
since the probe's bias does not scale with x. But a LayerNorm does divide by a length. So we add one block to
the ViT, whose first part does nothing, and whose MLP

1. computes x with the weights of the ViT's last LayerNorm,
2. passes it through unchanged, as act(x) - act(-x) = x for GELU, ReLU and SiLU,
3. reflects it, and writes it to the residual stream so large that all else there is negligible.

The last LayerNorm, now without weights, removes the mean and divides by the length. The reflection is such
that the mean is x's component along 1 / gamma, which is the same for every image, and small.
"""

import copy
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from vct107.maths.similarity import unit
from vct107_bench.models.exporting.heads import LinearForm

_GAIN = 1e7
_MODEL_TYPES = {"dinov2", "dinov2_with_registers", "vit"}
_ACTIVATIONS = {"gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu"}


def can_scale(model: Any) -> bool:
    """Tell whether `add_scaling_block` works on a classifier of transformers."""
    config = model.config
    if config.model_type not in _MODEL_TYPES or getattr(config, "use_swiglu_ffn", False):
        return False
    up = _layers(_blocks(model)[-1], nn.Linear)[-2]
    return config.hidden_act in _ACTIVATIONS and up.out_features >= 2 * up.in_features


@torch.no_grad()
def add_scaling_block(model: Any, form: LinearForm, embeddings: NDArray[np.float32]) -> LinearForm:
    """Add the block, and return the head that gives the scores of `form` from the model's new embedding.

    `embeddings` are typical ones, from which the constant component's part of the length is taken.
    """
    last_norm, width = model.base_model.layernorm, model.config.hidden_size
    gamma = last_norm.weight.double().numpy()
    constant = 1 / np.where(gamma == 0, 1e-30, gamma)
    constant *= (1 if constant.sum() >= 0 else -1) / np.linalg.norm(constant)
    mirror = constant + width**-0.5
    reflection = np.eye(width) - 2 * np.outer(mirror, mirror) / (mirror @ mirror)
    _blocks(model).append(_block(_blocks(model)[-1], last_norm, _GAIN * reflection))
    model.config.num_hidden_layers += 1
    last_norm.reset_parameters()
    cosine = float((unit(embeddings) @ constant).mean())
    weight = form.weight @ reflection * np.sqrt((1 - cosine**2) / width)
    return LinearForm(weight, form.bias + cosine * form.weight @ constant, has_unit_length=False)


def _block(template: nn.Module, norm: nn.LayerNorm, matrix: NDArray[np.float64]) -> nn.Module:
    """Return a block that adds `matrix @ norm(h)` to each token h."""
    block, width = copy.deepcopy(template), len(matrix)
    for name, parameter in block.named_parameters():
        parameter.fill_(1 if "layer_scale" in name else 0)
    _layers(block, nn.LayerNorm)[-1].load_state_dict(norm.state_dict())
    up, down = _layers(block, nn.Linear)[-2:]
    up.weight[: 2 * width] = torch.cat([torch.eye(width), -torch.eye(width)])
    down.weight[:, : 2 * width] = torch.from_numpy(np.hstack([matrix, -matrix]))
    return block


def _blocks(model: Any) -> Any:
    return _layers(model.base_model, nn.ModuleList)[0]


def _layers(module: nn.Module, kind: type[nn.Module]) -> list[Any]:
    return [layer for layer in module.modules() if isinstance(layer, kind)]
