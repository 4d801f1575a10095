"""OpenDota to matches: the client, the collector and its database."""

OPENDOTA = "https://api.opendota.com/api"
URL_VARIABLE = "OPENDOTA_URL"
