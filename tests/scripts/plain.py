"""Python with no TensorFlow in it."""

import sys
import threading
import time

done = threading.Event()


def double(number):
    twice = number * 2  # at: first
    return twice  # at: second


def calls():
    result = double(1)  # at: caller
    print(result)  # at: after the call
    for _ in range(2): double(2)  # fmt: skip  # noqa: E701  # at: loop


def numbers():
    yield 1
    yield 2  # at: generator


def waits():
    started = numbers()
    print("Waiting", next(started))
    while not done.is_set():
        time.sleep(0.01)  # at: wait
    next(started)


def fails_in_a_thread():
    def fail(culprit):
        raise ValueError(culprit)  # at: thread

    thread = threading.Thread(target=fail, args=[3])
    thread.start()
    thread.join()


globals()[sys.argv[2]]()
