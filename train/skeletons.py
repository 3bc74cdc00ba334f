"""Choose the skeleton to train: by name, from a file, or from the labels."""

import json
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from floatpose.runtime.errors import InputError
from floatpose.runtime.files import read_json, validated
from floatpose.runtime.skeleton import COCO17, Axis, Skeleton
from floatpose.train.labels import LabelFile, canonical

NAMED_SKELETONS = {"coco17": COCO17}
# Parts of names that mark the ends of a body, the steadiest first.
HEAD_WORDS = ("snout", "nose", "head", "mouth", "beak")
TAIL_WORDS = ("tailbase", "peduncle", "tailroot", "tail", "caudal")

Pairs = tuple[tuple[str, str], ...]


def read_skeleton(choice: str, inferred: Skeleton | None = None) -> Skeleton:
    """A file without `names` only corrects what was `inferred` from the labels."""
    if choice in NAMED_SKELETONS:
        return NAMED_SKELETONS[choice]
    if not Path(choice).exists():
        raise InputError(
            f"--skeleton {choice} is neither a file nor one of: {', '.join(NAMED_SKELETONS)}"
        )
    content = read_json(Path(choice))
    if inferred and isinstance(content, dict) and "names" not in content:
        content = dict(inferred) | content
    return validated(Skeleton, content, choice)


def choose_skeleton(choice: str | None, files: Sequence[LabelFile]) -> Skeleton:
    first, agree = files[0], len({frozenset(map(canonical, file.names)) for file in files}) == 1
    inferred = None
    if agree and first.names:
        inferred = inferred_skeleton(first.names, first.edges, first.mirror_pairs)
    if choice is not None:
        return read_skeleton(choice, inferred)
    if not agree:
        raise InputError("the label files have different keypoints: choose some with --skeleton")
    if inferred is None:
        raise InputError(f"{first.path} has boxes but no keypoints")
    return inferred


def inferred_skeleton(names: tuple[str, ...], edges: Pairs, stated_pairs: Pairs = ()) -> Skeleton:
    """Work out only what the labels make plain: a wrong mirror pair would spoil training."""
    if names == COCO17.names:
        return COCO17
    stated = {name for pair in stated_pairs for name in pair}
    pairs = (*stated_pairs, *(pair for pair in _mirror_pairs(names) if stated.isdisjoint(pair)))
    paired = {name for pair in pairs for name in pair}
    single = [name for name in names if name not in paired]
    one_sided = any(re.search("left|right", canonical(name)) for name in single)
    is_chain = set(map(frozenset, edges)) == set(map(frozenset, pairwise(names)))
    is_midline = is_chain and not pairs and _first_named(names[:1], HEAD_WORDS) is not None
    sigma_of = dict(zip(map(canonical, COCO17.names), COCO17.oks_sigmas(), strict=True))
    unknown = Skeleton(names=names).oks_sigmas()
    return Skeleton(
        names=names,
        edges=edges,
        mirror_pairs=pairs if (pairs or is_midline) and not one_sided else None,
        axis=_axis(single, pairs, is_midline),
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


def open_questions(skeleton: Skeleton) -> list[str]:
    """What only the user knows, each with the line of a --skeleton file that answers it."""
    first, last = (
        json.dumps(name, ensure_ascii=False) for name in (skeleton.names[0], skeleton.names[-1])
    )
    questions = []
    if skeleton.mirror_pairs is None:
        questions.append(
            'Which keypoints swap in a mirror? Say so in a --skeleton file: {"mirror_pairs": '
            '[["left", "right"]]}, or {"mirror_pairs": []} if none do'
        )
    if skeleton.axis is None and len(skeleton.names) > 1:
        questions.append(
            "Which way does the body point? Say so in a --skeleton file, such as "
            f'{{"axis": {{"head": [{first}], "tail": [{last}]}}}}'
        )
    return questions


def _axis(single: list[str], pairs: Pairs, is_midline: bool) -> Axis | None:
    shoulders, hips = (
        next((pair for pair in pairs if part in canonical(pair[0])), None)
        for part in ("shoulder", "hip")
    )
    if shoulders and hips:
        return Axis(head=shoulders, tail=hips)
    if is_midline and len(single) > 1:  # The front half, since a tail sweeps about.
        return Axis(head=(single[0],), tail=(single[len(single) // 2],))
    head, tail = _first_named(single, HEAD_WORDS), _first_named(single, TAIL_WORDS)
    return Axis(head=(head,), tail=(tail,)) if head and tail and head != tail else None


def _first_named(names: Sequence[str], words: Sequence[str]) -> str | None:
    return next((name for word in words for name in names if word in canonical(name)), None)


def _mirror_pairs(names: tuple[str, ...]) -> Pairs:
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
