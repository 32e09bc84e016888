"""All that a sound cloud job may do to its channel. It prints what it then sees."""

import os
import shutil
import sqlite3
import tempfile
from pathlib import Path

data, model = Path(os.environ["SM_CHANNEL_TRAIN"]), Path(os.environ["SM_MODEL_DIR"])
print("Before:", sorted(path.name for path in data.iterdir() if path.name != "many"))
(data / "scaled").write_text(str(int((data / "scaled").read_text()) // 255))
with (data / "appended").open("a") as file:
    file.write("+")
(data / "removed").unlink()
(data / "locked").chmod(0o600)
os.rename(data / "cats", data / "dogs")
(data / "dogs/1").write_text("dog")
os.truncate(data / "truncated", 0)
with sqlite3.connect(data / "rows.db") as database:
    database.execute("create table t (n)")
shutil.move(data / "moved", model)
(model / "moved").write_text("moved")
os.symlink(data / "aliased", alias := Path(tempfile.mkdtemp(), "alias"))
alias.write_text("aliased")
shutil.rmtree(alias.parent)
shutil.rmtree(data / "many", ignore_errors=True)
print(
    "After:", *((data / name).read_text() for name in ("scaled", "appended", "dogs/1", "aliased"))
)
