"""`dota-draft report`: one screen in the terminal, one self-contained page, and its figures and tables as files."""
