"""The status page in headless Chromium, driven through WebDriver."""

import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

from stage import BUILD, Stage, fetch_json, free_address, wait_for

MARKUP = "<img src=x onerror=alert(1)>`<b>"
FLAGS = [
    "--headless",
    "--no-sandbox",  # which refuses to run as root
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--hide-scrollbars",
]


class Browser:
    def __init__(self, stage):
        _, port = stage.start(
            "chromedriver", ["chromedriver", "--port=0"], r"successfully on port (\d+)"
        )
        self.url = f"http://127.0.0.1:{port}/session"
        wanted = {
            "goog:chromeOptions": {"binary": shutil.which("chromium"), "args": FLAGS},
            "goog:loggingPrefs": {"browser": "ALL"},
        }
        session = self.post("", capabilities={"alwaysMatch": wanted})
        self.url += "/" + session["sessionId"]
        stage.callback(fetch_json, self.url, method="DELETE")

    def post(self, path, **body):
        return fetch_json(self.url + path, json.dumps(body).encode())["value"]

    def value(self, expression):
        return self.post("/execute/sync", script=f"return {expression}", args=[])

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1}
        self.post(
            "/goog/cdp/execute",
            cmd="Emulation.setDeviceMetricsOverride",
            params={**size, "mobile": False},
        )

    def text(self, selector):
        nodes = f"[...document.querySelectorAll('{selector}')]"
        return "\n".join(self.value(f"{nodes}.map((node) => node.textContent)"))

    def await_text(self, selector, text):
        wait_for(f"{text} in {selector}", lambda: text in self.text(selector))

    def await_curve(self, chart, length):
        """Waits for that many points, not all on one level."""
        curve = f"document.querySelector('#{chart} .curve')"

        def drawn():
            levels = self.value(f"[...{curve}?.points ?? []].map((point) => point.y)")
            return len(levels) >= length and len(set(levels)) > 1

        wait_for(f"the chart of {chart}", drawn)


def test(stage, browser):
    group = f"<i>{stage.topic}"
    weir, url = stage.start_weir(group)
    browser.post("/url", url=url)
    browser.await_text("#diagnosis", "No bottleneck")
    assert browser.text("h1") == group

    orders = [f"{i}\tsleep={i // 20}" for i in range(600)]
    stage.produce([f"{MARKUP}\tfail", "b\treject", *orders])
    for chart in ("throughput", "lag", "latency"):
        browser.await_curve(chart, 3)
    browser.await_text("#lanes", "Handled600")
    browser.await_text("#events", "1 record dead-lettered")
    browser.await_text("#diagnosis", "A poison record")
    assert browser.text("#partitions td:first-child").count(stage.topic) == 6
    assert MARKUP in browser.text("#diagnosis")
    assert MARKUP in browser.text("#partitions")
    assert MARKUP in browser.text("#tenants td:first-child")
    assert browser.value("document.querySelectorAll('img, i').length") == 0

    assert browser.value("document.getElementById('routes-card').hidden")
    with (stage.folder / "runtime.conf").open("a") as config:
        config.write("\n[route.refunds]\nwhen = key is refund\n")
    browser.await_text("#routes", "refundsmain0 of")
    stage.produce(["refund\tsleep=1"])
    browser.await_text("#routes tr:first-child td:nth-child(5)", "1")
    pause = [BUILD / "weir", "pause", "--route", "refunds", "-c", stage.folder / "runtime.conf"]
    subprocess.run(pause, check=True)
    browser.await_text("#routes", "paused")
    browser.await_text("#diagnosis", "route refunds Paused by command")

    loaded = browser.value("performance.getEntriesByType('resource').map((r) => r.name)")
    assert set(loaded) == {f"{url}/{name}" for name in ("page.css", "page.js", "status")}
    assert browser.post("/se/log", type="browser") == []

    browser.resize(380, 800)
    wait_for(
        "the page to fit a phone",
        lambda: browser.value("document.documentElement.scrollWidth") <= 380,
    )
    weir.terminate()
    browser.await_text("#state", "no answer")
    print("the status page passes")


def answers(url):
    try:
        return fetch_json(url + "status")
    except OSError:
        return None


def photograph(stage, browser, path):
    demo = [BUILD / "weir", "demo", "--stay", "--listen", free_address()]
    _, url = stage.start("demo", demo, r"In a browser: +(\S+)")
    wait_for("the demo's port", lambda: answers(url))
    browser.resize(1280, 900)
    browser.post("/url", url=url)
    browser.await_curve("throughput", 30)
    browser.resize(1280, browser.value("document.body.scrollHeight"))
    picture = fetch_json(browser.url + "/screenshot")["value"]
    path.write_bytes(base64.b64decode(picture))


with Stage() as stage:
    if sys.argv[1:2] == ["--screenshot"]:
        photograph(stage, Browser(stage), Path(sys.argv[2]))
    else:
        test(stage, Browser(stage))
