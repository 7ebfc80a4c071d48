"""Ways to read a report: its blocks of data, and its page."""

import base64
import gzip
import json
import re


def blocks(file):
    found = re.findall(
        r'type="application/gzip" id="([^"]+)">([^<]*)', file.read_text("utf-8")
    )
    return {
        name: json.loads(gzip.decompress(base64.b64decode(text)))
        for name, text in found
    }


def box(page, name):
    return page.locator(f'.box[data-node="{name}"]')


def group(page, label):
    return page.locator(f'.box[data-group="{label}"] .face')


def stage_row(page, stage):
    return page.locator(f'.stage[data-key="{stage.index}"]')


def current_stage(page):
    return int(page.locator('.stage[aria-current="true"]').get_attribute("data-key"))


def lit(page):
    return page.locator(".box.lit").evaluate_all("all => all.map(e => e.dataset.node)")


def type_in(page, text):
    """The page takes a line break for a space when text is pasted, and so does this."""
    text = text.replace("\n", " ")
    page.fill("#search", text)
    page.wait_for_function("text => hits.dataset.query === text", arg=text)


def find(page, text):
    type_in(page, text)
    page.keyboard.press("Enter")


def focused(page):
    """The node whose box has the keyboard."""
    return page.evaluate("document.activeElement.closest('.box')?.dataset.node")


def in_sight(locator):
    canvas = locator.locator("xpath=ancestor::*[@class='canvas']").bounding_box()
    found = locator.bounding_box()
    return all(
        canvas[at] <= found[at] and found[at] + found[size] <= canvas[at] + canvas[size]
        for at, size in (("x", "width"), ("y", "height"))
    )


def faults(compile_):
    return [found.to_dict() for found in compile_.findings if found.level == "fault"]
