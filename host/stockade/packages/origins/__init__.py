"""One module for each kind of source. Its `download` fills an empty folder, and gives the exact source.

The folder above that one is its own to work in.
"""
