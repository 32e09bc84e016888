"""A started command, with its output and the stops that it makes."""

import queue
import re
import signal
import subprocess
import threading
import time
from contextlib import suppress

import psutil

PATIENCE = 150  # three tests share two cores, and each may be importing TensorFlow twice


def wait_until(condition, seconds=PATIENCE, explain=lambda: ""):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Still waiting after {seconds} s. {explain()}"
        time.sleep(0.02)
    return result


def line_of(file, text):
    """The number of the one line that holds the text."""
    lines = file.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    [number] = [number for number, line in enumerate(lines, 1) if text in line]
    return number


class Launch:
    running = []  # for the tests' clean-up

    def __init__(self, command, ide=None, stdin=subprocess.DEVNULL, **options):
        self.ide = ide
        self.raw = bytearray()
        self.process = subprocess.Popen(
            command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        Launch.running.append(self)

    def _read(self):
        with self.process.stdout as stream:
            while chunk := stream.read1():
                self.raw += chunk

    @property
    def output(self):
        return self.raw.decode(errors="replace")

    @property
    def said(self):
        """The tool's lines, after the one that names the TensorFlow."""
        return re.findall(r"tfsm: (?!Using TensorFlow).*", self.output)

    @property
    def status(self):
        """Wait for the end. A stop on the way is a failure."""

        def has_ended():
            if self.ide and not self.ide.stops.empty():
                stop = self.ide.stops.get()
                raise AssertionError(f"Stopped at {stop.file}:{stop.line}\n{self.output}")
            return self.process.poll() is not None

        wait_until(has_ended, explain=lambda: self.output)
        self._reader.join(10)
        return self.process.returncode

    def ends(self, status=0, saying=""):
        assert self.status == status, self.output
        assert saying in self.output, self.output
        assert "tfsm/" not in "".join(self.traceback_lines()), self.output
        return self

    def traceback_lines(self):
        lines = (line for line in self.output.splitlines() if line.startswith("  File "))
        return [line.replace("\\", "/") for line in lines if "Fatal Python" not in self.output]

    def wait_for(self, text):
        wait_until(
            lambda: text in self.output or not self._reader.is_alive(), explain=lambda: self.output
        )
        assert text in self.output, self.output

    def next_stop(self, required=True, seconds=PATIENCE):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                return self.ide.stops.get(timeout=0.05)
            except queue.Empty:
                if self.process.poll() is not None:
                    self._reader.join(10)
                    assert not required, f"It ended without a stop.\n{self.output}"
                    return None
        raise AssertionError(f"It neither stopped nor ended.\n{self.output}")

    def stops(self):
        """Each stop until the end. It is resumed when the next is asked for."""
        while stop := self.next_stop(required=False):
            yield stop
            stop.resume()

    def press_stop(self, number=signal.SIGINT):
        """As the IDE does, to the whole tree: SIGINT at the first click, SIGKILL at the second."""
        for process in (self.process, *psutil.Process(self.process.pid).children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def close(self):
        if self.process.poll() is None:
            self.process.terminate()
            try:
                self.process.wait(20)
            except subprocess.TimeoutExpired:
                self.process.kill()
        if self.ide:
            self.ide.close()
