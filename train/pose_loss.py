"""What a pose network is trained towards."""

import torch
from torch import Tensor
from torch.nn import functional

from floatpose.train.pose_net import PoseNet, gaussian, spatial_softmax

TARGET_SIGMA_CELLS = 1.1
# A keypoint that misses by this share of the crop's longer side should score 0.61.
SCORE_TOLERANCE = 0.07


def pose_losses(
    net: PoseNet, images: Tensor, keypoints: Tensor, in_view: Tensor, covered: Tensor
) -> dict[str, Tensor]:
    """The losses for a batch of `PoseSample`s."""
    output = net.predict(images)
    target = _target_maps((keypoints + 0.5) / net.cell_pixels - 0.5, output.heatmaps)
    predicted = output.heatmaps.flatten(2).log_softmax(-1)
    divergence = functional.kl_div(predicted, target.flatten(2), reduction="none").sum(-1)

    miss = (output.keypoints - keypoints).norm(dim=-1)
    deserved = gaussian(miss, SCORE_TOLERANCE * max(net.size)) * in_view
    score_error = functional.binary_cross_entropy_with_logits(
        output.score_logits, deserved, reduction="none"
    )
    return {"heatmap": _mean_where(divergence, in_view), "score": _mean_where(score_error, covered)}


def _target_maps(cells: Tensor, heatmaps: Tensor) -> Tensor:
    height, width = heatmaps.shape[2:]
    across = torch.arange(width, device=cells.device) - cells[..., :1]
    down = torch.arange(height, device=cells.device) - cells[..., 1:]
    squared_distance = down[..., :, None] ** 2 + across[..., None, :] ** 2
    return spatial_softmax(-squared_distance / (2 * TARGET_SIGMA_CELLS**2))


def _mean_where(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
