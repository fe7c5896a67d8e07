"""Fused kernels for the MLP on NVIDIA's Hopper cards. Pallas is imported only once a kernel is traced."""

from jaxrl.nn.kernels.coverage import require_covered, require_supported, unsupported_reason
from jaxrl.nn.kernels.fused import fused_mlp
from jaxrl.nn.kernels.heads import fused_heads

__all__ = ["fused_heads", "fused_mlp", "require_covered", "require_supported", "unsupported_reason"]
