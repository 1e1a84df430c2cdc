import os
from pathlib import Path

import pytest

from support.docker import engine
from support.ordinary_user import rerun

HERE = Path(__file__).parent

if os.geteuid() == 0:

    @pytest.mark.timeout(900)
    def test_the_suite_passes_for_an_ordinary_user():
        engines = {"LENT_ENGINE": engine(), "LENT_ENGINE_APART": engine(shared=False)}
        # A pod has a user of its own, whoever runs the host.
        left_out = (f"--ignore={HERE}/test_killed_host.py", "-k", "not kubernetes")
        output = rerun("-rP", HERE, *left_out, env=engines)
        print(*(line for line in output.splitlines() if " probes " in line or " passed" in line), sep="\n")
