"""Running a torch module as a classifier's network."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn

from vct107.encoder.devices import find_device
from vct107.encoder.numerics import strict_cuda


class Logits(nn.Module):
    """A module from pixels to one tensor, around one that may wrap its logits as transformers does."""

    def __init__(self, model: nn.Module, **options: bool) -> None:
        super().__init__()
        self.model, self._options = model, options

    def forward(self, pixels: torch.Tensor) -> Any:
        output = self.model(pixels, **self._options)
        return getattr(output, "logits", output)


class TorchNetwork:
    """Runs a module in float32 and in evaluation mode. It takes the module over, and moves it."""

    def __init__(self, model: nn.Module, device: str) -> None:
        self._device = find_device(device)
        self.module = Logits(model).float().eval().requires_grad_(False).to(self._device)

    def __call__(self, pixels: NDArray[Any]) -> Any:
        batch = torch.from_numpy(pixels).to(self._device)
        with torch.inference_mode(), strict_cuda():
            return self.module(batch.float() if batch.is_floating_point() else batch)
