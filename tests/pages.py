"""Opening a report in the browser."""

SYMBOL = "</script><b>"


def opened(browser, report, width=1280):
    """Return the page once it is drawn, and a list that gains each request, console message and error."""
    file = report.save("out").resolve() / "report.html"
    events = []

    def note_outside_request(request):
        if request.url != file.as_uri() and not request.url.startswith("blob:"):
            events.append(request.url)

    page = browser.new_page(viewport={"width": width, "height": 1400}, has_touch=width < 500)
    page.on("request", note_outside_request)
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.goto(file.as_uri())
    if report.kind == "run":
        page.wait_for_selector("body[data-ready]")
    page.wait_for_selector("[aria-busy=true]", state="detached")
    return page, events
