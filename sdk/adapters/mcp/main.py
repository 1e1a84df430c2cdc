"""Presents one MCP server as an extension. It runs beside the server, inside the same sandbox."""

import json
import os

from stockade_mcp.bridge import Bridge
from stockade_sdk import Extension

ext = Extension()
ext.on_start(Bridge(ext, json.loads(os.environ["STOCKADE_MCP"])).start)
