"""Headless Chromium, driven over the WebDriver protocol."""

import base64
import http.client
import json
import os
import shutil
import signal
import subprocess

from harness import connect, free_port, until

ELEMENT = "element-6066-11e4-a52e-4f735466cecf"

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # Between them, these two leave it nothing to reach but loopback.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Browser:
    def __init__(self, directory):
        self.port, self.prefix = free_port(), "/session"
        self.driver = subprocess.Popen(
            ["chromedriver", f"--port={self.port}", "--silent"],
            env={"PATH": os.environ["PATH"], "HOME": str(directory)},
            start_new_session=True,
        )
        flags = [*FLAGS, f"--user-data-dir={directory}/profile"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        wishes = {
            "goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        }
        try:
            connect(self.port).close()
            session = self._call("", capabilities={"alwaysMatch": wishes})
        except BaseException:
            self._kill()
            raise
        self.prefix += f"/{session['sessionId']}"

    def close(self):
        try:
            self._call("", method="DELETE")
        finally:
            self._kill()

    def open(self, url):
        self._call("/url", url=url)

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
        self._call("/goog/cdp/execute", cmd="Emulation.setDeviceMetricsOverride", params=metrics)

    def evaluate(self, expression, *arguments):
        return self._call("/execute/sync", script=f"return {expression}", args=arguments)

    def texts(self, selector):
        """Of the matching elements that can be seen, each on one line."""
        seen = "[...document.querySelectorAll(arguments[0])].filter(it => it.checkVisibility())"
        texts = self.evaluate(f"{seen}.map(it => it.innerText)", selector)
        return [" ".join(text.split()) for text in texts]

    def until_text(self, selector, wanted):
        def is_shown():
            return any(wanted in text for text in self.texts(selector))

        until(is_shown, f"{selector} to show {wanted}")

    def click(self, selector):
        self._call(f"/element/{self._element(selector)}/click")

    def type(self, selector, text):
        self._call(f"/element/{self._element(selector)}/value", text=text)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self._call("/screenshot", method="GET")))

    def errors(self):
        """Exceptions and breaches of the content policy since the last call."""
        entries = self._call("/se/log", type="browser")
        return [entry["message"] for entry in entries if entry["source"] != "network"]

    def _element(self, selector):
        until(lambda: self.texts(selector), f"{selector} to appear")
        return self._call("/element", using="css selector", value=selector)[ELEMENT]

    def _call(self, path, method="POST", **body):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        try:
            text = json.dumps(body) if method == "POST" else None
            connection.request(method, self.prefix + path, text)
            response = connection.getresponse()
            value = json.load(response)["value"]
        finally:
            connection.close()
        assert response.status == 200, value["message"]
        return value

    def _kill(self):
        os.killpg(self.driver.pid, signal.SIGKILL)
        self.driver.wait()
