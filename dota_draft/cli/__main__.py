from dota_draft.cli import main

main()
