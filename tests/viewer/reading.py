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


def find(page, text):
    page.fill("#search", text)
    page.keyboard.press("Enter")


def in_sight(locator):
    canvas = locator.page.locator(".canvas").bounding_box()
    found = locator.bounding_box()
    return all(
        canvas[at] <= found[at] and found[at] + found[size] <= canvas[at] + canvas[size]
        for at, size in (("x", "width"), ("y", "height"))
    )
