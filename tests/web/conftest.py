import http.client
import json
import os
import re
import shutil

import pytest

from tests.support import until


class Served:
    """A command that serves, on a port of its own choice."""

    def __init__(self, process):
        self.process = process
        found = next(filter(None, (re.search(r"http://.*:(\d+)", line) for line in process.stderr)))
        self.port = int(found[1])
        self.url = f"http://127.0.0.1:{self.port}/"

    def ask(self, path, body=None, **headers):
        """The status and the answer. With a body, it is a POST."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, data, headers)
        with connection.getresponse() as answer:
            text = answer.read().decode()
            return answer.status, json.loads(text) if "json" in answer.getheader(
                "Content-Type"
            ) else text

    def get(self, path, body=None, **headers):
        status, answer = self.ask(path, body, **headers)
        assert status == 200, answer
        return answer

    def wait_for(self, records):
        until(lambda: self.ask("/model")[1].get("records") == records)
        return self


@pytest.fixture
def serve(spawn):
    return lambda command, port=0, **options: Served(spawn(f"{command} --serve {port}", **options))


def program(name):
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(f"this needs {name}")
    return path


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """It must raise no error, break no policy, and ask for nothing from elsewhere."""
    page, faults = browser.new_page(viewport={"width": 1200, "height": 900}), []
    page.set_default_timeout(60_000)
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda said: "ERR_CONNECTION" in said.text or faults.append(said.text))
    page.on(
        "request", lambda r: re.match(r"file:|http://127.0.0.1:", r.url) or faults.append(r.url)
    )
    yield page
    page.close()
    assert not faults
