"""Print all that the script was given."""

import json
import os
import sys

variables = {k: v for k, v in os.environ.items() if k.startswith(("SM_", "MY_", "TF_CONFIG"))}
print("Report:", json.dumps({"arguments": sys.argv[1:], "variables": variables}))
