"""Real browsers, driven as a person would."""

import shutil
import time

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = (
    "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run "
    "--disable-background-networking --disable-component-update --disable-sync"
)
DRIVERS = {"chromium": "chromedriver", "firefox": "geckodriver"}
ANSWER, BASE = ".verdict:first-child", ".verdict:last-child"
# Errors of scripts, and loads that the page's own policy has blocked.
LISTEN = """window.complaints = [];
for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"])
  addEventListener(kind, (e) => complaints.push(`${e.message ?? e.reason ?? e.blockedURI}`));"""


class Person:
    clicked = 0.0  # when, by time.monotonic

    def visit(self, server, place=""):
        self.get(f"{server.base_url}/{place}")
        self.execute_script(LISTEN)

    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def see(self, selector, text=""):
        """Wait until the page is at rest and has such an element, and give it."""

        def found(_):
            if not self.all("[aria-busy]"):
                return next((e for e in self.all(selector) if text in e.text), None)

        wait = WebDriverWait(self, 20, 0.02, [StaleElementReferenceException])
        return wait.until(found, f"No {selector} shows {text!r}.")

    def click(self, selector, text=""):
        try:
            self.see(selector, text).click()
            self.clicked = time.monotonic()
        except StaleElementReferenceException:
            self.click(selector, text)

    def press(self, *keys):
        ActionChains(self, duration=0).send_keys(*keys).perform()

    def hold(self, *keys):
        """Press the last key with the others held."""
        chain = ActionChains(self, duration=0)
        for key in keys:
            chain.key_down(key)
        for key in keys[::-1]:
            chain.key_up(key)
        chain.perform()

    def read(self, selector, text="", seconds=0.5):
        """Take as long as a person needs, so that the next press is no double one."""
        self.see(selector, text)
        time.sleep(seconds)

    def ask(self, *texts):
        """Typing takes a moment, so a click before it and one after are no double click."""
        time.sleep(max(0, self.clicked + 0.5 - time.monotonic()))
        self.see("textarea")
        for box, text in zip(self.all("textarea"), texts, strict=True):
            self.execute_script("arguments[0].value = arguments[1]", box, text)
        box.send_keys(Keys.ENTER)
        self.see(ANSWER)

    def load(self, *files):
        self.see("[type=file]").send_keys("\n".join(map(str, files)))

    def overflows(self):
        wider = "return [...document.querySelectorAll('html, main, footer')]"
        return self.execute_script(wider + ".some((e) => e.scrollWidth > e.clientWidth)")

    def complaints(self):
        return self.execute_script("return window.complaints ?? []")


class Chromium(Person, webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium") or ""
        for flag in FLAGS.split():
            options.add_argument(flag)
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))
        self.resize(1280, 900)

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)


class Firefox(Person, webdriver.Firefox):
    def __init__(self):
        options = webdriver.FirefoxOptions()
        options.binary_location = shutil.which("firefox-esr") or shutil.which("firefox") or ""
        options.add_argument("-headless")
        super().__init__(options, webdriver.FirefoxService(shutil.which("geckodriver")))
        self.resize(1280, 900)

    def resize(self, width, height):
        self.set_window_size(width, height)
