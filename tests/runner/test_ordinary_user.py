import os
from pathlib import Path

from support.ordinary_user import rerun

HERE = Path(__file__).parent

if os.geteuid() == 0:

    def test_the_suites_pass_for_an_ordinary_user():
        suites = (HERE / f"test_{name}.py" for name in ("contract", "linux", "names"))
        rerun("-k", "not docker and not kubernetes and not huge", *suites)
