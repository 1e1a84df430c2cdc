"""Puts the parts together: one `Host`, and the workbenches that it runs. Every front end starts here."""

from stockade.host.opening import open_beside, open_workbench, open_workbench_on
from stockade.host.options import Options
from stockade.host.shared import Host, open_host
from stockade.host.workbench import Workbench

__all__ = ["Host", "Options", "Workbench", "open_beside", "open_host", "open_workbench", "open_workbench_on"]
