"""hooks/earlier_files.json, from git's history. Later projects have tfsm/delivered.json."""

import functools
import json
import subprocess
from collections import defaultdict

import jinja2

from stand_ins.environments import REPOSITORY, TEMPLATE
from tfsm.project import delivered

FILE = REPOSITORY / "hooks/earlier_files.json"
FIRST_RELEASE, LAST_WITHOUT_A_LIST = "987fdd6", "7116a49"


def git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=REPOSITORY)


@functools.cache
def fingerprint(name, blob):
    content = git("cat-file", "blob", blob)
    if not name.endswith((".py", ".yml", ".json")):
        answers = {"project_slug": "any"}
        content = jinja2.Template(content.decode()).render(cookiecutter=answers).encode()
    return delivered.fingerprint(content)


def fingerprints(commits):
    found = defaultdict(set)
    for commit in commits:
        for row in git("ls-tree", "-rz", f"{commit}:{TEMPLATE.name}").decode().split("\0")[:-1]:
            details, name = row.split("\t")
            if not delivered.is_among(name, delivered.USERS):
                found[name].add(fingerprint(name, details.split()[2]))
    return {name: sorted(found[name]) for name in sorted(found)}


def render():
    later = git("rev-list", f"{FIRST_RELEASE}..{LAST_WITHOUT_A_LIST}").decode().split()
    table = {"first release": fingerprints([FIRST_RELEASE]), "later": fingerprints(later)}
    return json.dumps(table).replace("], ", "],\n") + "\n"


if __name__ == "__main__":
    FILE.write_bytes(render().encode())
