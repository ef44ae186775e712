"""Pages in a real Chromium."""

import pytest

from .parts import need, program

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def open_page():
    """Shows HTML. The page's `requests` and `dialogs` list what it fetched and what its scripts raised."""
    from playwright.sync_api import sync_playwright

    chromium = need(
        program("chromium") or program("google-chrome"), "needs a browser: install chromium or google-chrome"
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_OFFLINE)

        def show(html):
            page = browser.new_page(viewport={"width": 1200, "height": 900})
            page.fetched, page.dialogs = [], []
            page.on("request", lambda request: page.fetched.append(request.url))
            page.on("dialog", lambda dialog: (page.dialogs.append(dialog.message), dialog.dismiss()))
            page.set_content(html)
            return page

        yield show
        browser.close()
