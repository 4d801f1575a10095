"""Measures of picks: how good the heroes are that a scorer ranks first, beside controls and rivals."""
