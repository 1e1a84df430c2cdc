"""The runners that use this machine's own kernel: bwrap and landlock."""
