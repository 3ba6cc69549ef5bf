"""What a reviewer's hands do."""

import pytest
from playwright.sync_api import expect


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


def click(page, name, role="button"):
    page.get_by_role(role, name=name).first.click()


def sign_in(page, site, reviewer, path):
    page.goto(f"{site.url}/{path}")
    expect(page.get_by_role("dialog")).to_contain_text("This needs a token")
    page.keyboard.type((site.folder / reviewer).read_text())
    page.keyboard.press("Enter")
    settle(page)


def choose_agent(page, name):
    page.get_by_label("Agent").select_option(label=name)
    settle(page)


def confirm(page, *effects):
    """Agrees to the open dialog, once it has said these things."""
    dialog = page.get_by_role("dialog")
    for effect in effects:
        expect(dialog).to_contain_text(effect)
    dialog.locator("button.primary").click()
    expect(dialog).to_have_count(0)


def sign(page, verb, *effects, reason="it is time"):
    click(page, verb)
    page.get_by_label("Your name").fill("on-call")
    page.get_by_label("Reason").fill(reason)
    confirm(page, *effects)
