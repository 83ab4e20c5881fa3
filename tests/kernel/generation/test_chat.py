import pytest

import cellcraft as cc
from cellcraft_kernel.generation.chat import Template


def chat_ml(messages):
    given = messages[0]["role"] == "system"
    turns = [*[{"role": "system", "content": "Be kind."}] * (not given), *messages]
    return "".join(f"<{m['role']}>{m['content']}</>" for m in turns) + "<assistant>"


def without_system(messages):
    if messages[0]["role"] == "system":
        raise ValueError("System role not supported")
    return chat_ml(messages)


def conversation(*roles):
    return [{"role": role, "content": f"{{{role}}} {place}"} for place, role in enumerate(roles)]


def test_a_learned_template_writes_what_the_published_one_does():
    for messages in (
        conversation("user"),
        conversation("system", *["user", "assistant"] * 3, "user"),
    ):
        assert Template.learned(chat_ml).text(messages) == chat_ml(messages)


def test_what_a_template_cannot_say_is_refused():
    assert Template.learned(lambda messages: f"{len(messages)} {chat_ml(messages)}") is None
    template = Template.learned(without_system)
    for messages, cause in [
        (conversation("system", "user"), "no system message"),
        (conversation("user", "assistant"), "take turns"),
        ([{"role": "user", "content": 3}], "a text"),
    ]:
        with pytest.raises(cc.CellcraftError, match=cause):
            template.text(messages)
