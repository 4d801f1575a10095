"""Log loss by state and diagnostics of advice, for any scorer of boards."""
