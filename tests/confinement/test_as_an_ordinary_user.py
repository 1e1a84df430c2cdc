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
        suites = (HERE / f"test_{name}.py" for name in ("probes", "grants", "refusals", "through_the_agent"))
        # A pod has a user of its own, whoever runs the host. Of Landlock's older versions, the oldest serves.
        left_out = "not kubernetes and (not landlock-abi or abi2) and (probe or not docker)"
        output = rerun("-rP", *suites, "-k", left_out, env=engines)
        print(*(line for line in output.splitlines() if " probes " in line or " passed" in line), sep="\n")
