"""The local page of a large site."""

import asyncio
import time

from bench.terminals import Concentrator
from harness import free_port
from harness.browser import PHONE, Browser

TOKEN = "the-benchmarks-token"
# By the page's own clock, so that asking the browser is not part of the figure.
UNTIL_SHOWN = """new Promise(done => {
    const look = () => document.querySelector(arguments[0]) ? done(performance.now()) : again();
    const again = () => requestAnimationFrame(look);
    again();
})"""
SEARCH = """(input => {
    input.value = arguments[0];
    input.dispatchEvent(new Event("input"));
    return performance.now();
})(document.querySelector("[type=search]"))"""


def page(rig):
    """5,000 terminals with a meter each, of which one is offline, in Chromium at a phone's size."""
    count, port, http = rig.scaled(5000, 2), free_port(), free_port()
    fleet = [Concentrator(port, it + 1) for it in range(count)]
    meter = {"link": "net", "history": [], "ct": 40}
    devices = {
        f"meter-{number}": meter
        | it.keys
        | {"name": f"商铺 {number}", "groups": [f"{number % 9}F"]}
        for number, it in enumerate(fleet)
    }
    gateway = rig.gateway().configure(
        http={"listen": f"127.0.0.1:{http}", "token": TOKEN},
        links={"net": {"protocol": "dlt376", "listen": f"127.0.0.1:{port}"}},
        devices=devices,
    )
    gateway.start()
    browser = rig.own(Browser(rig.directory()))

    async def measure():
        await asyncio.gather(*(it.dial() for it in fleet[:-1]))
        await asyncio.gather(*(it.report() for it in fleet[:-1]))
        # By then the agent has given back what its start has left free.
        await asyncio.sleep(rig.scaled(35.0, 0.5))
        found = await asyncio.to_thread(
            browse, browser, gateway, f"http://127.0.0.1:{http}/", count
        )
        for it in fleet[:-1]:
            it.transport.abort()
        return found

    return asyncio.run(measure())


def browse(browser, gateway, url, count):
    def load(place, selector):
        browser.open("about:blank")
        browser.open(url + place)
        return browser.evaluate(UNTIL_SHOWN, selector) / 1000

    def peak_since(resident):
        return gateway.mib("VmHWM") - resident

    resident = gateway.forget_peak()
    browser.resize(*PHONE)
    browser.open(url)
    browser.evaluate("sessionStorage.setItem('token', arguments[0])", TOKEN)
    found = {"overview, with its problem: s": load("", "#problems a[href*=meter]")}
    found["list of devices: s"] = load("#/devices", "#devices td a")
    began = browser.evaluate(SEARCH, f"meter-{count - 2}")
    only = f"#devices tr:only-child a[href$='meter-{count - 2}']"
    found["a search: s"] = (browser.evaluate(UNTIL_SHOWN, only) - began) / 1000
    found["a device: s"] = load("#/devices/meter-0", "#values tr")
    found["its chart: s"] = load("#/devices/meter-0/history?point=energy_import", "#course canvas")
    load("#/events", "#events td")
    found["agent: more MiB at the peak"] = peak_since(resident)

    load("#/devices", "#devices td a")
    cpu, began = gateway.cpu_seconds(), time.monotonic()
    time.sleep(max(0.2, count / 150))
    share = (gateway.cpu_seconds() - cpu) / (time.monotonic() - began)
    found["agent, with the list open: % of a core"] = 100 * share

    resident = gateway.forget_peak()
    load("#/report", "main .table, main .empty:not(.waiting)")
    return found | {"agent, for a report: more MiB at the peak": peak_since(resident)}
