"""Real Chromium, driven as a person would."""

import shutil

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = (
    "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run "
    "--disable-background-networking --disable-component-update --disable-sync"
)


class Browser(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium") or ""
        for flag in FLAGS.split():
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))
        self.resize(1280, 900)

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def see(self, selector, text=""):
        """Wait until the page is at rest and has such an element, and give it."""

        def found(_):
            if not self.all("[aria-busy]"):
                return next((e for e in self.all(selector) if text in e.text), None)

        wait = WebDriverWait(self, 30, 0.02, [StaleElementReferenceException])
        return wait.until(found, f"No {selector} shows {text!r}.")

    def press(self, *keys):
        self.switch_to.active_element.send_keys(*keys)

    def overflows(self):
        return self.execute_script("return document.documentElement.scrollWidth > innerWidth")

    def complaints(self):
        """Give the errors of scripts and the blocked loads since the last call."""
        return [e["message"] for e in self.get_log("browser") if e["source"] != "network"]
