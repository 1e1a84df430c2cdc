"""The audit log, and its export."""
