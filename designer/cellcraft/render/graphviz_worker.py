"""The process in which Graphviz runs. It is a script, so that it starts without Cellcraft."""

import pickle
import sys

import pygraphviz


def serve() -> None:
    """Answer each request on the standard input, until that is closed."""
    while sys.stdin.buffer.peek(1):
        source, format, engine = pickle.load(sys.stdin.buffer)
        graph = pygraphviz.AGraph(string=source)
        pickle.dump(bytes(graph.draw(format=format, prog=engine)), sys.stdout.buffer)
        sys.stdout.buffer.flush()
        graph.close()


if __name__ == "__main__":
    serve()
