import json
import os
import pty
import re
import shutil
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families
from support import PASSWORD, PATIENCE_SECONDS, command, eventually, records_in, running

# Whether the canvas holds the blue that left-hand keypoints are drawn in.
SHOWS_OVERLAY = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.some((red, at) => at % 4 == 0 && data[at + 2] > Math.max(170, red + 60));
}"""


def get(url):
    try:
        with urlopen(url, timeout=PATIENCE_SECONDS) as response:
            return response.status, response.read()
    except HTTPError as error:
        return error.code, error.read()


@pytest.fixture
def service(model, new_camera, tmp_path):
    """A camera, and a function from a path to its address on the page that shows the camera."""
    camera, errors, log = new_camera(), tmp_path / "errors.txt", tmp_path / "log.jsonl"
    camera.plug_in()
    options = ["--source", camera.url, "--output", "web", "--output", log]
    with (
        errors.open("w") as file,
        running(command("runtime-stream", "--model", model, *options), stderr=file),
    ):
        base, query = eventually(
            lambda: re.search(r"(http://.*/)(\?.*)\n", errors.read_text())
        ).groups()
        eventually(lambda: records_in(log))
        yield camera, lambda path: base + path + query
    assert PASSWORD not in errors.read_text() + log.read_text()


def test_the_page_is_on_loopback_and_everything_needs_the_token(service):
    _, address = service
    assert address("").startswith("http://127.0.0.1:")
    for path in ("", "state", "health", "metrics", "picture/0"):
        status, body = get(address(path))
        assert status == 200
        assert PASSWORD.encode() not in body
        assert get(address(path).partition("?")[0])[0] == get(address(path) + "%C3%A9")[0] == 403
    assert get(address("picture/1"))[0] == 404


def test_health_and_metrics_follow_the_camera(service):
    camera, address = service

    def metrics():
        families = text_string_to_metric_families(get(address("metrics"))[1].decode())
        return {sample.name: sample.value for family in families for sample in family.samples}

    assert metrics()["floatpose_source_up"] == metrics()["floatpose_subjects"] == 1
    camera.unplug()
    eventually(lambda: get(address("health"))[0] == 503)
    assert json.loads(get(address("health"))[1])["sources"][0]["state"] in ("stalled", "lost")
    assert metrics()["floatpose_source_up"] == 0
    camera.plug_in()
    eventually(lambda: get(address("health"))[0] == 200)
    assert metrics()["floatpose_reconnects_total"] == 1


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_in_chromium(model, clip, new_camera, tmp_path):
    camera, errors = new_camera(), tmp_path / "errors.txt"
    camera.plug_in()
    shutil.copy(clip, tmp_path / "<b>bold.avi")
    options = ["--source", camera.url, "--source", "<b>bold.avi", "--token", "a fixed&token"]
    arguments = command("runtime-stream", "--model", model, *options, "--output", "web://:0")
    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    with (
        errors.open("w") as file,
        running(arguments, stderr=file, cwd=tmp_path) as process,
        sync_playwright() as playwright,
    ):
        address = eventually(lambda: re.search(r"(http://.*)\n", errors.read_text()))[1]
        assert address.endswith("token=a%20fixed%26token")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(address)
        live, recorded = page.locator("section").nth(0), page.locator("section").nth(1)
        expect(live.locator(".ids")).to_have_text("1")
        expect(live.locator(".fps")).to_have_text(re.compile(r"^[1-9][0-9]*\.[0-9]$"))
        expect(live.locator(".latency")).to_have_text(re.compile(r"^[0-9]+ ms$"))
        eventually(lambda: live.locator("canvas").evaluate(SHOWS_OVERLAY))
        expect(recorded.locator("h2")).to_have_text("<b>bold.avi")
        assert PASSWORD not in page.content()
        camera.unplug()
        expect(live.locator(".state")).to_have_text("lost")
        process.terminate()
        expect(page.get_by_role("status")).to_contain_text("No connection")


def test_at_a_terminal_the_page_opens_and_a_status_line_shows(model, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    desktop = os.environ | {"DISPLAY": ":99", "BROWSER": str(browser), "TERM": "xterm"}
    screen, terminal = pty.openpty()
    arguments = command("runtime-stream", "--model", model, "--demo")
    with running(arguments, stdout=terminal, stderr=terminal, env=desktop):
        os.close(terminal)
        shown = ""
        while not re.search(r"demo: live, [0-9.]+ FPS", shown):
            shown += os.read(screen, 4096).decode()
        opened = eventually(lambda: "".join(p.read_text() for p in tmp_path.glob("opened")))
    os.close(screen)
    assert f"Live view: {opened.strip()}" in shown
    assert '"subjects"' not in shown
