"""The page that the binary serves, in a real browser."""

import struct
from decimal import Decimal

import pytest

from harness import free_port, until
from harness.browser import Browser
from harness.bus import Bus

TOKEN = "a-token-for-the-page"
SCRIPT = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>".ljust(68, "!")
# Neither of these would survive a float.
ENERGY, COUNTER = "92.7900", str(2**64 - 3)
ODD_ID = "<i>hall #2?"
POINTS = [
    {"name": "import", "register": "holding:0", "type": "u32", "scale": Decimal("0.0001")},
    {"name": "counter", "register": "holding:200", "type": "u64"},
    {"name": "label", "register": "holding:400", "type": "string", "length": len(SCRIPT)},
    {"name": "flow", "register": "holding:600", "unit": "m³/h"},
]
FLOW = 600


class Site:
    """An agent with two devices, which answer from `registers` and are silent about the rest."""

    def __init__(self, agent, closing):
        self.agent, self.port = agent, free_port()
        self.url = f"http://127.0.0.1:{self.port}/"
        self.registers = {
            0: struct.pack(">I", 927900),
            200: struct.pack(">Q", int(COUNTER)),
            400: SCRIPT.encode(),
            FLOW: struct.pack(">H", 17),
        }
        self.bus = closing(Bus("tcp", self.answer))

    def answer(self, request):
        data = self.registers.get(request.offset)
        return data and request.reply(struct.unpack(f">{len(data) // 2}H", data))

    def start(self, broker=None, interval="1h", language="en"):
        device = {"link": "bus", "interval": interval, "points": POINTS}
        self.agent.configure(
            broker,
            gateway={"language": language},
            http={"listen": f"127.0.0.1:{self.port}", "token": TOKEN},
            links={"bus": self.bus.link | {"timeout": "500ms"}},
            devices={"shop": device | {"address": 1, "ct": 40}, ODD_ID: device | {"address": 2}},
        ).start()
        self.agent.until_state("shop", "online")


@pytest.fixture
def site(agent, closing):
    return Site(agent, closing)


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture
def page(chromium):
    chromium.resize(1100, 900)
    yield chromium
    chromium.evaluate("sessionStorage.clear()")
    chromium.open("about:blank")
    assert chromium.errors() == []


def sign_in(page, token=TOKEN):
    page.type("#token", token)
    page.click("#sign-in button")


def show_device(page, site, name="shop"):
    page.open(site.url)
    sign_in(page)
    page.click(f'#device-list [data-key="{name}"] button')
    page.until_text("#device-name", name)
    until(lambda: len(page.texts("#values li")) == len(POINTS), "the values")


def values(page):
    return dict(zip(page.texts("#values .name"), page.texts("#values .value"), strict=True))


def card_colours(page):
    """Whichever of red and green is stronger in each card's background."""
    cards = "[...document.querySelectorAll('#cards li')]"
    colours = page.evaluate(f"{cards}.map(it => getComputedStyle(it).backgroundColor)")
    channels = [[int(it) for it in colour[4:-1].split(",")] for colour in colours]
    return ["red" if red > green else "green" for red, green, _ in channels]


def test_it_needs_the_token_and_nothing_from_outside(site, page, broker):
    site.start(broker)
    page.open(site.url)
    sign_in(page, "错误")
    page.until_text("#wrong-token", "refused")
    assert "gw-01" not in page.evaluate("document.body.textContent")

    sign_in(page)
    page.until_text("#uplink-state", "Up")
    assert page.texts("#gateway") == ["gw-01"]
    urls = page.evaluate("[location.href, ...performance.getEntries().map(it => it.name)]")
    assert all(url.startswith(site.url) and TOKEN not in url for url in urls if "://" in url)

    page.open(site.url)
    page.until_text("#gateway", "gw-01")
    page.click("#sign-out")
    page.open(site.url)
    page.until_text("#sign-in", "Access token")
    assert page.texts("main") == []


def test_values_are_live_exact_and_never_markup(site, page):
    site.start(interval="200ms")
    show_device(page, site)
    assert values(page) == {"import": ENERGY, "counter": COUNTER, "label": SCRIPT, "flow": "17"}
    assert page.texts("#ratios")[0].startswith("CT 40")

    site.registers[FLOW] = struct.pack(">H", 18)
    page.until_text("#values li", "18 m³/h")

    page.click(f'#device-list [data-key="{ODD_ID}"] button')
    page.click("#items [value=label]")
    page.click("#read button")
    page.until_text("#cards p", SCRIPT)
    page.until_text("#task-list .name", ODD_ID)
    assert page.texts("#ratios") == []
    assert page.evaluate("document.querySelectorAll('body script, img, i').length") == 0
    assert page.evaluate("window.ran") is None


def test_a_partial_read_has_a_card_per_item_and_a_retry(site, page):
    site.start()
    show_device(page, site)
    flow = site.registers.pop(FLOW)
    page.click("#items [value=import]")
    page.click("#items [value=flow]")
    page.click("#read button")
    page.until_text("#task-list .state", "Partly done")
    page.until_text("#cards .state", "Failed")
    assert page.texts("#cards .name") == ["import", "flow"]
    assert card_colours(page) == ["green", "red"]
    assert "No reply" in page.texts("#cards p")[1]
    assert page.texts("#cards button") == ["Retry"]

    site.registers[FLOW] = flow
    site.bus.requests.clear()
    page.click("#cards [data-key=flow] button")
    page.until_text("#cards p", "17 m³/h")
    assert card_colours(page) == ["green", "green"]
    assert [request.offset for request in site.bus.requests if request.unit == 1] == [FLOW]
    page.until_text("#task-list .state", "Done")


def test_on_a_phone_in_chinese_through_a_restart(site, page):
    site.start(interval="200ms", language="zh")
    page.resize(360, 740)
    show_device(page, site)
    assert page.texts("#read button") == ["抄读"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    # Without a broker the backlog grows, so the line must rise.
    plot = "Array.from(document.querySelector('#plot-line').points, it => it.y)"
    until(lambda: (heights := page.evaluate(plot))[-1] < heights[0], "the plot to rise")

    site.agent.stop()
    page.until_text("#unreachable", "网关无响应")
    site.registers[FLOW] = struct.pack(">H", 19)
    site.agent.start()
    page.until_text("#values li", "19 m³/h")
    until(lambda: not page.texts("#unreachable"), "the warning to go")

    page.click("#language")
    assert page.texts("#read button") == ["Read"]
