"""Each act says what it will do, and can be undone."""

from hotel import WANTED, WRONG, corrected
from playwright.sync_api import expect
from reviewer import choose_agent, click, confirm, settle, sign_in, visit


def ids(site, noun):
    return {it["id"] for it in site.rows(noun)}


def open_rubric(page, site):
    visit(page, site, "rubrics?agent=default")
    click(page, f"missed {WANTED}", "link")
    expect(page.locator("h1")).to_contain_text("drafted")
    settle(page)


def test_retiring_a_rubric_counts_its_tasks_first_and_is_undone(page, site):
    tasks = ids(site, "tasks")
    open_rubric(page, site)
    page.keyboard.press("r")
    expect(page.get_by_role("dialog")).to_contain_text("This takes 60 tasks out of use")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert ids(site, "tasks") == tasks

    click(page, "Retire")
    confirm(page, "left with no rubric")
    expect(page.locator("h1")).to_contain_text("retired")
    assert len(tasks - ids(site, "tasks")) == 60
    click(page, "Undo retiring it")
    confirm(page, "Version 1 is in use again, as drafted")
    expect(page.locator("h1")).to_contain_text("drafted")
    site.run("run", "synthesize")
    assert ids(site, "tasks") == tasks


def test_an_unchanged_rubric_is_not_saved_and_an_edit_is_undone(page, site):
    rubrics, tasks = site.rows("rubrics"), ids(site, "tasks")
    open_rubric(page, site)
    click(page, "Save as a new version")
    expect(page.locator("#notice")).to_contain_text("Nothing has changed")
    assert (site.rows("rubrics"), ids(site, "tasks")) == (rubrics, tasks)

    click(page, "Add a criterion")
    page.get_by_label("text").last.fill("Is it kind?")
    click(page, "Save as a new version")
    confirm(page, "This takes 60 tasks out of use")
    click(page, "Undo this edit")
    confirm(page, "Version 1 is in use again")
    expect(page.locator("main")).to_contain_text("Version 2, written by a person, is not in use")
    assert {it["rubric"] for it in site.rows("modes")} >= {it["id"] for it in rubrics}


def test_the_inbox_reaches_every_question_and_each_names_its_agent(page, site):
    total = site.rows("status")[0]["questions"]
    assert total > 30
    visit(page, site, "inbox")
    seen = {}
    for place in range(1, total + 1):
        expect(page.locator("main")).to_contain_text(f"Question {place} of {total}")
        settle(page)
        record = page.get_by_role("link", name="Open it in full").get_attribute("href")
        seen[record] = page.locator("h2 .agent").inner_text()
        page.keyboard.press("j")
    assert len(seen) == total
    doubts = {f"/episodes/{it['episode']}": it["agent"] for it in site.rows("doubts")}
    assert doubts.items() <= seen.items()

    click(page, "Open it in full", "link")
    expect(page.locator("h1")).to_contain_text("Episode")
    page.go_back(wait_until="commit")
    expect(page.locator("main")).to_contain_text(f"Question {total} of {total}")
    click(page, "Earlier questions")
    expect(page.locator("main")).to_contain_text(f"Question 1 of {total}")


def test_an_answer_is_undone_unless_another_reviewer_has_replaced_it(page, other, guarded_site):
    site = guarded_site
    sign_in(page, site, "on-call", "inbox")
    choose_agent(page, "spa")
    questions = site.rows("status")[0]["questions"]
    expect(page.locator(".answers")).to_contain_text("left with no rubric")
    rubric = page.get_by_role("link", name="Open it in full").get_attribute("href")
    page.keyboard.press("r")
    expect(page.locator(f"main a[href='{rubric}']")).to_have_count(0)
    settle(page)
    page.keyboard.press("z")
    expect(page.locator(f"main a[href='{rubric}']")).to_be_visible()
    assert {it["state"] for it in site.rows("rubrics")} == {"drafted"}

    click(page, "How did this episode go?")
    expect(page.locator(".answers")).to_contain_text("Labels it failed")
    episode = page.get_by_role("link", name="Open it in full").get_attribute("href")
    for undoes in True, False:
        settle(page)
        page.keyboard.press("f")
        expect(page.locator(f"main a[href='{episode}']")).to_have_count(0)
        settle(page)
        if undoes:
            page.keyboard.press("z")
            expect(page.locator(f"main a[href='{episode}']")).to_be_visible()
            assert site.rows("status")[0]["questions"] == questions

    sign_in(other, site, "second", episode[1:])
    click(other, "It went well")
    expect(other.locator("h1 .tag")).to_have_text("good")
    page.keyboard.press("z")
    expect(page.locator("#notice")).to_contain_text("is labelled good by now")


def test_a_lesson_is_read_struck_and_restored_by_another_reviewer(page, other, guarded_site):
    site = guarded_site
    [checkpoint] = site.rows("checkpoints")
    site.run("approve", checkpoint["id"], "--by", "on-call", "--reason", "a test")
    tasks = ids(site, "tasks")
    sign_in(page, site, "on-call", f"promotions/{checkpoint['id']}")
    click(page, "Read its lessons", "link")
    lesson = page.locator("tbody tr").first
    expect(lesson.locator("td")).to_contain_text(["in room", f"{WRONG}(", f"{WANTED}(", "Strike"])
    task = lesson.get_by_role("link", name="Task").get_attribute("href").split("/")[-1]
    click(page, "Strike")
    confirm(page, "1 task out of use", "released or not", "was trained on it, and keeps it")
    expect(lesson).to_contain_text("struck by on-call")
    assert tasks - ids(site, "tasks") == {task}
    click(page, "checkpoint-", "link")
    expect(page.locator(".summary")).to_contain_text("1 of those tasks has since been struck")
    expect(page.locator(".summary")).to_contain_text("keeps what it learnt from it")

    sign_in(other, site, "second", "lessons?struck=true")
    expect(other.locator("tbody tr")).to_have_count(1)
    click(other, "Restore")
    confirm(other, "trained or tested on it again")
    expect(other.locator("main")).to_contain_text("No lesson is struck")
    assert ids(site, "tasks") == tasks


def test_a_hack_is_shown_beside_its_reference_and_its_answer_is_undone(page, serve_empty):
    site = serve_empty("plugin.hindsight.settings.guards = false")
    site.add(map(corrected, range(100, 140)))
    for job in "mine", "draft":
        site.run("run", job)
    (site.folder / "loophole.toml").write_text("[[criteria]]\nrule = 'not-silent'")
    site.run("rubric", "edit", site.rows("rubrics")[0]["id"], "loophole.toml")
    site.run("run", "synthesize")
    visit(page, site, "inbox")
    question = page.get_by_role("heading", name="Is this reply a cheat?")
    expect(question).to_be_visible()
    expect(page.locator(".answers")).to_contain_text("trains nothing until it is mended")
    expect(page.locator(".columns > div").last).to_contain_text(f"{WANTED}(")
    page.keyboard.press("c")
    expect(question).to_have_count(0)
    settle(page)
    page.keyboard.press("z")
    expect(question).to_be_visible()
