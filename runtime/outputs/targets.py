"""Open the output that an --output value names."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import SplitResult, urlsplit

from floatpose.runtime.errors import InputError, missing_extra
from floatpose.runtime.outputs.json_lines import LinesToFiles, LinesToPipe
from floatpose.runtime.outputs.monitor import Monitor
from floatpose.runtime.outputs.painter import Painter
from floatpose.runtime.outputs.udp import UdpOutput
from floatpose.runtime.outputs.video import CODEC_OF_SUFFIX, AnnotatedVideo
from floatpose.runtime.redaction import redacted
from floatpose.runtime.result import Result
from floatpose.runtime.sources.feed import Source

LOG_SUFFIXES = (".jsonl", ".ndjson", ".json", ".log")
TARGETS = "-, FILE.jsonl, FILE.mp4, web, web://HOST:PORT, udp://HOST:PORT or mqtt://HOST/TOPIC"


class Output(Protocol):
    def write(self, result: Result) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class OutputOptions:
    painter: Painter
    rotate_bytes: int | None = None
    token: str | None = None


class Outputs:
    """All of a run's outputs. `stack` finishes each, whatever happens to the others."""

    def __init__(
        self,
        targets: Sequence[str],
        sources: Sequence[Source],
        options: OutputOptions,
        stack: ExitStack,
    ) -> None:
        self.monitor = Monitor(sources)
        self.page_addresses: list[str] = []
        self._sources, self._options, self._stack = sources, options, stack
        self._outputs: list[Output] = [self.monitor]
        for target in dict.fromkeys(targets):
            if target == "-":
                pipe = open(sys.stdout.fileno(), "wb", closefd=False)  # noqa: SIM115
                self._add(LinesToPipe(pipe, "standard output"))
            elif target == "web" or "://" in target:
                self._open_network(_split("web://" if target == "web" else target), target)
            else:
                self._open_file(Path(target).expanduser())

    def write(self, result: Result) -> None:
        for output in self._outputs:
            output.write(result)

    def _add(self, output: Output) -> None:
        self._outputs.append(self._stack.enter_context(closing(output)))

    def _open_file(self, path: Path) -> None:
        if path.is_fifo() or path.is_char_device():
            self._add(LinesToPipe(path.open("wb"), str(path)))
        elif path.suffix.lower() in LOG_SUFFIXES:
            self._add(LinesToFiles(path, self._options.rotate_bytes))
        elif path.suffix.lower() in CODEC_OF_SUFFIX:
            for number, source in enumerate(self._sources, 1):
                own = path.with_stem(f"{path.stem}-{number}") if len(self._sources) > 1 else path
                self._add(AnnotatedVideo(own, source, self._options.painter))
        else:
            raise InputError(f"--output {redacted(str(path))} is not one of {TARGETS}")

    def _open_network(self, address: SplitResult, target: str) -> None:
        if address.scheme == "web":
            from floatpose.runtime.outputs.web import LOOPBACK, LivePage  # Slow to import.

            host, options = address.hostname or LOOPBACK, self._options
            page = LivePage(host, address.port, options.token, self.monitor, options.painter)
            self.page_addresses.append(self._stack.enter_context(closing(page)).address)
        elif address.scheme == "udp" and address.hostname and address.port:
            self._add(UdpOutput(address.hostname, address.port))
        elif address.scheme in ("mqtt", "mqtts") and address.hostname:
            try:
                from floatpose.runtime.outputs.mqtt import MqttOutput
            except ModuleNotFoundError as error:
                raise missing_extra(error, "mqtt") from None
            self._add(MqttOutput(address))
        else:
            raise InputError(f"--output {redacted(target)} is not one of {TARGETS}")


def _split(target: str) -> SplitResult:
    try:
        address = urlsplit(target)
        address.port  # noqa: B018 (reading it checks it)
        if "@" in address.path or address.query or address.fragment:
            raise ValueError
    except ValueError:  # Its text may quote the password.
        raise InputError(
            f"--output {redacted(target)} is not a valid address "
            "(in a password, / ? # and % must be percent-encoded)"
        ) from None
    return address
