"""Products in bfloat16. Weights, their gradients and every network's last layer stay in float32."""

import torch
from torch import Tensor, nn


def in_bfloat16(inputs: Tensor) -> torch.autocast:
    """It keeps no copies of the weights, which a captured step would not see change."""
    return torch.autocast(inputs.device.type, torch.bfloat16, cache_enabled=False)


class HalfLinear(nn.Linear):
    def forward(self, rows: Tensor) -> Tensor:
        with in_bfloat16(rows):
            return super().forward(rows).float()


def has_bfloat16(device: torch.device) -> bool:
    """Whether it has instructions for it. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
