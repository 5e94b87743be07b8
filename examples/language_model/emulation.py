"""The same layers as torchao emulates them: it dequantizes both sides and multiplies floats."""

import torch
from torchao.prototype.mx_formats.mx_tensor import MXTensor, QuantizeTensorToMXKwargs
from torchao.quantization.quantize_.common import KernelPreference

ELEMENTS = {
    "mxfp8_e4m3": torch.float8_e4m3fn,
    "mxfp8_e5m2": torch.float8_e5m2,
    "mxfp6_e3m2": "fp6_e3m2",
    "mxfp6_e2m3": "fp6_e2m3",
    "mxfp4": torch.float4_e2m1fn_x2,
}
"""torchao has no MXINT8, and multiplies two NVFP4 tensors only on a GPU."""


def emulate_linear_layers(model: torch.nn.Module, format: str) -> None:
    """As its `MXDynamicActivationMXWeightConfig` does, less the swizzling that would slow it."""
    options = {"elem_dtype": ELEMENTS[format], "kernel_preference": KernelPreference.EMULATED}
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            activations = QuantizeTensorToMXKwargs(**options)
            weight = MXTensor.to_mx(layer.weight.detach(), **options, act_quant_kwargs=activations)
            layer.weight = torch.nn.Parameter(weight, requires_grad=False)
