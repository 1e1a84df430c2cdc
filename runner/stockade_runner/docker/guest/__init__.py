"""A container's first process. These modules are sent to it as text, and use only Python 3.9's library."""
