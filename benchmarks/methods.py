"""PhysAstro-Pose's protocol: train each method on few labels, and score them all alike."""

import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from floatpose.benchmarks.by_orientation import score_by_orientation
from floatpose.benchmarks.label_split import write_split
from floatpose.runtime.backends.cpu import usable_cores
from floatpose.runtime.cli import say
from floatpose.runtime.errors import FloatposeError
from floatpose.runtime.pose_reader import PoseReader
from floatpose.train.device import as_graph
from floatpose.train.holding_out import read_run_labels
from floatpose.train.labels import LabelFile, joined
from floatpose.train.methods import PARTS
from floatpose.train.networks import load_network
from floatpose.train.scoring import poses_in_labelled_boxes, score_poses

FIRST = "supervised"
CONTROL = "supervised-longer"
FULL = "physastro"
# What each row adds to the command that starts from the first row's network.
LATER_ROWS = {
    FULL: ["--method", "physastro"],
    CONTROL: [],
    "pseudopose": ["--method", "pseudopose"],
    "posecons": ["--method", "posecons"],
    "multiaugs": ["--method", "multiaugs"],
    **{f"{FULL}-less-{part}": ["--method", "physastro", "--without", part] for part in PARTS},
}
ROWS_FOR_EVERY_SEED = (CONTROL, FULL)


@dataclass(frozen=True)
class Protocol:
    labelled: int
    unlabelled: int
    seeds: int
    first_steps: int
    later_steps: int
    trainer_options: tuple[str, ...]
    """For every run alike."""


@dataclass(frozen=True)
class Trial:
    row: str
    seed: int
    run: Path
    options: Sequence[object]


@dataclass(frozen=True)
class Outcome:
    row: str
    seed: int
    figures: dict[str, float]
    minutes: float


def compare_methods(
    labels: Path, val: Path, protocol: Protocol, out: Path, jobs: int
) -> list[Outcome]:
    """Runs that are finished in `out` are only scored, and unfinished ones are resumed."""
    read = read_run_labels([labels], [val], val_share=0)
    (file,), (held_out,) = read.train, read.val
    trials = [t for seed in range(protocol.seeds) for t in _trials(file, val, protocol, seed, out)]
    threads = max(usable_cores() // jobs, 1)
    firsts: dict[int, Future[Outcome]] = {}

    def complete(trial: Trial) -> Outcome:
        if trial.row != FIRST:
            firsts[trial.seed].result()
        _train(trial, threads)
        return _scored(trial, held_out)

    pool = ThreadPoolExecutor(jobs)
    try:
        firsts |= {t.seed: pool.submit(complete, t) for t in trials if t.row == FIRST}
        later = [pool.submit(complete, trial) for trial in trials if trial.row != FIRST]
        return [future.result() for future in (*firsts.values(), *later)]
    finally:
        pool.shutdown(cancel_futures=True)


def _trials(file: LabelFile, val: Path, protocol: Protocol, seed: int, out: Path) -> list[Trial]:
    folder = out / f"seed-{seed}"
    labelled, unlabelled = write_split(file, protocol.labelled, protocol.unlabelled, seed, folder)
    shared = ["--labels", labelled, "--val", val, *protocol.trainer_options]
    first = [*shared, "--seed", 2 * seed, "--steps", protocol.first_steps]
    # Another seed, or the later rows would begin by repeating the first row's batches.
    later = [*shared, "--seed", 2 * seed + 1, "--steps", protocol.later_steps]
    trials = [Trial(FIRST, seed, folder / FIRST, first)]
    for row, method in LATER_ROWS.items():
        if seed == 0 or row in ROWS_FOR_EVERY_SEED:
            footage = ["--unlabelled", unlabelled] if method else []
            options = [*later, "--init", folder / FIRST, *method, *footage]
            trials.append(Trial(row, seed, folder / row, options))
    return trials


def _train(trial: Trial, threads: int) -> None:
    log = trial.run.with_suffix(".log")
    say(f"Training {trial.row} with seed {trial.seed}: see {log}")
    command = [sys.executable, "-m", "floatpose.train.pose_command", "--out", trial.run]
    with log.open("ab") as file:
        done = subprocess.run(
            [*map(str, [*command, *trial.options])],
            stdout=file,
            stderr=file,
            env=os.environ | {"OMP_NUM_THREADS": str(threads)},
        )
    if done.returncode:
        last_line = log.read_text(encoding="utf-8").strip().rpartition("\n")[2]
        raise FloatposeError(f"{trial.run} stopped: {last_line}")


def _scored(trial: Trial, val: LabelFile) -> Outcome:
    net, settings, progress = load_network(trial.run)
    skeleton = settings.skeleton
    assert skeleton
    val = joined(val, skeleton.names)
    reader = PoseReader(as_graph(net, net.output_names), net.size, skeleton)
    poses = poses_in_labelled_boxes(reader, val)
    whole = score_poses(val, poses, skeleton.oks_sigmas())
    figures = {"AP": whole.ap, "AP50": whole.ap50, "AP75": whole.ap75, "AR": whole.ar}
    for group, part in score_by_orientation(val, poses, skeleton).items():
        figures[f"AP {group}"] = part.ap
    say(f"{trial.row} with seed {trial.seed}: AP {whole.ap:.1f}")
    return Outcome(trial.row, trial.seed, figures, progress.seconds / 60)
