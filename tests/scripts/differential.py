"""Run programs of unusual.py and combined.py, and print all that can be seen of each.

By hand: python differential.py --programs predict_twice,seed_3
"""

import json
import os
import sys
import tempfile
import traceback

import combined
import numpy as np
import tensorflow as tf
import unusual
from observed import IS_KERAS_3, files_written, keras, next_draws


def outcome_of(name):
    try:
        if name.startswith("seed_"):
            seen = combined.run(combined.draw(int(name.removeprefix("seed_"))))
        else:
            seen = getattr(unusual, name)()
    except Exception as error:  # the next program still runs
        traceback.print_exc()
        return {"error": type(error).__name__}
    return {"error": None, **seen, "files": files_written(), "next": next_draws()}


def start_afresh():
    keras.backend.clear_session(**{"free_memory": False} if IS_KERAS_3 else {})
    keras.mixed_precision.set_global_policy("float32")
    keras.utils.set_random_seed(0)


[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
home = os.getcwd()
for program in sys.argv[2].split(","):
    print(f"Start of {program}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        start_afresh()
        outcome = json.dumps(outcome_of(program), default=lambda value: np.array(value).tolist())
        os.chdir(home)
    print(f"Result of {program}: {outcome}", flush=True)
