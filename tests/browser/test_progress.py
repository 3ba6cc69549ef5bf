"""Whether the pages tell truly how each agent is doing."""

from hotel import BROKEN_ROOM
from playwright.sync_api import expect
from reviewer import choose_agent, visit

from conftest import NO_CANARY


def approve(site):
    [checkpoint] = site.rows("checkpoints")
    site.run("approve", checkpoint["id"], "--by", "on-call", "--reason", "a test")


def places(locator, attribute):
    return locator.evaluate_all(f"all => all.map(it => Number(it.getAttribute('{attribute}')))")


def test_one_agents_failures_do_not_hide_anothers_gain(page, site):
    site.converse(range(400, 405))
    approve(site)
    site.converse(range(410, 420))
    site.converse(range(420, 450), "/spa")
    site.run("run", "mine")
    visit(page, site, "")
    improved, spa = page.locator(".rates .card").all()
    expect(improved).to_contain_text("Better. Failures fell from 100% to 0% when checkpoint-")
    expect(improved).to_contain_text("66 of 66 episodes before, and 0 of 10 after")
    expect(spa).to_contain_text("68 of 68 episodes (100%). Nothing has been promoted")
    expect(spa.locator("circle").first).to_be_visible()
    expect(spa.locator(".mark")).to_have_count(0)

    expect(improved.locator("svg text", has_text="promoted")).to_be_visible()
    [promotion] = places(improved.locator(".mark"), "x1")
    good = improved.locator("circle", has_text=": 0 of")
    failed = improved.locator("circle", has_not_text=": 0 of")
    assert max(places(failed, "cx")) < promotion < min(places(good, "cx"))


def test_one_choice_of_agent_holds_on_every_page(page, site):
    visit(page, site, "")
    expect(page.locator(".attention")).to_contain_text("awaits approval")
    choose_agent(page, "spa")
    expect(page.locator(".rates .agent")).to_have_text(["spa"])
    expect(page.locator(".funnel tr").first).to_have_text("Episodes38")
    expect(page.locator("section", has_text="Next step")).not_to_contain_text("checkpoint-")
    for title in "Next step", "Today's spend", "last run":
        expect(page.locator("section", has_text=title)).to_contain_text("(all agents)")

    tasks = sum(it["setup"]["agent"] == "spa" for it in site.rows("tasks"))
    modes = sum(it["agent"] == "spa" for it in site.rows("modes"))
    rubrics = sum(it["agent"] == "spa" for it in site.rows("rubrics"))
    assert 0 < modes < len(site.rows("modes"))
    for name, shown, count in [
        ("Usage", "h2 .agent", 1),
        ("Inbox", "h2:has(.agent:text-is('spa'))", 1),
        ("Failure modes", "tbody tr", modes),
        ("Episodes", "text=25 of 38 episodes", 1),
        ("Lessons", f"text=of {tasks} lessons", 1),
        ("Rubrics", "tbody tr", rubrics),
        ("Tasks", f"text=of {tasks} tasks", 1),
        ("Training", "text=No batch yet", 1),
        ("Promotions", "text=No checkpoint yet", 1),
    ]:
        page.locator("nav").get_by_role("link", name=name).click()
        expect(page.locator("h1")).to_have_text(name)
        expect(page.locator("main").locator(shown)).to_have_count(count)
        expect(page.locator("main .agent", has_text="default")).to_have_count(0)
        assert page.url.endswith("?agent=spa")

    choose_agent(page, "default")
    expect(page.locator("tbody")).to_contain_text("awaits approval")
    page.go_back(wait_until="commit")
    expect(page.locator("main")).to_contain_text("It gave checkpoint-")
    expect(page.get_by_label("Agent")).to_have_value("default")


def test_usage_is_shown_by_checkpoint_and_what_is_unknown_is_not_zero(page, serve):
    site = serve(f"{NO_CANARY}rollouts = {{ input_price = 1, output_price = 5 }}")
    site.converse([400, 401, BROKEN_ROOM])
    approve(site)
    site.converse(range(410, 415))
    visit(page, site, "usage?agent=default")
    base, checkpoint = page.locator("tbody tr").all()
    # 121 of the base model's calls were imported, with no tokens and no latency.
    figures = ["126", "1 (0.8%)", "100 in, 10 out", "0.15", "at least 0.0006", " ms", " ms"]
    expect(base.locator("td")).to_contain_text(["The base model", *figures])
    figures = ["10", "0 (0%)", "120 in, 10 out", "0.17", "0.0017", " ms", " ms"]
    expect(checkpoint.locator("td")).to_contain_text(["checkpoint-", *figures])
    expect(page.locator("main")).to_contain_text("with no count of tokens: 122")
    expect(page.locator("svg:has(.series-0 circle):has(.series-1 circle)")).to_have_count(5)

    choose_agent(page, "spa")
    expect(page.locator("td", has_text="unknown")).to_have_count(5)
