"""Heroes, boards, count states, pick rules and masks."""
