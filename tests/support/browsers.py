"""Stock Chromium and Firefox through Selenium, used as a player would: by keys, clicks and taps."""

import os
import shutil
import time
from urllib.parse import parse_qsl, urlsplit

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput

PATIENCE = 60  # seconds; only a failing test waits that long
CHROMIUM_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*",
)
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "extensions.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
    "dom.navigation.navigationRateLimit.count": 0,  # tests change the address faster than any player
}
# Runs before each page's own scripts. Anything that the page loaded from elsewhere would violate its policy.
WATCH = """() => {
  for (const type of ["click", "contextmenu"]) addEventListener(type, () => (window.landed = true), true);
  window.faults = [];
  addEventListener("error", (event) => faults.push(event.message ?? "failed to load"), true);
  addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
  addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));
}"""
# The middle of the first element that fits, once it is scrolled into view. None while it is absent or covered.
AIM = """(selector, text) => {
  const node = [...document.querySelectorAll(selector)].find((node) => !text || node.textContent === text);
  if (!node) return null;
  window.landed = false;
  node.scrollIntoView({ block: "nearest" });
  const { left, top, width, height } = node.getBoundingClientRect();
  const point = [Math.round(left + width / 2), Math.round(top + height / 2)];
  return node.contains(document.elementFromPoint(...point)) ? point : null;
}"""


def _program(*names):
    """Naming every program keeps Selenium from downloading any."""
    for name in names:
        if path := shutil.which(name):
            return path
    pytest.fail(f"The browser tests need {names[0]} on PATH. .ci/run shows how to install it.", pytrace=False)


def start(browser):
    if browser == "chromium":
        options = webdriver.ChromeOptions()
        options.binary_location = _program("chromium")
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        for flag in (*CHROMIUM_FLAGS, *(["--no-sandbox"] if as_root else [])):
            options.add_argument(flag)
        launch, service = webdriver.Chrome, webdriver.ChromeService(_program("chromedriver"))
    else:
        options = webdriver.FirefoxOptions()
        options.binary_location = os.path.realpath(_program("firefox-esr", "firefox"))
        options.add_argument("--headless")
        options.preferences.update(FIREFOX_PREFERENCES)
        launch, service = webdriver.Firefox, webdriver.FirefoxService(_program("geckodriver"))
    options.enable_bidi = True
    driver = launch(options, service)
    driver.script.add_preload_script(WATCH)
    return driver


def eventually(read, expected=None):
    """Waits until `read()` is the expected value, or with none, any true one. Returns it."""
    deadline = time.monotonic() + PATIENCE
    while not ((found := read()) if expected is None else (found := read()) == expected):
        if time.monotonic() > deadline:
            assert found == expected and found
        time.sleep(0.02)
    return found


class Tab:
    """The advisor's page. An action returns once the page has its answer, unless the server is `away`."""

    def __init__(self, driver, address):
        self.driver, self.address = driver, address
        self.away = False

    def run(self, function, *arguments):
        return self.driver.execute_script(f"return ({function})(...arguments)", *arguments)

    def each(self, selector, function):
        return self.run(f"(selector) => [...document.querySelectorAll(selector)].map({function})", selector)

    def texts(self, selector):
        return self.each(selector, "(node) => node.textContent")

    def text(self, selector):
        return "".join(self.texts(selector))

    def value(self, selector):
        return self.each(selector, "(node) => node.value")[0]

    def fields(self):
        return dict(parse_qsl(urlsplit(self.run("() => location.href")).query))

    def expect(self, selector, *texts):
        eventually(lambda: self.texts(selector), list(texts))

    def expect_part(self, selector, part):
        eventually(lambda: part if part in (text := self.text(selector)) else text, part)

    def settle(self):
        if not self.away:
            eventually(lambda: self.texts("[aria-busy=true], #trouble:not(:empty)"), [])

    def resize(self, width, height):
        viewport = {"width": width, "height": height}
        self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=viewport)
        eventually(lambda: self.run("() => [innerWidth, innerHeight]"), [width, height])

    def open(self, path="/"):
        self.driver.get(path if path.startswith("http") else self.address + path)
        self.settle()

    def type(self, *keys):
        """A line break is Enter."""
        ActionChains(self.driver).send_keys("".join(keys).replace("\n", Keys.RETURN)).perform()
        self.settle()

    def chord(self, modifier, key):
        ActionChains(self.driver).key_down(modifier).send_keys(key).key_up(modifier).perform()
        self.settle()

    def click(self, selector, text=None, *, button=0, times=1, pointer="mouse"):
        """On the first element that fits, and has exactly that text if one is given."""
        point = eventually(lambda: self.run(AIM, selector, text))
        actions = ActionBuilder(self.driver, mouse=PointerInput(pointer, pointer), duration=0)
        actions.pointer_action.move_to_location(*point)
        for _ in range(times):
            actions.pointer_action.pointer_down(button).pointer_up(button)
        actions.perform()
        eventually(lambda: self.run("() => window.landed"))  # a tap becomes a click a moment later
        self.settle()

    def tap(self, selector, text=None):
        self.click(selector, text, pointer="touch")

    def select(self, selector, value):
        self.driver.find_element("css selector", f"{selector} [value='{value}']").click()
        self.settle()
