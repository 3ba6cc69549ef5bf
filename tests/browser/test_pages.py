"""What a reviewer does, mostly by keyboard alone."""

from hotel import MARKUP, WANTED
from playwright.sync_api import expect
from reviewer import confirm, press, settle, type_into, visit

LISTS = [
    "",
    "usage",
    "inbox",
    "modes",
    "episodes",
    "lessons",
    "rubrics",
    "tasks",
    "training",
    "promotions",
]


def missed(site, noun, key):
    """The default agent's records of its main failure mode."""
    rows = site.rows(noun)
    return [it for it in rows if it[key] == f"missed {WANTED}" and it["agent"] == "default"]


def test_an_episode_is_found_and_labelled(page, site):
    visit(page, site, "episodes")
    type_into(page, "Text", "IN ROOM 123")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    press(page, "link", "in room 123")
    expect(page.locator(".turn.blamed")).to_contain_text(['lock({"room": 123})'])
    expect(page.locator(".turn.blamed .finding").first).to_contain_text("corrected")

    page.keyboard.press("g")
    expect(page.get_by_role("button", name="It went well")).to_have_attribute(
        "aria-pressed", "true"
    )
    site.run("run", "mine")
    [episode] = [it for it in site.rows("episodes") if it["label"]]
    assert episode["external_id"].startswith("123 ")
    assert episode["label"] == {"failed": False, "source": "person"}
    assert episode["failure_score"] < 0.5


def test_a_rubric_is_edited_and_compared_and_an_earlier_version_approved(page, site):
    visit(page, site, "rubrics?agent=default")
    press(page, "link", f"missed {WANTED}")
    press(page, "button", "Add a criterion")
    type_into(page, "text", f"Is it kind? {MARKUP}")
    press(page, "button", "Save as a new version")
    confirm(page, "Your criteria become a new version")
    expect(page.locator("ins")).to_have_text(f"+ Is it kind? {MARKUP}")
    first, second = sorted(missed(site, "rubrics", "failure_mode"), key=lambda it: it["version"])
    assert second["criteria"] == [
        *first["criteria"],
        {"rule": "question", "text": f"Is it kind? {MARKUP}"},
    ]
    assert (first["state"], second["state"]) == ("drafted", "approved")

    press(page, "link", "Version 1")
    expect(page.locator("del")).to_contain_text("Is it kind?")
    page.keyboard.press("a")
    confirm(page, "This version stays in use")
    expect(page.locator("h1")).to_contain_text("approved")
    assert first["id"] in {it["rubric"] for it in site.rows("modes")}


def test_an_edit_is_what_gets_approved_and_no_key_or_stale_page_undoes_it(page, other, site):
    [rubric] = missed(site, "rubrics", "failure_mode")
    for each in page, other:
        visit(each, site, f"rubrics/{rubric['id']}")
    press(page, "button", "Add a criterion")
    type_into(page, "text", "Is it kind?")
    page.locator("h1").click()
    page.keyboard.press("r")
    press(page, "button", "Approve")
    confirm(page, "Save as a new version?")
    expect(page.locator("ins")).to_have_text("+ Is it kind?")

    other.keyboard.press("r")
    other.get_by_role("button", name="Retire it").click()
    expect(other.get_by_role("dialog")).to_contain_text("version 2 has been approved meanwhile")
    versions = [it for it in site.rows("rubrics") if it["mode"] == rubric["mode"]]
    assert sorted(it["state"] for it in versions) == ["approved", "drafted"]


def test_one_key_answers_each_question_of_the_inbox(page, site):
    questions = [it for it in site.rows("inbox") if it["agent"] == "default"]
    assert {it["kind"] for it in questions} >= {"promotion", "rubric"}
    [doubt] = [it for it in site.rows("doubts") if it["agent"] == "default"]
    questions = [it for it in questions if it["kind"] != "episode"]
    visit(page, site, "inbox?agent=default")
    for question in [*questions, {"kind": "episode", "id": doubt["episode"]}]:
        page.keyboard.press({"promotion": "s", "rubric": "a", "episode": "f"}[question["kind"]])
        if question["kind"] == "promotion":
            type_into(page, "Reason", "it is better")
            type_into(page, "Your name", "on-call")
            page.keyboard.press("Enter")
            expect(page.get_by_role("heading", name="Is this the right rubric")).to_be_visible()
        expect(page.locator(f"#notice a[href$='{question['id']}']")).to_be_visible()
        settle(page)
    expect(page.locator("main")).to_contain_text("Nothing needs you now")
    assert site.rows("status")[0]["live"]
    assert [it["label"]["failed"] for it in site.rows("episodes") if it["label"]] == [True]


def test_markup_stays_text_on_every_page_and_none_is_too_wide_for_a_phone(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    [mode] = missed(site, "modes", "name")
    quoting = {
        "episodes": MARKUP,
        f"episodes/{mode['examples'][0]}": f"No, that is wrong {MARKUP}",
        "episodes?text=onerror": "<img src=x onerror=alert(1)>",
        "lessons": MARKUP,
        "modes": WANTED,
        f"modes/{mode['id']}": MARKUP,
        "rubrics": f"calls {WANTED}",
        f"rubrics/{mode['rubric']}": f"calls {WANTED}",
        "tasks": MARKUP,
        f"tasks/{site.rows('tasks')[0]['id']}": MARKUP,
        f"promotions/{site.rows('checkpoints')[0]['id']}": MARKUP,
    }
    for path in {*LISTS, *quoting}:
        visit(page, site, path)
        expect(page.locator("main")).to_contain_text(quoting.get(path, ""))
        assert page.locator("main :is(img, script, b)").count() == 0, path
        assert page.locator("html").evaluate("it => it.scrollWidth") <= 360, path
    visit(page, site, f"episodes/{mode['examples'][0]}")
    expect(page.locator(".finding q", has_text="<img").first).to_be_visible()


def test_each_empty_page_says_what_would_fill_it(page, empty_site):
    for path in LISTS:
        visit(page, empty_site, path)
        expect(page.locator(".empty").first).to_be_visible()
    visit(page, empty_site, "")
    expect(page.locator(".attention")).to_contain_text("No traffic has come")
    page.goto(f"{empty_site.url}/episodes/%3Cb%3Enone")
    expect(page.get_by_role("alert")).to_contain_text('There is no episode "<b>none"')


def test_a_refused_token_is_asked_for_again_and_the_right_one_signs(page, guarded_site):
    page.add_init_script("sessionStorage['outrigger-token'] ??= 'stale'")
    page.goto(f"{guarded_site.url}/inbox")
    expect(page.get_by_role("dialog")).to_contain_text("That token was refused")
    page.keyboard.type((guarded_site.folder / "on-call").read_text())
    page.keyboard.press("Enter")
    settle(page)
    page.keyboard.press("s")
    expect(page.get_by_label("Your name")).to_have_value("on-call")
    page.keyboard.type("it is better")
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("is approved, and live")


def test_another_sites_page_can_neither_read_nor_act(browser, site, upstream):
    [checkpoint] = site.rows("checkpoints")
    order = {"act": "approve", "checkpoint": checkpoint["id"], "by": "on-call", "reason": "forged"}
    page, statuses = browser.new_page(), []
    page.goto(upstream)
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")
    session.on("Network.responseReceivedExtraInfo", lambda it: statuses.append(it["statusCode"]))
    attempts = """async ([api, order]) => {
        const blind = (route, request) => fetch(`${api}/${route}`, { mode: "no-cors", ...request });
        await blind("backup").catch(() => {});
        await blind("releases", { method: "POST", body: JSON.stringify(order) }).catch(() => {});
        return fetch(`${api}/episodes`).then(() => "read", () => "refused");
    }"""
    assert page.evaluate(attempts, [f"{site.url}/api/v1", order]) == "refused"
    page.context.close()
    assert statuses.count(401) == 3
    assert not site.rows("releases")
