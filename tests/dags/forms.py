"""Airflow's forms in a browser."""


def log_in(browser, api, path):
    page = browser.new_page(locale="en-US", timezone_id="UTC")
    page.set_default_timeout(120_000)
    token = page.request.post(
        f"{api.address}/auth/token", data={"username": api.user, "password": api.password}
    )
    page.context.add_cookies([{"name": "_token", "value": token.json()["access_token"], "url": api.address}])
    page.goto(f"{api.address}{path}")
    return page


def open_form(page):
    """The form of the DAG whose page is open."""
    page.get_by_role("button", name="Trigger").first.click()
    form = page.get_by_role("dialog").first
    form.get_by_text("Run Parameters").wait_for()
    return form


def submit(form, button, path):
    with form.page.expect_response(
        lambda answer: answer.request.method == "POST" and answer.url.endswith(path)
    ) as sent:
        form.get_by_role("button", name=button).click()
    assert sent.value.ok, sent.value.text()


def choose_night(form, night):
    """Set both ends of a backfill's range."""
    date = form.page.get_by_placeholder("YYYY/MM/DD")
    for end in form.get_by_test_id("datetime-input").all():
        end.click()
        date.fill(night.replace("-", "/"))
        form.get_by_text("Date Range").click()
        date.wait_for(state="detached")
