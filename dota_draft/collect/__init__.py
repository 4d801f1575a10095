"""OpenDota to matches: the client, the collector and its database."""
