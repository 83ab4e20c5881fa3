"""A conversation as the one text that a chat model was trained to continue."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from cellcraft_kernel.data.tokenizers import Tokenize, Tokenizer
from cellcraft_kernel.errors import InvalidValueError

Messages = Sequence[Mapping[str, str]]


class Template(NamedTuple):
    """The fixed texts around the messages.

    A published template is a program. It is run once, when the model is imported, so that a saved
    network holds only these texts.
    """

    opening: str
    """Before the user's first message, with the model's own instructions if it has any."""
    before_reply: str
    before_past_reply: str
    after_reply: str
    before_system: str = ""
    after_system: str = ""
    """It is empty if the model takes no instructions."""

    @classmethod
    def of(cls, tokenizer: Tokenizer | None) -> "Template | None":
        texts = tokenizer.chat if isinstance(tokenizer, Tokenize) else ()
        return cls(*texts) if len(texts) == len(cls._fields) else None

    @classmethod
    def learned(cls, render: Callable[[Messages], str]) -> "Template | None":
        """The template that `render` follows, or None if it does more than fill in fixed texts."""

        def gaps(*roles: str) -> list[str]:
            rest, found = render(_marked(roles)), []
            for message in _marked(roles):
                before, _, rest = rest.partition(message["content"])
                found.append(before)
            return [*found, rest]

        try:
            (opening, before_reply), middle = gaps("user"), gaps("user", "assistant", "user")[1:3]
            template = cls(opening, before_reply, *middle)
            trial = _marked(("user", "assistant") * 2 + ("user",))
            if template.text(trial) != render(trial):
                return None
        except Exception:  # A template raises what it likes.
            return None
        try:
            before, after, _ = gaps("system", "user")
            instructed = template._replace(before_system=before, after_system=after)
            trial = _marked(("system", "user", "assistant", "user"))
            return instructed if instructed.text(trial) == render(trial) else template
        except Exception:
            return template

    def text(self, messages: Any) -> str:
        """The conversation, up to where the model's reply begins."""
        if not all(isinstance(m, Mapping) and isinstance(m.get("content"), str) for m in messages):
            raise InvalidValueError('Each message is a dict with a "role" and a text as "content".')
        parts, turns = [self.opening], list(messages)
        if turns and turns[0].get("role") == "system":
            if not self.after_system:
                raise InvalidValueError("The model takes no system message. Leave it out.")
            parts = [self.before_system, turns.pop(0)["content"], self.after_system]
        roles = [turn.get("role") for turn in turns]
        if roles != ["user", "assistant"] * (len(turns) // 2) + ["user"]:
            raise InvalidValueError(
                'After any "system" message, "user" and "assistant" take turns, with "user" first '
                f"and last, but the roles are {roles!r:.200}."
            )
        for place, turn in enumerate(turns[:-1]):
            parts += [turn["content"], self.after_reply if place % 2 else self.before_past_reply]
        return "".join([*parts, turns[-1]["content"], self.before_reply])


def is_conversation(prompt: object) -> bool:
    return isinstance(prompt, list | tuple) and any(isinstance(each, Mapping) for each in prompt)


def _marked(roles: Sequence[str]) -> Messages:
    return [{"role": role, "content": f"MESSAGE{place}END"} for place, role in enumerate(roles)]
