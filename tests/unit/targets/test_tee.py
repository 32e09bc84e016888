import os
import sys

from stand_ins.environments import SOURCE
from stand_ins.launch import Launch

# A stream as Python opens it on a Windows console. It says that it is a terminal whatever its
# descriptor has become, and its WriteConsoleW fails on anything but that console.
ON_A_CONSOLE = """
import io, os, pathlib, sys
from tfsm.targets.process import tee

class Console(io.RawIOBase):
    def __init__(self, descriptor):
        self.descriptor, self.opened_on = descriptor, os.fstat(descriptor)
    isatty = writable = lambda self: True
    def write(self, data):
        if not os.path.samestat(os.fstat(self.descriptor), self.opened_on):
            raise OSError(6, "The handle is invalid")
        return os.write(self.descriptor, data)

sys.stdout = sys.__stdout__ = io.TextIOWrapper(Console(1), "utf-8", write_through=True)
sys.stderr = sys.__stderr__ = io.TextIOWrapper(Console(2), "utf-8", write_through=True)
with tee.logged_to(pathlib.Path(sys.argv[1])):
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        print("é", file=stream)
print("After")
"""


def test_it_prints_on_a_windows_console(tmp_path):
    env = os.environ | {"PYTHONPATH": str(SOURCE.parent)}
    run = Launch([sys.executable, "-c", ON_A_CONSOLE, tmp_path / "log"], env=env).ends(0)
    assert run.output.split() == ["é", "é", "é", "After"]
    assert (tmp_path / "log").read_text(encoding="utf-8").split() == ["é"] * 3
