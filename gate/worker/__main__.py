"""Started by path, with the socket's descriptor as the only argument."""

import importlib
import importlib.util
import os
import sys


def _start() -> None:
    # A private name, and no entry in sys.path: the user may have a `gate` or a `serve` of their own.
    folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.realpath(path) != folder]
    name = "_flipgate_worker"
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))
    assert spec is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{name}.serve").serve(int(sys.argv.pop()))


if __name__ == "__main__":
    _start()
