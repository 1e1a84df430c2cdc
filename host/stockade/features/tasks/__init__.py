"""Tasks side by side: sessions that each have a working tree and a workbench of their own.

This file imports nothing, because the start of every run reads `records`.
"""
