"""The template's tfsm.toml, from the declarations in schema.py. `make settings` writes it."""

import json

from stand_ins.environments import TEMPLATE
from tfsm.project.schema import DECLARED

HEAD = r"""{%- macro text(answer) %}"{{ answer | string | trim | replace('\\', '\\\\') | replace('"', '\\"') }}"{% endmacro -%}
# A flag beats TFSM_<NAME> in the environment, which beats this file. Paths start at this folder.
# The debug port and the path mappings are in PyCharm's "Debug Server" run configuration.
"""  # noqa: E501
STARTS_A_PARAGRAPH = {"script", "target", "debugger", "role"}
ANSWERED = {"image": "image", "role": "role", "region": "region", "job_prefix": "project_slug"}
SCRIPT = '"training/{{ "mnist_tf2" if cookiecutter.sample == "mnist" else "train" }}.py"'
ROWS = {
    "channels": 'train = "data"\n',
    "hyperparameters": "epochs = 5\nbatch-size = 64\n",
    "tags": """{%- for pair in cookiecutter.tags.split(",") if pair %}
{{ text(pair.partition("=")[0]) }} = {{ text(pair.partition("=")[2]) }}
{%- endfor %}
""",
}


def entry(name, setting):
    if name == "sagemaker":  # with no heading, so that an example can be pasted in whole
        return f"\n# {setting.comment}\n"
    if isinstance(setting.default, dict):
        return f"\n# {setting.comment}\n[{name}]\n{ROWS.get(name, '')}"
    value = json.dumps(setting.default).removesuffix(".0")
    if name in ANSWERED:
        value = "{{ text(cookiecutter." + ANSWERED[name] + ") }}"
    if name == "script":
        value = SCRIPT
    return "\n" * (name in STARTS_A_PARAGRAPH) + f"# {setting.comment}\n{name} = {value}\n"


def render():
    return HEAD + "".join(entry(name, setting) for name, setting in DECLARED.items())


if __name__ == "__main__":
    (TEMPLATE / "tfsm.toml").write_bytes(render().encode())
