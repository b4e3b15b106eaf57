"""The dashboard's pages, in headless Chromium."""

import os
import shutil

import pytest
from harness import Pool, wait_for
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from test_web import ANY_PORT, BUILD, MARKUP, run_with_a_failure
from web import crowd_of, logged_in

PAGES = ["jobs", "machines", "harvest", "forecasts", "pool"]
PHONE_WIDTH = 360


class Browser:
    def __init__(self, profile):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in ("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking",
                     "disable-component-update", "disable-sync", "disable-dev-shm-usage", "no-proxy-server",
                     "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", f"user-data-dir={profile}",
                     *(["no-sandbox"] if os.geteuid() == 0 else [])):
            options.add_argument(f"--{flag}")
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)

    def set_width(self, width):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                    {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False})

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def count(self, selector):
        return self.evaluate(f"document.querySelectorAll('{selector}').length")

    def text_of(self, page):
        wait_for(lambda: self.evaluate("document.querySelector('main').dataset.page") == f"#{page}", page)
        return self.evaluate("document.body.innerText")

    def follow(self, link):
        self.driver.get("about:blank")
        self.complaints()
        self.driver.get(link)
        return self.text_of("pool")

    def show(self, page):
        self.evaluate(f"location.hash = '{page}'")
        return self.text_of(page)

    def complaints(self):
        """Errors of scripts, of requests, and against the content security policy."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]


@pytest.fixture(scope="module")
def chromium(top):
    browser = Browser(top / "chromium")
    yield browser
    browser.driver.quit()


@pytest.fixture
def pool(programs, folder, chromium):
    chromium.set_width(1200)
    with Pool(programs, folder, options=ANY_PORT) as pool:
        yield pool
        chromium.driver.get("about:blank")


def test_an_empty_pool_says_what_to_do_and_logging_out_hides_it(pool, chromium):
    link = pool.add_user("ann").out("dashboard").strip()
    assert "fallow-agentd --join" in chromium.follow(link)
    assert chromium.driver.current_url.endswith("/#pool") and chromium.evaluate("document.cookie") == ""
    for page, words in zip(PAGES, ("fallow run", "no machines yet", "None yet", "none has come due", "no forecast")):
        text = chromium.show(page)
        assert words in text and "NaN" not in text and "undefined" not in text
    assert chromium.complaints() == []

    chromium.evaluate("document.getElementById('logout').click()")
    wait_for(lambda: "You are not logged in" in chromium.text_of("pool"))
    assert "has been used" in chromium.follow(link)


def test_a_pool_of_500_fills_every_page_and_fits_a_phone(pool, chromium):
    root = pool.add_user("root", "admin")
    with crowd_of(BUILD, pool, 500, 3600):
        job = root.detach("--any-version", "true", stdin=b"x\n" * 1000)
        visitor = logged_in(root)
        wait_for(lambda: visitor.get("pool")["running"] >= 1000 and visitor.get("pool")["week"]["machines"] == 500)

        assert "100 yielding to owners" in chromium.follow(root.out("dashboard").strip())
        assert chromium.count(".field i") == 500 and chromium.count(".chart .area") == 1
        assert "desk-500" in chromium.show("machines")
        assert f"Job {job} is running" in chromium.show(f"jobs/{job}")
        assert chromium.count(".gantt .running") > 50

        chromium.set_width(PHONE_WIDTH)
        for page in (*PAGES, f"jobs/{job}"):
            assert "NaN" not in chromium.show(page)
            assert chromium.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH
        origins = chromium.evaluate("performance.getEntriesByType('resource').map(each => new URL(each.name).host)")
        assert set(origins) == {visitor.link.netloc} and chromium.complaints() == []


def test_names_commands_and_output_stay_text(pool, chromium):
    root = pool.add_user("root", "admin")
    root.work = root.work / "<img src=x>"
    root.work.mkdir()
    with crowd_of(BUILD, pool, 1, 0.01, MARKUP):
        run_with_a_failure(root)
        root.call("run", "--any-version", "echo", "`<img src=x>`", ":::", "a")
        chromium.follow(root.out("dashboard").strip())
        for page, words in (("machines", MARKUP.strip()), ("jobs", "`<img src=x>`"), ("jobs/1", "fail" + MARKUP),
                            ("jobs/2", "/<img src=x>"), ("harvest", "root")):
            assert words in chromium.show(page)
            assert chromium.count("main img") == 0
        assert chromium.complaints() == []
