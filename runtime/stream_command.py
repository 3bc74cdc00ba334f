"""runtime-stream"""

import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import islice

from floatpose.runtime.cli import one_line_errors, say
from floatpose.runtime.estimator import Estimator
from floatpose.runtime.outputs.painter import Painter
from floatpose.runtime.outputs.targets import OutputOptions, Outputs
from floatpose.runtime.pipeline import Pipeline
from floatpose.runtime.sources.captures import CameraMode
from floatpose.runtime.sources.demo import open_demo
from floatpose.runtime.sources.feed import Feed
from floatpose.runtime.sources.live import LiveSource
from floatpose.runtime.stream_settings import StreamSettings, parse_settings

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors("runtime-stream"), ExitStack() as stack:
        settings = parse_settings(argv)
        # Until the first frame there is nothing to finish, so a stop is immediate.
        for number in STOP_SIGNALS:
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: sys.exit(0)))
        estimator = Estimator(
            settings.model, settings.backend, settings.threads, settings.precision
        )
        pipeline = Pipeline(estimator, settings.smooth, settings.max_subjects, settings.context)
        feed = stack.enter_context(closing(_open_feed(settings)))
        outputs = _open_outputs(settings, estimator, feed, stack)
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: feed.stop())
        for written, result in enumerate(islice(pipeline.results(feed), settings.max_frames)):
            outputs.write(result)
            if written == 0:  # Only now, so that a start that fails says nothing but why.
                say(f"Running on {estimator.backend} in {estimator.precision}")


def _open_feed(settings: StreamSettings) -> Feed:
    is_watched = any(target.partition(":")[0] == "web" for target in settings.output) or (
        not settings.output and sys.stdout.isatty()
    )
    demo = [open_demo(endless=is_watched)] if settings.demo else []
    mode = CameraMode(settings.camera_size, settings.camera_fps)
    return Feed([*settings.camera, *settings.source, *demo], mode, settings.wait)


def _open_outputs(
    settings: StreamSettings, estimator: Estimator, feed: Feed, stack: ExitStack
) -> Outputs:
    is_live = settings.demo or any(isinstance(source, LiveSource) for source in feed.sources)
    targets = settings.output or ["web" if is_live and sys.stdout.isatty() else "-"]
    options = OutputOptions(
        Painter(estimator.skeleton, estimator.thresholds.keypoint),
        round(settings.rotate_mb * 1e6) if settings.rotate_mb else None,
        settings.token,
    )
    outputs = Outputs(targets, feed.sources, options, stack)
    for address in outputs.page_addresses:
        say(f"Live view: {address}")
    if sys.stderr.isatty():
        from floatpose.runtime.terminal import open_on_desktop, status_lines  # Slow to import.

        for address in outputs.page_addresses:
            open_on_desktop(address)
        if "-" not in targets or not sys.stdout.isatty():
            stack.enter_context(status_lines(outputs.monitor))
    return outputs


if __name__ == "__main__":
    main()
