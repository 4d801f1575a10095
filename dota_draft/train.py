"""`python -m dota_draft.train`, which is also `dota-draft train`."""

from dota_draft.cli import main

if __name__ == "__main__":
    main(["train"])
