"""Run Python, and write the user and system seconds of all its processes: timed.py FILE ARGUMENTS..."""

import os
import subprocess
import sys
from pathlib import Path

subprocess.run([sys.executable, *sys.argv[2:]], check=True)
Path(sys.argv[1]).write_text(f"{os.times().children_user} {os.times().children_system}\n")
