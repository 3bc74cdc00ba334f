"""Choose the skeleton to train: by name, from a file, or from the labels."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from floatpose.runtime.errors import InputError
from floatpose.runtime.files import read_json, validated
from floatpose.runtime.skeleton import COCO17, Axis, Skeleton
from floatpose.train.labels import LabelFile, canonical

NAMED_SKELETONS = {"coco17": COCO17}


def read_skeleton(choice: str) -> Skeleton:
    if choice in NAMED_SKELETONS:
        return NAMED_SKELETONS[choice]
    if not Path(choice).exists():
        raise InputError(
            f"--skeleton {choice} is neither a file nor one of: {', '.join(NAMED_SKELETONS)}"
        )
    return validated(Skeleton, read_json(Path(choice)), choice)


def choose_skeleton(choice: str | None, files: Sequence[LabelFile]) -> Skeleton:
    if choice is not None:
        return read_skeleton(choice)
    if len({frozenset(map(canonical, file.names)) for file in files}) > 1:
        raise InputError("the label files have different keypoints: choose some with --skeleton")
    if not files[0].names:
        raise InputError(f"{files[0].path} has boxes but no keypoints")
    return inferred_skeleton(files[0].names, files[0].edges)


def inferred_skeleton(names: tuple[str, ...], edges: tuple[tuple[str, str], ...]) -> Skeleton:
    """Work out only what the names make plain: a wrong mirror pair would spoil training."""
    if names == COCO17.names:
        return COCO17
    pairs = _mirror_pairs(names)
    shoulders, hips = (
        next((pair for pair in pairs if part in canonical(pair[0])), None)
        for part in ("shoulder", "hip")
    )
    paired = {name for pair in pairs for name in pair}
    one_sided = any(re.search("left|right", canonical(name)) for name in set(names) - paired)
    is_chain = set(map(frozenset, edges)) == set(map(frozenset, pairwise(names)))
    is_midline = is_chain and not pairs and bool(re.search("head|snout|nose", canonical(names[0])))

    axis = None
    if shoulders and hips:
        axis = Axis(head=shoulders, tail=hips)
    elif is_midline and len(names) > 1:
        axis = Axis(head=names[:1], tail=(names[len(names) // 2],))
    sigma_of = dict(zip(map(canonical, COCO17.names), COCO17.oks_sigmas(), strict=True))
    unknown = Skeleton(names=names).oks_sigmas()
    return Skeleton(
        names=names,
        edges=edges,
        mirror_pairs=pairs if (pairs or is_midline) and not one_sided else None,
        axis=axis,
        sigmas=tuple(map(sigma_of.get, map(canonical, names), unknown)),
    )


def describe(skeleton: Skeleton) -> str:
    pairs, axis = skeleton.mirror_pairs, skeleton.axis
    mirror = "left and right unknown, so no mirroring"
    if pairs is not None:
        mirror = f"{len(pairs)} mirror pairs"
    turn = "no body axis, so crops are not turned upright"
    if axis:
        turn = f"body axis from {' and '.join(axis.head)} to {' and '.join(axis.tail)}"
    return f"{len(skeleton.names)} keypoints; {mirror}; {turn}"


def _mirror_pairs(names: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    """Names that differ only in left and right, or in an L and an R at either end."""
    name_of = {canonical(name): name for name in names}
    pairs = []
    for key, name in name_of.items():
        swaps = (
            key.replace("left", "right"),
            re.sub("^l", "r", key),
            re.sub(r"l(\d*)$", r"r\1", key),
        )
        partner = next((swap for swap in swaps if swap != key and swap in name_of), None)
        if partner:
            pairs.append((name, name_of[partner]))
    return tuple(pairs)
