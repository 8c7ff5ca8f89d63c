"""Opens HTML pages in headless Chromium, and reads what they show."""

import json

import pytest
from selenium.webdriver import Keys

from hwmon.report.formats import render
from hwmon.report.style import Style
from tests.browser import open_browser
from tests.support import wait_until

HTML = Style(format="html")
READ_TABLE = """
const table = document.querySelector(arguments[0]);
const headers = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
return [...table.tBodies].flatMap((body) => [...body.rows])
  .filter((row) => row.checkVisibility()).map((row) =>
  Object.fromEntries([...row.cells].map((cell, at) => [headers[at], arguments[1] && cell.dataset.value
    ? Number(cell.dataset.value) : cell.textContent.trim()])));
"""


class Shown:
    def __init__(self, browser):
        self.browser = browser
        self.wait()

    def wait(self):
        wait_until(
            lambda: not self.all(":is(.chosen, #locks) :is([data-rows], [data-places]), [data-frames]"),
            "the page is drawn",
        )

    def reload(self):
        self.browser.refresh()
        self.wait()

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        return [element.get_attribute("textContent").strip() for element in self.all(selector)]

    def table(self, selector, values=False):
        """Its rows, each with its text by header, or with its figures' values."""
        return self.browser.execute_script(READ_TABLE, f"{selector} table", values)

    def column(self, selector, header, values=False):
        return [row[header] for row in self.table(selector, values)]

    def press(self, selector, text):
        """By keyboard, which only works on what can take the focus."""
        self.all(selector)[self.texts(selector).index(text)].send_keys(Keys.ENTER)
        self.wait()


@pytest.fixture(scope="module")
def browser():
    with open_browser() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """show(html) opens a page. After the test, it must have logged nothing and requested nothing."""
    paths = []

    def show(html):
        paths.append(tmp_path / f"page{len(paths)}.html")
        paths[-1].write_text(html)
        browser.get(paths[-1].as_uri())
        return Shown(browser)

    yield show
    messages = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    sent = [message["params"] for message in messages if message["method"] == "Network.requestWillBeSent"]
    ours = {each["request"]["url"] for each in sent if each["documentURL"].startswith("file:")}
    assert browser.get_log("browser") == []
    assert {url.partition("#")[0] for url in ours} - {"data:,"} == {path.as_uri() for path in paths}


def page_of(whole, comparison=None):
    return render(whole, HTML, comparison, None)
