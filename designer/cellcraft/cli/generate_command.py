"""`cellcraft generate`."""

from contextlib import suppress
from typing import Annotated, Any

import typer

import cellcraft as cc
from cellcraft.cli.arguments import (
    AsJson,
    KeyFile,
    Network,
    Threads,
    Weights,
    harmless,
    open_network,
    reporting,
    say,
)
from cellcraft_kernel.errors import InvalidValueError


def generate(
    model: Network,
    prompt: Annotated[str, typer.Argument(help="The text to continue, or - to read it in.")] = "",
    tokens: Annotated[int, typer.Option(help="The most tokens to add.")] = 100,
    temperature: Annotated[float, typer.Option(help="0 always takes the likeliest.")] = 1.0,
    top_k: Annotated[int | None, typer.Option(help="Draw from so many likeliest tokens.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same text.")] = None,
    chat: Annotated[bool, typer.Option("--chat", help="Have a chat model answer it.")] = False,
    threads: Threads = None,
    weights: Weights = None,
    key_file: KeyFile = None,
    as_json: AsJson = False,
) -> None:
    """Print the prompt and its continuation, as it is written. Ctrl-C ends it."""
    prompt = typer.get_text_stream("stdin", errors="replace").read() if prompt == "-" else prompt
    with reporting(as_json):
        writer = cc.Model(
            open_network(model, weights, key_file), context=cc.Context(threads=threads)
        )
        if writer.generator.tokenizer is None:
            raise InvalidValueError(
                f"{model} has no tokenizer, so it cannot read a text. Train it on one first."
            )
        start: Any = [{"role": "user", "content": prompt}] if chat else prompt
        stream, pieces = writer.stream(start, tokens, temperature, top_k, seed), []
        opening = "" if chat else prompt
        if not as_json:
            typer.echo(harmless(opening), nl=False)
        with suppress(KeyboardInterrupt):
            for piece in stream:
                pieces.append(piece)
                if not as_json:
                    typer.echo(harmless(piece), nl=False)
        added = "".join(pieces)
        say(as_json, {"prompt": prompt, "continuation": added, "text": opening + added}, "")
