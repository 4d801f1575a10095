"""From files, OpenDota or the simulator to an immutable snapshot."""
