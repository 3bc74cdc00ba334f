"""Follow one source's subjects: each pose steers the next crop, and a detector adds new ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from floatpose.runtime.arrays import Array, Image
from floatpose.runtime.boxes import bounds, box_around, clear_of, clipped, overlaps
from floatpose.runtime.crop import size_of
from floatpose.runtime.estimator import Estimator
from floatpose.runtime.poses import Look, Pose, boxes_of, entangled_with, is_outshone, same_body
from floatpose.runtime.sources.frames import Frame
from floatpose.runtime.tracking.appearance import colours
from floatpose.runtime.tracking.track import Sighting, Track

DEFAULT_MAX_SUBJECTS = 16
DETECT_SECONDS = 0.3
# The timer while nobody is in view, or somebody is missing or weak.
SEARCH_SECONDS = 0.09
# A hidden subject keeps its id this long.
LOST_SECONDS = 2.0
# After a longer gap in the source, whoever stands in the same place may be somebody else.
GAP_SECONDS = 10.0
# A followed subject may score this share of what a new one must, so that it does not flicker.
KEEP_SHARE = 0.75
# A track with neither a detection nor a sure pose for this long is a ghost.
GHOST_SECONDS = 1.0
SURE_SCORE = 0.68
# Boxes from this share of the detection threshold are faint: the best few get a glance in turn.
FAINT_SHARE = 0.25
GLANCE_CHOICES = 3
# Of the frame. Anything smaller is a few blurred pixels to either network.
GLANCE_LENGTH_SHARE = 0.06
DOUBT_SECONDS = 0.55
DETECTED_IOU = 0.3
ON_TOP_IOU = 0.3
MAX_SURPRISE = 1.3


class Tracker:
    """For each frame, read what `looks` asks for and pass the poses to `update`."""

    def __init__(self, estimator: Estimator, max_subjects: int = DEFAULT_MAX_SUBJECTS) -> None:
        self._estimator, self._max_subjects = estimator, max_subjects
        self._thresholds = estimator.thresholds
        self._tracks: list[Track] = []
        self._next_id = 1
        self._detector = replace(
            estimator.require_detector(), threshold=FAINT_SHARE * self._thresholds.detection
        )
        self._detected_at = self._glanced_at = -math.inf
        self._searches = self._glances = 0
        self._doubts_began: float | None = None

    def looks(self, frame: Frame) -> list[Look]:
        self._tracks = [
            track
            for track in self._tracks
            if frame.time - track.seen_at <= (LOST_SECONDS if track.is_lost else GAP_SECONDS)
        ]
        if frame.is_still:
            for track in self._tracks:
                track.is_lost = True
        return [self._look(track, frame) for track in self._followed()]

    def update(self, frame: Frame, poses: Sequence[Pose]) -> dict[int, Pose]:
        """The subjects that are in view, by id and oldest first."""
        steady_before = len(self._steady())
        self._follow(frame, self._followed(), poses)
        steady = len(self._steady())
        timer = DETECT_SECONDS if 0 < steady == len(self._tracks) else SEARCH_SECONDS
        if steady < steady_before or frame.time - self._detected_at >= timer - 1e-6:
            self._detect(frame)
        return {track.id: track.pose for track in self._followed()}

    def _followed(self) -> list[Track]:
        return [track for track in self._tracks if not track.is_lost]

    def _steady(self) -> list[Track]:
        return [track for track in self._followed() if not track.is_weak]

    def _look(self, track: Track, frame: Frame) -> Look:
        pose = track.expected(min(frame.time, track.seen_at + DETECT_SECONDS))
        if track.detection is not None:
            # A crop cannot see a limb that lies outside it, so only the detector can win it back.
            both = np.concatenate([pose.box, track.detection]).reshape(4, 2)
            pose = replace(pose, box=bounds(both))
        return Look(frame.image, self._estimator.reader.upright_crop(pose), pose.box)

    def _follow(self, frame: Frame, tracks: Sequence[Track], poses: Sequence[Pose]) -> None:
        claims = []
        for track, pose in zip(tracks, poses, strict=True):
            track.is_lost = True
            if pose.score >= KEEP_SHARE * self._thresholds.subject:
                claims.append((track, self._sighting(frame.image, pose)))
        # Where two crops have read one body, it belongs to the track that it surprises less.
        if len(claims) > 1:
            claims.sort(key=lambda claim: claim[0].surprise(claim[1], frame.time))
        rivals = [sighting.pose for _, sighting in claims]
        taken: list[Pose] = []
        for track, sighting in claims:
            pose = sighting.pose
            if is_outshone(pose, rivals) and track.sags(pose):
                continue
            if not any(same_body(pose, other, self._thresholds.keypoint) for other in taken):
                taken.append(pose)
                track.advance(sighting, frame.time, bool(entangled_with(pose, rivals)))
                if pose.score >= SURE_SCORE:
                    track.vouched_at = frame.time

    def _detect(self, frame: Frame) -> None:
        # A large frame is searched one tile at a time, once a first search has covered all of it.
        tile = self._searches if self._searches and not frame.is_still else None
        self._detected_at, self._searches = frame.time, self._searches + 1
        boxes, scores = self._detector.detect(frame.image, tile)
        is_faint = scores < self._thresholds.detection
        clear = self._unexplained(boxes[~is_faint], frame.time)
        for track in self._followed():
            if frame.time - track.vouched_at > GHOST_SECONDS:
                track.is_lost = True

        room = self._max_subjects - len(self._followed())
        if room > 0:
            known = [track.pose for track in self._steady()]
            found = self._estimator.subjects_in(frame.image, clear[: 2 * room], known)
            found += self._glance(frame, boxes[is_faint], known + found)
            self._admit([self._sighting(frame.image, pose) for pose in found[:room]], frame.time)

    def _unexplained(self, boxes: Array, seconds: float) -> Array:
        """Give each followed track its detection, and return the boxes that need reading."""
        tracks = self._followed()
        misfit = 1 - overlaps(boxes_of(track.pose for track in tracks), boxes)
        is_left = np.ones(len(boxes), bool)
        for row, column in cheapest_pairs(misfit, 1 - DETECTED_IOU):
            tracks[row].vouched_at, tracks[row].detection = seconds, boxes[column]
            is_left[column] = tracks[row].is_weak
        return boxes[is_left]

    def _glance(self, frame: Frame, faint: Array, known: list[Pose]) -> list[Pose]:
        """Show the pose network, the better judge, one of the boxes that the detector doubts."""
        if frame.is_still or frame.time - self._glanced_at < DETECT_SECONDS - 1e-6:
            return []
        taken = boxes_of(known)
        lengths = (faint[:, 2:] - faint[:, :2]).max(axis=1) / max(size_of(frame.image))
        apart = faint[clear_of(faint, taken) & (lengths >= GLANCE_LENGTH_SHARE)][:GLANCE_CHOICES]
        if not len(apart):
            return []
        self._glanced_at, self._glances = frame.time, self._glances + 1
        box = apart[(self._glances - 1) % len(apart)]
        poses = self._estimator.subjects_in(frame.image, box[None], known)
        return [pose for pose in poses if pose.score >= SURE_SCORE]

    def _admit(self, sightings: list[Sighting], seconds: float) -> None:
        """Each freshly detected pose brings back a lost track, mends a weak one, or starts one."""
        wanting = [track for track in self._tracks if track.is_lost or track.is_weak]
        surprises = [[track.surprise(s, seconds) for track in wanting] for s in sightings]
        costs = np.array(surprises).reshape(len(sightings), len(wanting))
        owner_of = {row: wanting[column] for row, column in cheapest_pairs(costs, MAX_SURPRISE)}
        steady = [track.pose for track in self._steady()]
        rivals = steady + [sighting.pose for sighting in sightings]
        doubts_began, self._doubts_began = self._doubts_began, None
        # Owned poses first, so that newcomers are compared with tracks that are up to date.
        for index in sorted(range(len(sightings)), key=lambda index: index not in owner_of):
            sighting, owner = sightings[index], owner_of.get(index)
            pose = sighting.pose
            if owner and not owner.is_lost:
                owner.pose = max(owner.pose, pose, key=lambda pose: pose.score)
                continue
            in_view = [track.pose for track in self._followed()]
            if any(same_body(pose, other, self._thresholds.keypoint) for other in in_view):
                continue
            # A mixture of two passing bodies soon falls apart. Somebody half hidden stays.
            if steady and (is_outshone(pose, rivals) or (not owner and _is_on_top(pose, steady))):
                self._doubts_began = seconds if doubts_began is None else doubts_began
                if seconds - self._doubts_began < DOUBT_SECONDS:
                    continue
            if owner:
                owner.advance(sighting, seconds, bool(entangled_with(pose, rivals)))
                owner.vouched_at = seconds
            else:
                self._tracks.append(
                    Track(self._next_id, pose, sighting.colours, seconds, seconds, pose.score)
                )
                self._next_id += 1

    def _sighting(self, image: Image, pose: Pose) -> Sighting:
        seen = pose.scores >= self._thresholds.keypoint
        if seen.sum() >= 3:
            box = box_around(pose.keypoints[seen])
        else:  # Too few points to span a body: carry its box along with them.
            shift = pose.keypoints[pose.scores.argmax()] - pose.centre
            reach = (pose.box[2:] - pose.box[:2]) / 4
            box = pose.box + np.tile(shift - np.clip(shift, -reach, reach), 2)
        pose = replace(pose, box=clipped(box, size_of(image)))
        return Sighting(pose, colours(image, self._estimator.skeleton, pose.keypoints, seen))


def _is_on_top(pose: Pose, others: Sequence[Pose]) -> bool:
    return overlaps(pose.box[None], boxes_of(others)).max() > ON_TOP_IOU


def cheapest_pairs(costs: Array, limit: float) -> Iterator[tuple[int, int]]:
    """Rows and columns, each used once, from the surest match on."""
    rows, columns = set(), set()
    for flat in np.argsort(costs, axis=None):
        row, column = divmod(int(flat), costs.shape[1])
        if costs[row, column] > limit:
            return
        if row not in rows and column not in columns:
            rows.add(row)
            columns.add(column)
            yield row, column
