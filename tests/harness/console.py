"""The hub's console in a browser, and the hub's demo."""

import signal
import subprocess

from harness import free_port, until
from harness.api import Api
from harness.browser import ENTER, Browser
from harness.hub import BINARY, SPEC


class Console(Browser):
    def __init__(self, directory, port):
        directory.mkdir()
        super().__init__(directory)
        self.url = f"http://127.0.0.1:{port}/"

    def sign_in(self, token):
        self.type("#token", token + ENTER)

    def speak(self, language):
        if not self.evaluate("document.documentElement.lang").startswith(language):
            self.click("#language")

    def visit(self, place, selector, text=""):
        """Waits until that is there, and nothing is still loading."""
        self.evaluate("location.hash = '#/nowhere'")
        until(lambda: not self.texts(".card, .tabs"), "the screen to go")
        self.evaluate("location.hash = arguments[0]", f"#/{place}")
        self.until_text(selector, text)
        until(lambda: not self.texts(".waiting"), f"{place} to load")

    def faults(self, axe=True):
        """Whatever is wrong with any screen that has it."""
        is_chinese = self.evaluate("document.documentElement.lang") != "en"
        found = {
            "too wide": self.is_too_wide(),
            "English": is_chinese and self.english(),
            "errors": self.errors(),
            "axe": axe and self.accessibility_faults(),
        }
        return {kind: it for kind, it in found.items() if it}

    def is_struck(self, selector):
        style = "getComputedStyle(document.querySelector(arguments[0])).textDecorationLine"
        return self.evaluate(style, selector) == "line-through"


class Demo:
    def __init__(self, directory, *options):
        directory.mkdir()
        self.port, self.output = free_port(), directory.with_suffix(".txt")
        self.api = Api(None, self.port, "demo", SPEC)
        command = [BINARY, "demo", "--listen", f"127.0.0.1:{self.port}", *options]
        with self.output.open("w") as output:
            self.process = subprocess.Popen(
                command, stdout=output, stderr=output, cwd=directory, env={"TMPDIR": directory}
            )

    def wait(self):
        def is_ready():
            assert self.process.poll() is None, self.output.read_text()
            return f"http://127.0.0.1:{self.port}/" in self.output.read_text()

        until(is_ready, "the demo", 120)
        return self

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(15) == 0, self.output.read_text()

    def close(self):
        self.process.kill()
        self.process.wait()
