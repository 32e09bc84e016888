"""A team's repository, from before it had heard of tfsm."""

from stand_ins.project import Project, commit_all

MODEL = """import keras


class Double(keras.layers.Layer):
    def call(self, rows):
        return rows * 2


def train(rows):
    model = keras.Sequential([keras.Input((2,)), Double(), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(rows, rows[:, :1], verbose=0)
"""
SCRIPT = """import os
import sys

import numpy as np
from acme import model

if __name__ == "__main__":
    model.train(np.loadtxt(os.environ["SM_CHANNEL_TRAIN"] + "/rows.txt", dtype="float32"))
    print("RESULT", sys.argv[1:])
"""
FILES = {
    "pyproject.toml": '[project]\nname = "acme"\nversion = "1"\ndependencies = ["numpy"]\n'
    '[build-system]\nrequires = ["no-such-backend"]\nbuild-backend = "no_such_backend"\n',
    ".gitignore": "data/\n*.zip\n.venv/\n__pycache__/\n",
    "data/rows.txt": "1 2\n3 4\n",
    "scripts/evaluate.py": "import keras\nprint(keras)\n",
    "scripts/train.py": SCRIPT,
    "src/acme/__init__.py": "",
    "src/acme/model.py": MODEL,
    "tests/test_train.py": "import keras\nkeras.Model().fit()\n",
    "tomli.py": "raise SystemExit('A module of the team hides one that the tool needs.')\n",
}


def repository(folder, files=FILES):
    project = Project(folder)
    for name, text in files.items():
        project.write(name, text)
    commit_all(folder, force=False)
    return project


def contents(folder):
    """Of what is not the tools' own state."""
    files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*")}
    state = {".git", ".tfsm", ".venv", "__pycache__"}
    return {
        name: file.read_bytes()
        for name, file in files.items()
        if file.is_file() and state.isdisjoint(name.split("/"))
    }
