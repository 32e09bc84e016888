"""Train, and print how much of the time the monitor's thread takes, and how memory changes."""

import os
import resource
import sys
import threading
import time

import keras
import tensorflow as tf

SECONDS = 10
never = threading.Event()
for _ in range(int(sys.argv[-1])):
    threading.Thread(target=lambda: never.wait(), daemon=True).start()
[monitor] = [thread for thread in threading._active.values() if "_watch" in thread.name]


def reading():
    spent = time.clock_gettime(time.pthread_getcpuclockid(monitor.ident))
    return time.monotonic(), spent, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(64), keras.layers.Dense(1)])
model.compile("adam", "mse")
data = tf.data.Dataset.from_tensors((tf.ones((32, 64)), tf.ones((32, 1)))).repeat()
readings = []
while len(readings) < 2 or readings[-1][0] - readings[1][0] < SECONDS:
    model.fit(data, steps_per_epoch=3000, verbose=0)
    readings.append(reading())
(began, before, _), (ended, after, _) = readings[1], readings[-1]
print(f"Figure: the monitor's share of the time: {(after - before) / (ended - began)}")
before = reading()
time.sleep(SECONDS)  # a stall, in which it reads every thread
print(f"Figure: MB that a stall adds: {reading()[2] - before[2]}")
print("Waiting", flush=True)
while not os.path.exists(os.environ["TFSM_CHECKPOINT_DIR"] + "/end"):
    time.sleep(0.1)
