"""What the run configurations start. It works before anything is installed."""

import os
import sys

if not __package__:  # started as a script, which puts this folder on the path
    _package = os.path.dirname(os.path.realpath(__file__))
    _project = os.path.dirname(_package)
    sys.path[:] = [_project] + [
        entry for entry in sys.path if os.path.realpath(entry) not in (_package, _project)
    ]
    __import__("tfsm")
    sys.path.append(sys.path.pop(0))  # a team's secrets.py or yaml/ must not hide what we import

from tfsm.commands.cli import main

sys.exit(main())
