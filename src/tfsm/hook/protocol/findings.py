"""The rules' names, and the files in which findings leave the script's process."""

from __future__ import annotations

from dataclasses import dataclass, fields

# Most likely cause first.
RULES = (
    "bad-record",
    "out-of-range",
    "short-batch",
    "one-unit-softmax",
    "bad-labels",
    "logits-mismatch",
    "output-against-labels",
    "output-range",
    "broadcast",
    "unscaled-inputs",
    "skipped-updates",
    "rate-too-high",
    "divergence",
    "nan",
    "no-gradient",
    "not-updated",
    "validation-skew",
    "nan-metric",
    "error",
)
FAILING = ("nan", "divergence", "skipped-updates")  # under --stop-on-nan
OF_NAN = (*FAILING, "nan-metric")  # all that it applies
OF_A_RECORD = ("nan", "divergence")  # all that a run applies which only records
TURN_OFF = "To turn this rule off,"
# In the output folder.
FILE = "findings.json"
NOTES = ".findings-"  # with a host's name: its findings, and all that the report shows of them


def are_alike(rule: str, other: str) -> bool:
    return rule == other or {rule, other} <= {*FAILING}


@dataclass(frozen=True)
class Reported:
    """`tfsm.finding`, and an entry of findings.json."""

    rule: str
    step: int
    file: str  # from the project
    line: int
    message: str

    @property
    def headline(self) -> str:
        """The message's first sentence, with the place."""
        place = f", at {self.file}:{self.line}" if self.file else ""
        return f"{self.message.partition('. ')[0]}{place}."

    @property
    def details(self) -> str:
        lines = self.message.partition(". ")[2].splitlines()
        return " ".join(line for line in lines if not line.startswith(TURN_OFF))


FIELDS = tuple(field.name for field in fields(Reported))
