"""A view without a browser: it sends requests to a Workbench, and applies the patches."""

import json
import time

from cellcraft_widgets.workbench import Workbench


class Refusal(Exception):
    pass


class View:
    def __init__(self, design, data=None):
        self.design, self.replies, self.patches = design, [], []
        self.workbench = Workbench(design, self._receive, data)
        answer = self.ask("state")
        self.serial, self.shared = answer["serial"], answer["state"]

    @property
    def state(self):
        return self.shared | self.shared["insides"].get("tested", {})

    def _receive(self, message, buffers):
        message = json.loads(json.dumps(message, allow_nan=False))
        if message["type"] == "reply":
            self.replies.append(message | {"buffers": buffers})
            return
        assert message["serial"] == self.serial + 1
        self.serial += 1
        self.patches.append(message)
        state = self.shared | message["values"]
        for name, changes in message["tables"].items():
            state[name] = {k: v for k, v in (state[name] | changes).items() if v is not None}
        self.shared = state

    def ask(self, action, /, buffers=(), **arguments):
        self.workbench.answer(
            {"id": "1", "view": "tested", "action": action, "arguments": arguments}, list(buffers)
        )
        if "error" in self.replies[-1]:
            raise Refusal(self.replies[-1]["error"])
        return self.replies[-1]["result"]

    def add(self, line, **spot):
        entry, *values = line.split()
        return self.ask("add", entry=entry, values=values, spot=spot)["select"][0]

    def id(self, address):
        return self.design.node(address).id

    def card(self, address):
        return self.state["cards"][self.id(address)]

    def box(self, address):
        return self.state["boxes"][self.id(address)]

    def wire(self, source, target):
        ends = self.id(source), self.id(target)
        return next(
            id for id, w in self.state["wires"].items() if (w["source"], w["target"]) == ends
        )

    @property
    def links(self):
        cards = self.state["cards"]
        wires = self.state["wires"].values()
        return {f"{cards[w['source']]['address']}>{cards[w['target']]['address']}" for w in wires}


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
