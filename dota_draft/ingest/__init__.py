"""Files to matches: reading, checking, the cohort and repeats."""
