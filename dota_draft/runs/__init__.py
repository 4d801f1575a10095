"""What a run does, as stages with a key each: snapshot, target, model, and any number of measurements."""
