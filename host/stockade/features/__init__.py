"""What is added to the bare loop: commands, compaction, git, memory and more. `record.py` lists them."""
