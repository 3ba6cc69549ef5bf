"""Finding a record, and finding one's way back."""

import httpx2
from hotel import WANTED
from playwright.sync_api import expect
from reviewer import click, settle, visit


def search(page, site, text):
    visit(page, site, "episodes")
    page.get_by_label("Text").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    settle(page)


def test_a_modes_example_and_its_episode_mark_the_same_turn(page, site):
    page.set_viewport_size({"width": 800, "height": 500})
    visit(page, site, "modes?agent=spa")
    click(page, f"missed {WANTED}", "link")
    marked = page.locator(".blamed .role").first.inner_text()
    page.locator("h3 a").first.click()
    expect(page.locator("h1")).to_contain_text("Episode")
    target = page.locator(".blamed.target")
    expect(target.locator(".role")).to_have_text(marked)
    expect(target).to_be_in_viewport()
    expect(target).to_contain_text(f"Failure mode: missed {WANTED}")
    # Otherwise the two would agree by chance.
    [episode] = [it for it in site.rows("episodes") if it["id"] in page.url]
    assert episode["blamed_turn"] != int(marked.split()[0])


def test_a_search_shows_why_a_row_matched_and_finds_the_ids_that_pages_print(page, site):
    search(page, site, "DID NOT help")
    expect(page.locator("tbody mark")).to_have_text(["did not help"] * 10)
    expect(page.locator("tbody tr").first).to_contain_text("Turn 26, user: That did not help")
    page.locator("tbody a").first.click()
    expect(page.locator(".target")).to_contain_text("That did not help")
    expect(page.locator(".target")).to_be_in_viewport()
    search(page, site, "guest 123")
    expect(page.locator("tbody tr")).to_contain_text(["Its user: guest 123"])

    [checkpoint] = site.rows("checkpoints")
    visit(page, site, f"promotions/{checkpoint['id']}")
    printed = {
        page.locator("h1").inner_text().split(" awaits")[0]: f"/promotions/{checkpoint['id']}"
    }
    for kind in "batch", "task", "rubric", "episode":
        link = page.locator(".chain a", has_text=f"{kind}-").first
        printed[link.inner_text()] = link.get_attribute("href")
    assert link.get_attribute("href").endswith(
        site.rows("episodes", link.inner_text().split("…")[1])[0]["id"]
    )
    call = page.locator(".chain span[title^=call-]").first.inner_text()
    printed[call] = page.locator(".chain a", has_text="episode-").first.get_attribute("href")
    for text, address in printed.items():
        search(page, site, text)
        expect(page.locator("section", has_text="With that id").locator("a")).to_have_attribute(
            "href", address
        )


def test_back_keeps_ones_place_and_shows_what_has_changed(page, site):
    visit(page, site, "episodes?agent=default")
    page.evaluate("window.isSamePage = true")
    click(page, "Show more")
    expect(page.locator("tbody tr")).to_have_count(50)
    row = page.locator("tbody tr").nth(40)
    row.locator("a").click()
    click(page, "It went well")
    expect(page.locator("h1 .tag")).to_have_text("good")

    page.go_back(wait_until="commit")
    for is_cached in True, False:
        expect(row.locator(".tag")).to_have_text("good")
        expect(row).to_be_in_viewport()
        expect(row.locator("a")).to_be_focused()
        assert page.evaluate("Boolean(window.isSamePage)") == is_cached
        page.reload()


def test_a_bad_address_gets_a_page_and_a_program_still_gets_json(page, empty_site):
    visit(page, empty_site, "")
    for path in "nowhere", "inbox/1", "episodes/1/2", "constructor":
        assert page.goto(f"{empty_site.url}/{path}").status == 404
        expect(page.locator("h1")).to_have_text("There is no such page")
    click(page, "Go to the overview", "link")
    expect(page.locator("h1")).to_have_text("Overview")
    for path, accepted in ("nowhere", "*/*"), ("api/v1/nowhere", "text/html"):
        response = httpx2.get(
            f"{empty_site.url}/{path}", headers={"accept": accepted}, trust_env=False
        )
        assert (response.status_code, list(response.json())) == (404, ["error"])
