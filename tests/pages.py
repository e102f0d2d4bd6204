"""Browser checks that every page of a report must pass."""

A4_CONTENT_WIDTH = 688  # 210 mm less two margins of 14 mm, in CSS pixels
LIST_CLIPPED_ELEMENTS = """() => [...document.querySelectorAll("table, .figure > *")]
  .filter((element) => element.getBoundingClientRect().right > innerWidth + 1)
  .map((element) => element.textContent.slice(0, 80))"""


def wait_until_loaded(page):
    page.wait_for_selector("body:not([aria-busy=true])")
    return page


def list_accessibility_violations(page):
    from axe_playwright_python.sync_playwright import Axe  # absent where no browser test runs

    violations = Axe().run(page).response["violations"]
    return [(violation["id"], violation["nodes"][0]["html"][:200]) for violation in violations]


def assert_page_is_accessible(page):
    """Check the current view with axe-core in both themes, at 390 px, and at the width of an A4 printout."""
    original_size = page.viewport_size
    violations = list_accessibility_violations(page)
    assert violations == [], violations

    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 390, "height": 800})
    violations = list_accessibility_violations(page)
    assert violations == [], violations
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != "rgb(255, 255, 255)"
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert all(link.is_visible() for link in page.locator(".bar .links a").all())

    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_CONTENT_WIDTH, "height": 1000})
    clipped_elements = page.evaluate(LIST_CLIPPED_ELEMENTS)
    assert clipped_elements == [], clipped_elements

    page.emulate_media(media="screen", color_scheme="light")
    page.set_viewport_size(original_size)
