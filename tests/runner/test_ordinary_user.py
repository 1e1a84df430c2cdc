import os
from pathlib import Path

from support.ordinary_user import rerun

HERE = Path(__file__).parent

if os.geteuid() == 0:

    def test_the_suites_pass_for_an_ordinary_user():
        rerun("-k", "not docker and not huge", HERE / "test_contract.py", HERE / "test_linux.py")
