"""The page of `dota-draft serve`: its server, its JSON API, and in `static/` what the browser runs."""
