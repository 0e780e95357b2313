"""Headless Chromium, driven over the WebDriver protocol."""

import base64
import http.client
import json
import os
import re
import shutil
import signal
import subprocess

from harness import REPOSITORY, connect, free_port, until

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

PHONE, DESKTOP = (360, 740), (1280, 800)
TAB, ENTER, ESCAPE = "\ue004", "\ue007", "\ue00c"

AXE = REPOSITORY / "web/node_modules/axe-core/axe.min.js"
RUN_AXE = """axe.run({resultTypes: ["violations"]}).then(arguments[0])"""

# All that a reader sees or is read, but for what the page marks as a name.
SHOWN = """(() => {
    const parts = [];
    for (const element of document.body.querySelectorAll("*")) {
        const seen = (element.closest("select") ?? element).checkVisibility();
        if (!seen || element.closest("[translate=no]")) continue;
        for (const node of element.childNodes) if (node.nodeType === 3) parts.push(node.data);
        for (const name of ["aria-label", "placeholder", "title", "alt"])
            parts.push(element.getAttribute(name) ?? "");
    }
    return parts.join(" ");
})()"""
# Units, and the names of products and protocols. Words in capitals, such as CT, pass too.
NO_LANGUAGE = {
    *["kWh", "kvarh", "kW", "kvar", "kVA", "Hz", "dBm", "dB", "ms", "min", "KiB", "MiB", "GiB"],
    *["metergate", "Kafka", "Modbus", "LoRaWAN", "Excel"],
}


class Browser:
    def __init__(self, directory):
        self.downloads = directory / "downloads"
        self.port, self.prefix = free_port(), "/session"
        self.driver = subprocess.Popen(
            ["chromedriver", f"--port={self.port}", "--silent"],
            env={"PATH": os.environ["PATH"], "HOME": str(directory), "LANG": "C.UTF-8"},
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
        self.devtools(
            "Page.setDownloadBehavior", behavior="allow", downloadPath=str(self.downloads)
        )

    def close(self):
        try:
            self._call("", method="DELETE")
        finally:
            self._kill()

    def open(self, url):
        self._call("/url", url=url)

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
        metrics |= {"screenWidth": width, "screenHeight": height}
        self.devtools("Emulation.setDeviceMetricsOverride", **metrics)

    def devtools(self, command, **parameters):
        return self._call("/goog/cdp/execute", cmd=command, params=parameters)

    def back(self):
        self._call("/back")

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
        element = self._element(selector)
        # Else it may lie under the bar at the bottom of a phone.
        self.evaluate("arguments[0].scrollIntoView({block: 'center'})", {ELEMENT: element})
        self._call(f"/element/{element}/click")

    def choose(self, selector, value):
        """An option of a `select`."""
        option = f'{selector} option[value="{value}"]'
        until(lambda: self.evaluate("!!document.querySelector(arguments[0])", option), option)
        found = self._call("/element", using="css selector", value=option)[ELEMENT]
        self._call(f"/element/{found}/click")

    def upload(self, selector, path):
        self._call(f"/element/{self._element(selector)}/value", text=str(path))

    def press(self, keys):
        """Types where the focus is."""
        strokes = [{"type": it, "value": key} for key in keys for it in ("keyDown", "keyUp")]
        self._call("/actions", actions=[{"type": "key", "id": "keys", "actions": strokes}])

    def downloaded(self, name):
        until((self.downloads / name).exists, f"{name} to be downloaded")
        return self.downloads / name

    def accessibility_faults(self):
        """What axe calls serious or critical on the screen."""
        if not self.evaluate("'axe' in window"):
            self.devtools("Runtime.evaluate", expression=AXE.read_text())
        found = self._call("/execute/async", script=RUN_AXE, args=[])["violations"]
        serious = [it for it in found if it["impact"] in ("serious", "critical")]
        return [(it["id"], node["html"]) for it in serious for node in it["nodes"]]

    def english(self, names=()):
        """The English words on the screen. What is quoted is a key or a command, and passes."""
        text = re.sub(r'`[^`]*`|"[^"]*"', " ", self.evaluate(SHOWN))
        for name in sorted(names, key=len, reverse=True):
            text = text.replace(name, " ")
        words = set(re.findall(r"[A-Za-z_]{2,}", text)) - NO_LANGUAGE
        return sorted(it for it in words if not it.isupper())

    def is_too_wide(self):
        width = "document.documentElement.scrollWidth"
        return self.evaluate(f"{width} > Math.min(screen.width, innerWidth)")

    def type(self, selector, text):
        self._call(f"/element/{self._element(selector)}/value", text=text)

    def screenshot(self, path, whole=False):
        """With `whole`, also of what lies below the window."""
        options = {}
        if whole:
            size = self.devtools("Page.getLayoutMetrics")["cssContentSize"]
            options = {"captureBeyondViewport": True, "clip": size | {"scale": 1}}
        image = self.devtools("Page.captureScreenshot", **options)["data"]
        path.write_bytes(base64.b64decode(image))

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
