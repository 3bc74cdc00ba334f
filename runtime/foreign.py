"""Give a third party's network the inputs and outputs that our own graphs have."""

from collections.abc import Mapping

import numpy as np

from floatpose.runtime.arrays import Array, Graph, Size
from floatpose.runtime.manifest import Foreign, GraphSpec

# A detector of many classes numbers people 0.
SUBJECT_CLASS = 0


def normalised(images: Array, foreign: Foreign) -> Array:
    channels = [2, 1, 0] if foreign.colour == "rgb" else [0, 1, 2]
    mean, deviation = (
        np.array(rgb[::-1], np.float32)[channels, None, None]
        for rgb in (foreign.mean, foreign.deviation)
    )
    return (images.transpose(0, 3, 1, 2)[:, channels] - mean) / deviation


def adapted(graph: Graph, spec: GraphSpec, foreign: Foreign) -> Graph:
    input_name, input_spec = next(iter(spec.inputs.items()))

    def run(inputs: Mapping[str, Array]) -> dict[str, Array]:
        batch = normalised(inputs["images"], foreign)
        parts = np.split(batch, len(batch)) if input_spec.shape[0] == 1 else [batch]
        results = [graph({input_name: part}) for part in parts]
        outputs = [np.concatenate([result[name] for result in results]) for name in spec.outputs]
        if foreign.head == "boxes":
            return _boxes(outputs)
        if foreign.head == "simcc":
            return decode_simcc(outputs[0], outputs[1], spec.size)
        return decode_heatmaps(outputs[0], spec.size, foreign.grid)

    return run


def decode_heatmaps(heatmaps: Array, size: Size, grid: str) -> dict[str, Array]:
    batch, count, height, width = heatmaps.shape
    maps = heatmaps.reshape(-1, height, width)
    rows, columns = np.divmod(maps.reshape(len(maps), -1).argmax(axis=1), width)
    each = np.arange(len(maps))
    x, y = _refined(maps[each, rows], columns), _refined(maps[each, :, columns], rows)
    cells = np.array([width, height])
    stride = (np.array(size) - 1) / (cells - 1) if grid == "corners" else np.array(size) / cells
    # Measured from the floor, so that a map with no peak scores nothing however high it lies.
    scores = maps[each, rows, columns] - np.maximum(maps.min(axis=(1, 2)), 0)
    keypoints = np.stack([x, y], axis=1) * stride
    return {"keypoints": keypoints.reshape(batch, count, 2), "scores": scores.reshape(batch, count)}


def decode_simcc(across: Array, down: Array, size: Size) -> dict[str, Array]:
    x = across.argmax(axis=2) * size[0] / across.shape[2]
    y = down.argmax(axis=2) * size[1] / down.shape[2]
    scores = np.minimum(across.max(axis=2), down.max(axis=2))
    return {"keypoints": np.stack([x, y], axis=2), "scores": scores}


def _refined(lines: Array, peaks: Array) -> Array:
    """The top of the Gaussian through each line's peak and its two neighbours."""
    length = lines.shape[1]
    around = np.clip(peaks[:, None] + [-1, 0, 1], 0, length - 1)
    before, at, after = np.log(np.maximum(np.take_along_axis(lines, around, axis=1), 1e-6)).T
    offset = (after - before) / np.maximum(2 * (2 * at - before - after), 1e-6)
    return peaks + np.where((peaks > 0) & (peaks < length - 1), offset, 0)


def _boxes(outputs: list[Array]) -> dict[str, Array]:
    boxes, scores = outputs[0][..., :4], outputs[0][..., 4]
    if len(outputs) > 1 and outputs[1].shape == scores.shape:
        scores = scores * (outputs[1] == SUBJECT_CLASS)
    return {"boxes": boxes, "scores": scores}
