"""What a reviewer does, mostly by keyboard alone."""

import pytest
from hotel import MARKUP, WANTED
from playwright.sync_api import expect

LISTS = ["", "inbox", "modes", "episodes", "rubrics", "tasks", "training", "promotions"]


def visit(page, site, path):
    if not page.url.startswith(site.url):
        page.goto(site.run("review").split()[5])
        settle(page)
        assert "token" not in page.url
    page.goto(f"{site.url}/{path}")
    settle(page)


def settle(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    expect(page.get_by_role("alert")).to_have_count(0)


def tab_to(page, target):
    for _ in range(80):
        page.keyboard.press("Tab")
        if target.evaluate("it => it === document.activeElement"):
            return
    pytest.fail(f"the keyboard does not reach {target}")


def press(page, role, name):
    tab_to(page, page.get_by_role(role, name=name).first)
    page.keyboard.press("Enter")


def type_into(page, label, text):
    tab_to(page, page.get_by_label(label).last)
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text)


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
    visit(page, site, "rubrics")
    press(page, "link", f"missed {WANTED}")
    press(page, "button", "Add a criterion")
    type_into(page, "text", f"Is it kind? {MARKUP}")
    press(page, "button", "Save as a new version")
    expect(page.locator("ins")).to_have_text(f"+ Is it kind? {MARKUP}")
    first, second = sorted(
        (it for it in site.rows("rubrics") if it["failure_mode"] == f"missed {WANTED}"),
        key=lambda it: it["version"],
    )
    assert second["criteria"] == [
        *first["criteria"],
        {"rule": "question", "text": f"Is it kind? {MARKUP}"},
    ]
    assert (first["state"], second["state"]) == ("drafted", "approved")

    press(page, "link", "Version 1")
    expect(page.locator("del")).to_contain_text("Is it kind?")
    page.keyboard.press("a")
    expect(page.locator("h1")).to_contain_text("approved")
    assert first["id"] in {it["rubric"] for it in site.rows("modes")}


def test_an_edit_is_what_gets_approved_and_no_key_or_stale_page_undoes_it(browser, page, site):
    [rubric] = [it for it in site.rows("rubrics") if it["failure_mode"] == f"missed {WANTED}"]
    other = browser.new_page()
    for each in page, other:
        visit(each, site, f"rubrics/{rubric['id']}")
    press(page, "button", "Add a criterion")
    type_into(page, "text", "Is it kind?")
    page.locator("h1").click()
    page.keyboard.press("r")
    press(page, "button", "Approve")
    expect(page.locator("ins")).to_have_text("+ Is it kind?")

    other.keyboard.press("r")
    expect(other.locator("#notice")).to_contain_text("version 2 has been approved meanwhile")
    other.context.close()
    versions = [it for it in site.rows("rubrics") if it["mode"] == rubric["mode"]]
    assert sorted(it["state"] for it in versions) == ["approved", "drafted"]


def test_a_promotion_is_read_approved_and_rolled_back(page, site):
    [checkpoint] = site.rows("checkpoints")
    visit(page, site, "promotions")
    press(page, "link", "checkpoint-")
    expect(page.locator(".measures svg circle").first).to_be_visible()
    incumbent, candidate = (
        page.locator("section", has_text="Side by side").locator(".columns > div").all()
    )
    expect(incumbent).to_contain_text("lock(")
    expect(candidate).to_contain_text(f"{WANTED}(")
    expect(page.locator(".chain a[href^='/episodes/']").first).to_be_visible()

    type_into(page, "Your name", "intern")
    type_into(page, "Reason", MARKUP)
    press(page, "button", "Approve")
    expect(page.locator("#notice")).to_contain_text("is not in gate.approvers")
    type_into(page, "Your name", "on-call")
    press(page, "button", "Approve")
    expect(page.locator("h1")).to_contain_text("live")
    assert site.rows("status")[0]["live"][0]["checkpoint"] == checkpoint["id"]

    type_into(page, "Reason", "it is slow")
    press(page, "button", "Roll back")
    expect(page.locator("h1")).to_contain_text("rolled back")
    expect(page.locator("main")).to_contain_text(f"by on-call: {MARKUP}")
    assert [it["step"] for it in site.rows("releases")] == ["approve", "live", "rollback"]
    visit(page, site, "")
    expect(page.locator("svg text", has_text="promoted")).to_be_visible()


def test_one_key_answers_each_question_of_the_inbox(page, site):
    questions = site.rows("inbox")
    assert {it["kind"] for it in questions} == {"promotion", "rubric", "episode"}
    visit(page, site, "inbox")
    type_into(page, "Your name", "on-call")
    page.keyboard.press("Tab")
    for question in questions:
        page.keyboard.press({"promotion": "s", "rubric": "a", "episode": "f"}[question["kind"]])
        expect(page.locator(f"#notice a[href$='{question['id']}']")).to_be_visible()
        settle(page)
    expect(page.locator("main")).to_contain_text("Nothing needs you now")
    assert site.rows("status")[0]["live"]
    assert [it["label"]["failed"] for it in site.rows("episodes") if it["label"]] == [True]


def test_markup_stays_text_on_every_page_and_none_is_too_wide_for_a_phone(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    [mode] = [it for it in site.rows("modes") if it["name"] == f"missed {WANTED}"]
    quoting = {
        "episodes": MARKUP,
        f"episodes/{mode['examples'][0]}": f"No, that is wrong {MARKUP}",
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
    page.keyboard.type((guarded_site.folder / "secret").read_text())
    page.keyboard.press("Enter")
    expect(page.get_by_label("Your name")).to_have_value("on-call")
    settle(page)
    page.keyboard.press("s")
    expect(page.locator("#notice")).to_contain_text("it is live")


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
