import contextlib
from urllib.parse import quote

import pytest

from harness.browser import DESKTOP, Browser
from harness.plaza import TOKENS, Plaza


class Page(Browser):
    def sign_in(self, token):
        self.type("#token", token)
        self.click("#sign-in button.primary")

    def enter(self, url, *path, token="token"):
        self.open(url + address(path))
        self.sign_in(TOKENS[token])
        self.until_text(".shell header", "gw-01")

    def go(self, *path, query=""):
        self.evaluate("location.hash = arguments[0]", address(path) + query)

    def confirm(self):
        self.click("dialog button[type=submit]")

    @contextlib.contextmanager
    def in_the_dark(self):
        dark = {"name": "prefers-color-scheme", "value": "dark"}
        self.devtools("Emulation.setEmulatedMedia", features=[dark])
        try:
            yield
        finally:
            self.devtools("Emulation.setEmulatedMedia", features=[])

    def places(self, selector):
        found = "[...document.querySelectorAll(arguments[0])]"
        place = (
            "it => [it.href ?? it.id, it.getBoundingClientRect().x, it.getBoundingClientRect().y]"
        )
        return self.evaluate(f"{found}.map({place})", selector)


def address(path):
    return "#/" + "/".join(quote(it, "") for it in path)


@pytest.fixture
def plaza(agent, closing):
    return Plaza(agent, closing)


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    browser = Page(tmp_path_factory.mktemp("browser"))
    browser.devtools("Emulation.setTimezoneOverride", timezoneId="UTC")
    yield browser
    browser.close()


@pytest.fixture
def page(chromium):
    chromium.resize(*DESKTOP)
    yield chromium
    chromium.evaluate("sessionStorage.clear()")
    chromium.open("about:blank")
    assert chromium.errors() == []
