"""Headless browsers for tests. Import the three fixtures into a test module."""

import shutil

import pytest

#: The Debian package of each, and how Playwright launches it. The `moz-firefox` channel drives a
#: stock Firefox over WebDriver BiDi.
BROWSERS = {"chromium": ("chromium", None), "firefox": ("firefox-esr", "moz-firefox")}
#: Playwright misses a page that returns from Firefox's cache, and spare processes only take time.
FIREFOX_PREFERENCES = {
    "browser.sessionhistory.max_total_viewers": 0,
    "dom.ipc.processPrelaunch.enabled": False,
}


@pytest.fixture(scope="module")
def browser(request):
    """Chromium, unless the module parametrises it with the keys of `BROWSERS`.

    It is closed after each module, because Playwright keeps an event loop running meanwhile.
    """
    playwright = pytest.importorskip("playwright.sync_api", reason="pip install playwright")
    name = getattr(request, "param", "chromium")
    package, channel = BROWSERS[name]
    executable = shutil.which(package) or pytest.skip(f"apt-get install {package}")
    with playwright.sync_playwright() as driver:
        launched = getattr(driver, name).launch(
            executable_path=executable, channel=channel, firefox_user_prefs=FIREFOX_PREFERENCES
        )
        try:
            context = launched.new_context(offline=True)
        except playwright.Error as error:
            if "unknown command" not in error.message:
                raise
            pytest.skip(f"{package} needs the version of Playwright that setup.cfg gives")
        yield context
        launched.close()


@pytest.fixture(scope="module")
def shared_tab(browser):
    """One tab for a module's tests, since Firefox takes a second to open one."""
    page = browser.new_page()
    page.problems = []

    def on_console(message):
        if message.type == "error":
            page.problems.append(f"console: {message.text}")

    def on_dialog(dialog):
        page.problems.append(f"alert: {dialog.message}")
        dialog.dismiss()

    def on_request(request):
        if not request.url.startswith(("file:", "data:", "blob:", "about:")):
            page.problems.append(f"request: {request.url}")

    page.on("console", on_console)
    page.on("dialog", on_dialog)
    page.on("request", on_request)
    page.on("pageerror", lambda error: page.problems.append(f"error: {error}"))
    return page


@pytest.fixture
def page(shared_tab):
    """A tab with no network. `page.problems` lists its errors, alerts and attempted requests."""
    shared_tab.problems.clear()
    shared_tab.set_viewport_size({"width": 1280, "height": 720})
    return shared_tab
