"""Linear layers for PyTorch models on the CPU, for inference. It needs the extra `torch`."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from importlib import import_module
from typing import Any, NoReturn

from numpy.typing import NDArray

from ..dialects.diagnostics import Fault
from ..runtime.dtypes import public_dtype
from ..runtime.mxarray import MXArray, block_format, expect_mxarray
from .blocks import quantize
from .products import linear

# By name, so that the package type-checks where PyTorch is not installed.
torch: Any = import_module("torch")

type Tensor = Any


class MXLinear(torch.nn.Module):
    """`torch.nn.Linear` with a weight of [outputs, inputs] that is blocked along the inputs.

    Each call quantizes its input to `activations`, by default the weight's format. The product and
    the bias are added in float32, and then rounded to the input's type. A row's result depends on
    neither the other rows nor `torch.get_num_threads()`.
    """

    def __init__(
        self,
        weight: MXArray,
        bias: Tensor | None = None,
        *,
        activations: str | None = None,
        scale_rule: str = "floor",
        accumulate: str = "block",
    ) -> None:
        torch.nn.Module.__init__(self)
        expect_mxarray(weight, "weight")
        if (weight.ndim, weight.axis) != (2, 1):
            raise Fault("shape", f"expected a matrix blocked on axis 1, found {weight!r}")
        self.weight, (self.out_features, self.in_features) = weight, weight.shape
        if bias is not None and bias.shape != weight.shape[:1]:
            found = list(bias.shape)
            raise Fault("shape", f"expected a bias of shape [{self.out_features}], found {found}")
        self.bias = None if bias is None else torch.nn.Buffer(bias.detach().clone())
        self.activations = weight.format if activations is None else activations
        self.scale_rule, self.accumulate = scale_rule, accumulate
        # Wrong options fail here, and not in the middle of a model.
        self._product(torch.empty(0, self.in_features, dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            # A launch cannot be traced. As a decorator, this would slow imports and every call.
            return torch.compiler.disable(self.forward)(x)
        return _WithoutGradient.apply(x, self) if x.requires_grad else self._output(x)

    def _output(self, x: Tensor) -> Tensor:
        y = self._product(x)
        if self.bias is not None:
            y += self.bias
        return y if y.dtype is x.dtype else y.to(x.dtype)

    def _product(self, x: Tensor) -> Tensor:
        product = linear(
            _as_array(x),
            self.weight,
            self.activations,
            scale_rule=self.scale_rule,
            accumulate=self.accumulate,
            threads=torch.get_num_threads(),
        )
        return torch.from_numpy(product)

    def get_extra_state(self) -> dict[str, Any]:
        """The weight, for `state_dict()`, in types that `torch.load` accepts by default."""
        codes, scales = (torch.tensor(part) for part in self.weight.to_packed())
        scale = self.weight.tensor_scale
        return {
            "codes": codes,
            "scales": scales,
            "format": self.weight.format,
            "tensor_scale": None if scale is None else float(scale),
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.weight = MXArray.from_packed(shape=self.weight.shape, **state)

    def extra_repr(self) -> str:
        options = f"activations={self.activations}, accumulate={self.accumulate}"
        return f"{self.weight!r}, bias={self.bias is not None}, {options}"


def _as_array(x: Tensor) -> NDArray[Any]:
    """PyTorch's DLPack export is in Python, and takes as long as a small layer's arithmetic."""
    if x.dtype is torch.bfloat16:
        return x.view(torch.int16).numpy().view(public_dtype("bf16"))
    return x.numpy()


class _WithoutGradient(torch.autograd.Function):
    """A result cut off from the graph would let a model train on wrong gradients."""

    @staticmethod
    def forward(_: object, x: Tensor, layer: Any) -> Tensor:
        return layer._output(x)

    @staticmethod
    def backward(*_: object) -> NoReturn:
        raise NotImplementedError("MXLinear is for inference, and has no gradient")


def replace_linear_layers(
    model: Any,
    format: str,
    *,
    activations: str | None = None,
    scale_rule: str = "floor",
    accumulate: str = "block",
    skip: str | Iterable[str] = (),
) -> dict[str, MXLinear]:
    """Puts an `MXLinear` in place of each `torch.nn.Linear` within `model`, and gives them by name.

    `skip` has shell patterns for whole names. Subclasses are left alone, since they may compute
    something else. After an error the model is as it was.
    """
    modules = model.named_modules(remove_duplicate=False)
    chosen = {name: each for name, each in modules if name and type(each) is torch.nn.Linear}
    names = list(chosen)
    for pattern in [skip] if isinstance(skip, str) else skip:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise ValueError(f"expected a linear layer whose name matches {pattern!r}, found none")
        chosen = {name: each for name, each in chosen.items() if not fnmatchcase(name, pattern)}
    if not chosen:
        raise ValueError("expected a model with a torch.nn.Linear to replace, found none")
    tensor_scale = "amax" if block_format(format).has_tensor_scale else None
    replacements = {
        layer: MXLinear(
            quantize(layer.weight, format, scale_rule=scale_rule, tensor_scale=tensor_scale),
            layer.bias,
            activations=activations,
            scale_rule=scale_rule,
            accumulate=accumulate,
        )
        for layer in dict.fromkeys(chosen.values())
    }
    for name, layer in chosen.items():
        model.set_submodule(name, replacements[layer])
    return {name: replacements[layer] for name, layer in chosen.items()}
