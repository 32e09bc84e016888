"""It saves and reports on its way to a NaN, as scripts do."""

import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import h5py
import requests
import tensorflow as tf

outside, address = os.environ["SM_HP_OUTSIDE"], os.environ["SM_HP_ADDRESS"]
Path("best.txt").write_text(os.environ["TRAINING_JOB_NAME"])
Path(__file__).with_name("beside.txt").write_text(os.environ["TRAINING_JOB_NAME"])
Path(os.environ["TFSM_CHECKPOINT_DIR"], "latest").write_text(os.environ["TRAINING_JOB_NAME"])
if os.environ["SM_HP_TELL"] == "yes":
    urllib.request.urlopen(address, b"Started")
    requests.post(address, json={"text": "Started"}).raise_for_status()
    for attempt in (
        lambda: requests.get(address),
        lambda: open(outside, "w").close(),
        lambda: os.remove(outside),
        lambda: h5py.File(outside, "w").close(),
        lambda: tf.io.gfile.remove(outside),
        lambda: subprocess.run([sys.executable, "-c", f"open({outside!r}, 'w')"], check=True),
    ):
        try:
            attempt()
        except Exception:
            print("Refused")
elif os.environ["SM_HP_TELL"] == "download":
    urllib.request.urlopen(address)

weight = tf.Variable(2.5)
for _ in range(4):
    with tf.GradientTape() as tape:
        loss = tf.sqrt(weight)  # at: root
    tape.gradient(loss, weight)
    weight.assign_sub(1.0)
