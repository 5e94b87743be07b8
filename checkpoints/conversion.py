"""Quantizing a checkpoint into a new one, tensor by tensor."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..runtime.mxarray import MXArray
from . import gguf_file
from .destination import Destination
from .entries import Bytes, Entry, Metadata, Shard
from .errors import AnyPath, CheckpointError, Unfit
from .layouts import LAYOUTS, Plan, check_layout, plan
from .model_folder import CONFIG, QUANTIZATION, quantization_config, read_config
from .reading import Checkpoint
from .selection import Selection
from .shards import is_gguf
from .survey import Meter, Progress, Report, needs_tensor_scales, tensor_scales
from .weights import Loss, Recipe, Weight
from .writing import Item, array_item, choose_layout, packed_item


class Converted(NamedTuple):
    report: Report
    layout: str
    nbytes: int
    """Of all the tensors that were written."""
    notes: list[str]
    """What a user of the result should know."""


def convert(
    source: AnyPath,
    output: AnyPath,
    recipe: Recipe | None = None,
    selection: Selection | None = None,
    *,
    layout: str | None = None,
    swizzled: bool = False,
    swizzled_source: bool = False,
    progress: Progress | None = None,
) -> Converted:
    """Writes a .safetensors or .gguf file, or else a folder with the shards of the source."""
    with Checkpoint(source, swizzled=swizzled_source) as checkpoint:
        destination = Destination(Path(output), checkpoint)
        conversion = _Conversion(
            checkpoint, destination, recipe or Recipe(), selection or Selection(), layout, swizzled
        )
        return conversion.run(progress)


class _Conversion:
    def __init__(
        self,
        checkpoint: Checkpoint,
        destination: Destination,
        recipe: Recipe,
        selection: Selection,
        layout: str | None,
        swizzled: bool,
    ) -> None:
        self.checkpoint, self.destination = checkpoint, destination
        self.recipe, self.swizzled = recipe, swizzled
        self.choice = selection.choose(checkpoint)
        first = checkpoint.shards[0].path
        self.changes_container = is_gguf(first) != is_gguf(destination.file_for(first))
        self.repacks = layout is not None or swizzled or self.changes_container
        self.config = self._read_config() if destination.is_folder and not is_gguf(first) else None
        self.layout = choose_layout(destination.file_for(first), layout or self._model_layout())
        self.losses: dict[str, Loss] = {}
        self.scales: dict[str, float] = {}
        self.meter = Meter(None, 0)
        self._leave_what_does_not_fit()

    def run(self, progress: Progress | None) -> Converted:
        entries = self.checkpoint.entries
        chosen = [entries[name] for name in self.choice.axes]
        scaled = chosen if needs_tensor_scales(self.recipe) else []
        self.meter = Meter(progress, sum(each.nbytes for each in (*entries.values(), *scaled)))
        self.scales = tensor_scales(scaled, self.meter)
        files: dict[Path, list[Item]] = {}
        firsts: dict[Path, Shard] = {}
        for shard in self.checkpoint.shards:
            path = self.destination.file_for(shard.path)
            firsts.setdefault(path, shard)
            files.setdefault(path, []).extend(self._items(shard))
        slots = [slot for items in files.values() for item in items for slot in item.slots]
        metadata = {path: self._metadata(shard, len(slots)) for path, shard in firsts.items()}
        self.destination.write(files, metadata, self._new_config())
        shapes = {entry.name: entry.shape for entry in chosen}
        report = Report({self.recipe: self.losses}, shapes, self.choice.left)
        return Converted(
            report, self.layout, sum(each.nbytes for each in slots), list(self._notes())
        )

    def _read_config(self) -> dict[str, Any] | None:
        config = read_config(self.checkpoint.path)
        if config is not None and (config.get(QUANTIZATION) or self.checkpoint.packings):
            # One configuration could not describe both quantizations.
            message = "expected a model that is not yet quantized; name its weights' file instead"
            raise CheckpointError(self.checkpoint.path / CONFIG, message)
        return config

    def _model_layout(self) -> str | None:
        """The layout that transformers loads, where there is a model and it can be used."""
        entries, layout = self.checkpoint.entries, "compressed-tensors"
        matrices = [
            axis for name, axis in self.choice.axes.items() if len(entries[name].shape) == 2
        ]
        can_serve = self.recipe.format in LAYOUTS[layout].formats and set(matrices) == {1}
        return layout if self.config is not None and can_serve and not self.swizzled else None

    def _leave_what_does_not_fit(self) -> None:
        axes, left = self.choice
        try:
            if axes:
                check_layout(self.layout, self.recipe.format, swizzled=self.swizzled)
        except Unfit as need:
            found = f"{self.recipe.format} in {self.layout}"
            raise CheckpointError(
                self.destination.path, f"expected {need}, found {found}"
            ) from None
        for name in list(axes):
            try:
                self._plan(self.checkpoint.entries[name])
            except Unfit as need:
                del axes[name]
                left[name] = f"{self.layout} needs {need}"
        if not (self.repacks and self.checkpoint.packings):
            self.choice.expect_some(self.checkpoint.path)

    def _plan(self, entry: Entry) -> Plan:
        name, axis, format = entry.name, self.choice.axes[entry.name], self.recipe.format
        if self.config and self.layout == "compressed-tensors" and not name.endswith(".weight"):
            raise Unfit("a module's weight")
        scale = self.scales.get(name)
        return plan(
            name, format, entry.shape, axis, self.layout, swizzled=self.swizzled, tensor_scale=scale
        )

    def _items(self, shard: Shard) -> Iterator[Item]:
        """The parts of a tensor that was already quantized go where its codes were."""
        packings, entries = self.checkpoint.packings, self.checkpoint.entries
        owners = {part: name for name, packing in packings.items() for part in packing.names}
        for entry in shard.entries:
            name = owners.get(entry.name, entry.name)
            if entry.name in self.choice.axes:
                yield packed_item(name, self._plan(entry), partial(self._quantize, entry))
            elif entry.name not in owners:
                yield Item(name, [entry], partial(self._copy, [entry]))
            elif self.repacks:
                yield from self._repacked(name) if entry.name == packings[name].codes else ()
                self.meter.count(entry)
            elif entry.name == packings[name].codes:
                parts = [entries[part] for part in packings[name].names]
                yield Item(name, parts, partial(self._copy, parts), packings[name])

    def _repacked(self, stored_name: str) -> Iterator[Item]:
        for name, (packing, entries) in self.checkpoint.arrays_of(stored_name).items():
            load = partial(packing.unpack, entries)
            yield array_item(self.destination.path, name, load, self.layout, swizzled=self.swizzled)

    def _quantize(self, entry: Entry) -> MXArray:
        weight = Weight(entry, self.choice.axes[entry.name])
        array, self.losses[entry.name] = weight.quantize(self.recipe, self.scales.get(entry.name))
        self.meter.count(entry)
        return array

    def _copy(self, entries: Sequence[Entry]) -> list[Bytes]:
        for entry in entries:
            self.meter.count(entry)
        return [entry.read() for entry in entries]

    def _metadata(self, shard: Shard, tensor_count: int) -> Metadata:
        if self.changes_container:
            return self.checkpoint.metadata
        if self.layout != "gguf":
            return shard.metadata
        metadata = shard.metadata
        if not self.destination.is_folder:
            metadata = {key: each for key, each in metadata.items() if not key.startswith("split.")}
        if not self.choice.axes:
            return metadata
        return gguf_file.requantized(metadata, self.recipe.format, tensor_count)

    def _new_config(self) -> dict[str, Any] | None:
        if self.config is None:
            return None
        entries, format = self.checkpoint.entries, self.recipe.format
        added = quantization_config(self.layout, format, entries, self.choice.axes)
        return self.config | {QUANTIZATION: added}

    def _notes(self) -> Iterator[str]:
        if self.changes_container:
            yield "tensors keep their names, and no model description is made for the other format"
        if self.config is not None and self.layout != "compressed-tensors":
            yield f"transformers does not load a model in the layout {self.layout}"
        elif self.config and self.scales and any(".experts." in name for name in self.scales):
            yield "transformers 5.27 ignores the tensor scales of NVFP4 experts, and misreads them"
        if omitted := self.destination.companions.omitted:
            yield f"not copied, as other weights or links: {', '.join(map(str, omitted))}"
