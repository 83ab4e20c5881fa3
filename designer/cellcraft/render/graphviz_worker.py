"""The process in which Graphviz runs. It is a script, so that it starts without Cellcraft."""

import pickle
import sys


def serve() -> None:
    """Answer each request on the standard input. Its end, or a failure, ends the process."""
    import pygraphviz
    from pygraphviz import graphviz as library

    while True:
        source, format, engine = pickle.load(sys.stdin.buffer)
        graph, context = pygraphviz.AGraph(string=source), library.gvContextWithBuiltins()
        if library.gvLayout(context, graph.handle, engine.encode()):
            return
        failure, picture = library.gvRenderData(context, graph.handle, format.encode())
        if failure:
            return
        # The answer goes first, since freeing a layout takes time as the square of its clusters.
        pickle.dump(bytes(picture), sys.stdout.buffer)
        sys.stdout.buffer.flush()
        library.gvFreeLayout(context, graph.handle)
        library.gvFreeContext(context)
        graph.close()


if __name__ == "__main__":
    try:
        serve()
    except ImportError as error:
        pickle.load(sys.stdin.buffer)
        pickle.dump(str(error), sys.stdout.buffer)
