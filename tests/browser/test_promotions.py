"""Reading a checkpoint's evidence, and answering for it."""

import re

from hotel import MARKUP, RULE, WANTED, WRONG, corrected
from playwright.sync_api import expect
from reviewer import click, confirm, press, sign, sign_in, type_into, visit

from conftest import NO_CANARY, eventually


def open_promotion(page, site):
    [checkpoint] = site.rows("checkpoints")
    visit(page, site, f"promotions/{checkpoint['id']}")


def make_batch(site, episodes):
    site.add(episodes)
    for job in "mine", "draft", "synthesize", "calibrate", "curate":
        site.run("run", job)


def steps(site):
    return [it["step"] for it in site.rows("releases")]


def test_a_promotion_opens_with_a_plain_summary_and_a_phone_shows_limits_and_samples(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    visit(page, site, "promotions")
    [verdict] = site.rows("verdicts")
    [gain] = verdict["gates"][1]["measures"]
    # The test stops early, and may not come to the one user for whom the two are level.
    users, ties = gain["sample_size"], round(gain["sample_size"] * gain["incumbent"])
    before = "6.3%" if ties else "0%"
    expect(page.locator("tbody")).to_contain_text(f"{before} → 100%")
    press(page, "link", "checkpoint-")
    [batch] = site.rows("batches")
    learnt, better, costs, untested = (page.locator(".summary dd").nth(it) for it in range(4))
    expect(learnt).to_contain_text(f"from {len(batch['tasks'])} tasks")
    expect(learnt).to_contain_text(f"To mend missed {WANTED}")
    expect(better).to_contain_text(f"It scored 100%, against {before} for the base model")
    expect(better).to_contain_text(f"the tasks of {users} users")
    expect(better).to_contain_text(f"better for {users - ties} of them and worse for 0")
    expect(costs).to_contain_text(
        re.compile(r"Cost of a task: .1\.18 of what it was, with a limit")
    )
    expect(untested).to_contain_text(
        f"too few tasks to show a loss: {', '.join(verdict['not_covered'])}"
    )
    expect(untested).to_contain_text("in a canary")

    length = page.locator(".measures tr", has_text="length")
    expect(length.locator(".limit")).to_have_text(re.compile(r"at most .2\.00"))
    for cell in length.locator(".limit"), length.locator("[data-head=Sample]"):
        assert cell.bounding_box()["width"] > 250
    incumbent, candidate = (
        page.locator("section", has_text="Side by side").locator(".columns > div").all()
    )
    expect(incumbent).to_contain_text(f"{WRONG}(")
    expect(candidate).to_contain_text(f"{WANTED}(")
    expect(page.locator(".chain a[href^='/episodes/']").first).to_be_visible()


def test_approval_and_rollback_move_real_traffic_and_a_rollback_can_be_undone(page, site):
    open_promotion(page, site)
    press(page, "button", "Approve")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("it answers all the calls that the agent makes to base")
    page.keyboard.type("intern")
    type_into(page, "Reason", MARKUP)
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("is not in gate.approvers")
    assert site.converse([400]) == [WRONG]
    page.get_by_label("Your name").fill("on-call")
    confirm(page)
    expect(page.locator(".standing")).to_contain_text("It went live")
    assert site.converse([401]) == [WANTED]

    sign(page, "Roll back", "the base model answers its calls", reason="it is slow")
    expect(page.locator("h1 .tag")).to_have_text(["rolled back"])
    first = page.locator("main p").first
    expect(first).to_have_text(re.compile("^It was rolled back.* by on-call: it is slow. The base"))
    expect(page.locator("main")).to_contain_text(f"by on-call: {MARKUP}")
    assert site.converse([402]) == [WRONG]

    sign(page, "Release it again", "goes on the record as forced")
    expect(page.locator("h1 .tag")).to_have_text(["live"])
    assert site.converse([403]) == [WANTED]
    assert steps(site) == ["approve", "live", "rollback", "live"]


def test_a_decline_stands_against_a_second_reviewers_stale_approval(page, other, guarded_site):
    site = guarded_site
    for each in page, other:
        sign_in(each, site, "on-call", "inbox")
    page.keyboard.press("d")
    page.get_by_label("Reason").fill("it is curt")
    confirm(page, "It is not released", "answered by the base model")

    other.keyboard.press("s")
    other.get_by_label("Reason").fill("it is better")
    other.keyboard.press("Enter")
    expect(other.get_by_role("dialog")).to_contain_text("awaits no approval")
    open_promotion(page, site)
    expect(page.locator(".standing")).to_have_text(re.compile("^It was declined.*: it is curt"))
    expect(page.get_by_role("button", name="Release it after all")).to_be_visible()
    assert (steps(site), site.converse([400])) == (["decline"], [WRONG])


def test_a_canary_is_announced_watched_and_ended(page, serve):
    site = serve("release.canary_share = 0.5\nrelease.check_every = '200ms'")
    open_promotion(page, site)
    sign(page, "Approve", "it gets 50% of the traffic", "If that shows no harm, it answers all")
    expect(page.locator("h1 .tag")).to_have_text(["canary"])
    assert set(site.converse(range(400, 430))) == {WANTED, WRONG}
    eventually(
        lambda: any(it["sample_size"] for it in site.rows("status")[0]["trials"][0]["measures"])
    )
    open_promotion(page, site)
    canary = page.locator("section", has=page.get_by_role("heading", name="Its canary"))
    expect(canary).to_contain_text("of 200 closed episodes")
    expect(canary.locator("tr", has_text="failures")).to_contain_text("1.00 → 0.00")

    sign(page, "Roll back", "Its trial ends")
    expect(page.locator("h1 .tag")).to_have_text(["rolled back"])
    assert set(site.converse(range(430, 440))) == {WRONG}


def test_a_rejected_checkpoint_says_why_and_offers_no_release(page, serve):
    site = serve(f"{NO_CANARY}gate.behaviour.max_cost = 1.1")
    open_promotion(page, site)
    expect(page.locator("h1 .tag")).to_have_text(["lapsed"])
    site.run("run", "gate")
    open_promotion(page, site)
    expect(page.locator(".standing")).to_contain_text("It was rejected, as its cost is 1.18")
    expect(page.locator(".summary")).to_contain_text("Whether it cheats its rubrics, since")
    expect(page.locator(".measures tr", has_text="blocked")).to_contain_text("1.10")
    expect(page.locator(".turned-down button")).to_have_count(0)


def test_a_struck_reference_leaves_the_next_verdict(page, site):
    open_promotion(page, site)
    [verdict] = site.rows("verdicts")
    click(page, "Next")
    position = page.locator("section", has_text="Side by side").get_by_role("status")
    expect(position).to_contain_text("2 of")
    click(page, "Strike this reference")
    confirm(page, "This takes 1 task out of use", "lapses, and the next gate tests it again")
    expect(page.locator("h1 .tag")).to_have_text(["lapsed"])
    expect(position).to_contain_text("2 of")
    expect(page.get_by_role("heading", name="The reference")).to_contain_text("struck")

    click(page, "Undo")
    expect(page.locator("h1 .tag")).to_have_text(["awaits approval"])
    click(page, "Strike this reference")
    confirm(page)
    site.run("run", "gate")
    [again] = site.rows("verdicts")
    assert (again["tasks"], again["awaits_approval"]) == (verdict["tasks"] - 1, True)


def test_the_list_shows_that_a_verdict_has_lapsed_after_its_approval(page, site):
    [checkpoint] = site.rows("checkpoints")
    signature = "--by", "on-call", "--reason", "a test"
    site.run("pin", "base", "--agent", "default", "--model", "base", *signature)
    site.run("approve", checkpoint["id"], *signature)
    visit(page, site, "promotions")
    expect(page.locator("tbody .tag")).to_have_text(["passed"])
    open_promotion(page, site)
    click(page, "Strike this reference")
    confirm(page)
    expect(page.locator("h1 .tag")).to_have_text(["lapsed"])
    visit(page, site, "promotions")
    expect(page.locator("tbody .tag")).to_have_text(["lapsed"])


def test_a_playbook_is_read_wherever_it_can_be_approved(page, serve_empty):
    site = serve_empty("train.method = 'prompt'")
    episodes = [corrected(room) for room in range(100, 160)]
    for episode in episodes:
        episode["messages"].insert(0, {"role": "system", "content": "You run a hotel."})
    make_batch(site, episodes)
    worker = {"worker": "scripted"}
    batch = site.post("leases", json=worker)["batch"]["id"]
    rules = [{"text": f"{RULE} <b>Now</b>"}]
    checkpoint = site.post(f"batches/{batch}/prompt", json={**worker, "rules": rules})["id"]
    site.run("run", "gate")
    for path in "inbox", f"promotions/{checkpoint}":
        visit(page, site, path)
        expect(page.locator(".summary")).to_contain_text("A change to the prompt")
        expect(page.get_by_text(f"+- {RULE} <b>Now</b>")).to_be_visible()


def test_a_long_set_of_examples_is_folded(page, serve_empty):
    site = serve_empty("train.method = 'examples'")
    episodes = [corrected(room) for room in range(100, 160)]
    for episode in episodes:
        request = episode["messages"][0]
        request["content"] = request["content"].replace(MARKUP, "the lights")
    make_batch(site, episodes)
    site.run("run", "gate")
    open_promotion(page, site)
    expect(page.locator(".standing")).to_contain_text("awaits approval")
    first, rest = page.locator("section", has_text="change to the examples").locator("code").all()
    expect(first).to_contain_text(f"calls {WANTED}")
    expect(rest).to_be_hidden()
    page.get_by_text("more lines").click()
    expect(rest).to_be_visible()
