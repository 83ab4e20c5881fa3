"""The designer as a user meets it: by the names of its controls, with a mouse and a keyboard."""

import re

from playwright.sync_api import expect


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


class Canvas:
    def __init__(self, notebook, index=0):
        self.notebook, self.page = notebook, notebook.page
        self.root = self.page.get_by_role("region", name="Network designer").nth(index)
        self.surface = self.root.get_by_role("application", name="Canvas.")
        self.inspector = self.root.get_by_role("complementary", name="Inspector")
        self.dialog = self.root.get_by_role("dialog")
        self.toast = self.root.locator(".cc-toast")
        self.banners = self.root.get_by_role("status").first
        expect(self.surface.locator(".react-flow__node").first).to_be_attached()

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True).first

    def node(self, address):
        return self.surface.get_by_role("group", name=re.compile(rf"^{_escaped(address)} \("))

    def wire(self, source, target):
        return self.surface.get_by_label(f"Wire from {source} to {target}", exact=True)

    def title(self, address):
        return self.node(address).locator(".cc-title b")

    def port(self, address, kind, index=0):
        return self.node(address).locator(f".react-flow__handle.{kind}").nth(index)

    def on_wire(self, source, target):
        return (
            self.wire(source, target)
            .locator(".react-flow__edge-path")
            .evaluate(
                """path => {
                const point = path.getPointAtLength(path.getTotalLength() / 2);
                const {x, y} = point.matrixTransform(path.getScreenCTM());
                return [x, y];
            }"""
            )
        )

    def empty_point(self):
        box = self.surface.bounding_box()
        return box["x"] + 130, box["y"] + 110

    def focus(self):
        self.root.scroll_into_view_if_needed()
        box = self.surface.bounding_box()
        self.page.mouse.click(box["x"] + 12, box["y"] + 12)

    def select(self, *addresses):
        for index, address in enumerate(addresses):
            self.title(address).click(modifiers=["Shift"] if index else [])

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type(self, *lines):
        """Type each line and press Enter, as fast as the browser takes them."""
        for line in lines:
            self.page.keyboard.type(line)
            self.press("Enter")

    def answer(self, key, text):
        """Press a command's key, and answer the question that it asks."""
        self.press(key)
        expect(self.dialog.locator("input")).to_be_focused()
        self.type(text)
        expect(self.dialog).to_have_count(0)

    def drag(self, start, end):
        mouse = self.page.mouse
        mouse.move(*start)
        mouse.down()
        mouse.move(start[0] + 6, start[1] + 6)
        mouse.move(*end, steps=3)
        mouse.move(*end)
        mouse.up()

    def drop_from_palette(self, name, point):
        self.root.get_by_label("Search the palette").fill(name)
        self.drag(centre(self.button(f"Add {name}")), point)

    def connect(self, source, target, port=0):
        before = self.wire(source, target).count()
        self.drag(centre(self.port(source, "source")), centre(self.port(target, "target", port)))
        expect(self.wire(source, target)).to_have_count(before + 1)

    def fill(self, label, text):
        field = self.root.get_by_label(label, exact=True)
        field.fill(text)
        field.press("Enter")

    def tab(self, name):
        tab = self.root.get_by_role("tab", name=name)
        if tab.get_attribute("aria-selected") != "true":
            tab.click()
        return self.root.get_by_role("tabpanel", name=name)

    def expect_selected(self, address):
        expect(self.node(address)).to_have_class(re.compile(r"\bselected\b"))

    def train(self):
        """Train to the end, and return the accuracy on the test images."""
        status = self.root.get_by_label("Training status")
        self.button("Train").click()
        expect(status).to_contain_text("Finished", timeout=300_000)
        return float(re.search(r"([\d.]+)%", status.inner_text())[1]) / 100


def _escaped(text):
    return re.sub(r"[\\^$.*+?()[\]{}|/]", r"\\\g<0>", text)
