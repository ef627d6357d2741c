"""Photographs the running book.

python -m tools.tour FOLDER [--theme Dark] [NOTEBOOK...]

It runs each chapter in JupyterLab, moves every control of every widget, says what is
cut off at 1,024 pixels, and saves the pages for a person to look at.
"""

import argparse
import tempfile
from pathlib import Path

from playwright.sync_api import Locator, Page

from minikernels.workbook.copies.handout import NOTEBOOKS

from . import browser


def changes(control: Locator, picture: Locator) -> bool:
    """Moves a control to at most two places, and says if the picture changed."""
    before = picture.inner_html()
    kind = control.get_attribute("class") or ""
    for fraction, option in ((0.7, 1), (0.2, 0)):
        if "slider" in kind:
            browser.drag(control.locator(".noUi-target"), fraction)
        elif "dropdown" in kind:
            control.locator("select").select_option(index=option)
        else:
            control.locator("input").click()
        for _ in range(30):
            control.page.wait_for_timeout(100)
            if picture.inner_html() != before:
                return True
    return False


def move_controls(page: Page) -> None:
    """Says for each control whether moving it changed the picture."""
    for output in page.locator(".jp-OutputArea:has(.widget-html svg)").all():
        picture = output.locator(".widget-html").last
        # Menus last: one may pick a case in which the sliders have nothing to change.
        kinds = (".widget-slider, .widget-checkbox", ".widget-dropdown")
        for control in [each for kind in kinds for each in output.locator(kind).all()]:
            result = "changed" if changes(control, picture) else "no change"
            if not picture.locator("svg").count():  # An error has taken its place.
                result = picture.inner_text()
            label = " ".join(control.locator("label").all_inner_texts()).strip()
            print(f"  {label}: {result}", flush=True)


def photograph(page: Page, stem: Path) -> None:
    scroller = page.locator(".jp-WindowedPanel-outer")
    height, view = scroller.evaluate(
        "element => [element.scrollHeight, element.clientHeight]"
    )
    for number, top in enumerate(range(0, height, view)):
        scroller.evaluate("(element, top) => element.scrollTo(0, top)", top)
        page.wait_for_timeout(200)
        scroller.screenshot(path=f"{stem}_{number:02}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    chapters = sorted(NOTEBOOKS.glob("[0-9]*.ipynb"))
    parser.add_argument("notebooks", nargs="*", type=Path, default=chapters)
    parser.add_argument("--theme", choices=("Light", "Dark"), default="Light")
    options = parser.parse_intermixed_args()
    with (
        tempfile.TemporaryDirectory() as home,
        browser.lab(Path(home), options.theme) as (url, token),
    ):
        for notebook in options.notebooks:
            print(notebook.name, flush=True)
            with browser.new_page() as page:
                browser.run_chapter(page, url, token, notebook.name)
                browser.unfold(page)
                move_controls(page)
                for part in browser.cut_off(page):
                    print(f"  cut off: {part!r}", flush=True)
                stem = f"{notebook.stem[:2]}_{options.theme.lower()}"
                photograph(page, options.folder / stem)


if __name__ == "__main__":
    main()
